"""JSON values of a response, as an Output."""

from typing import Any

from servedebug.core import dtypes
from servedebug.core.binary import as_bytes, as_text
from servedebug.core.output import Output
from servedebug.core.values import BOOL, FLOAT, INT, NULL, TEXT, object_array
from servedebug.formats.json.document import Document
from servedebug.formats.json.nested import as_list, expanded, gather

_HARMLESS = {"bom", "loose-constant", "utf-16", "bytes-repr", "double-encoded", "python-repr"}


def response_json(body: bytes) -> Any:
    """A response's JSON, also as a client printed it; None if it is none."""
    document = Document(body)
    return document.root if document.readable and all(flaw.cause in _HARMLESS for flaw in document.flaws) else None


def text_or_bytes(value: Any) -> Any:
    if not isinstance(value, (str, bytes)):
        return value
    data = as_bytes(value)
    text = as_text(data)
    return data if text is None else text


def output_from_json(name: str, value: Any, dtype: str | None = None, shape: tuple[int, ...] | None = None) -> Output:
    values = gather(value)
    if values.ragged and shape is None:
        return Output(name, "object", object_array(expanded(as_list(value))), notes=["its rows differ in length"])
    numeric = values.present <= {INT, FLOAT, BOOL, NULL}
    if not numeric or dtype == "bytes" or values.present == {NULL}:
        data = object_array([text_or_bytes(expanded(values.at(index))) for index in range(values.count)])
        return Output(
            name,
            "bytes" if values.present <= {TEXT} or dtype == "bytes" else "object",
            data.reshape(values.shape if shape is None else shape),
        )
    if not dtypes.is_known(dtype) or (values.present & {FLOAT, NULL} and not dtypes.is_float(dtype)):
        dtype = values.natural_dtype()
    assert dtype is not None
    return Output(name, dtype, values.array(dtype).reshape(values.shape if shape is None else shape))
