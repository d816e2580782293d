"""Answers as JSON: the document that --json prints, or in a .jsonl file a line for each row."""

from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np

from servedebug.core import dtypes
from servedebug.core.binary import fewest_digits
from servedebug.core.errors import UsageError
from servedebug.core.model import Signature
from servedebug.core.output import Kept, Output, Ranked
from servedebug.core.result import Result
from servedebug.core.shapes import Shape
from servedebug.core.values import object_array
from servedebug.decode.files import table
from servedebug.decode.joining import UNEVEN
from servedebug.formats.arrays import objects_of
from servedebug.formats.json.nested import flattened
from servedebug.formats.json.strict import CONSTANTS, json_line, parsed_exactly, restored
from servedebug.transport.credentials import scrub_document

ROW = "row"  # the first key of each line, by which such a file is told from a server's responses
_ROWS_AT_ONCE = 1024


def write_document(result: Result, file: BinaryIO) -> None:
    document = result.to_dict()
    outputs = document["outputs"]  # their secrets are hidden already, and they may be large
    file.write(json_line(scrub_document(document | {"outputs": []}) | {"outputs": outputs}).encode() + b"\n")


def write_rows(result: Result, file: BinaryIO) -> None:
    """An answer that rows wouldn't hold exactly is written as one line, which is its document."""
    try:
        whole = table.as_table(result)
    except UsageError:
        whole = Result()
    if not whole.outputs or not all(map(_fits_rows, whole.outputs)):
        write_document(result, file)
        return
    columns = {column.name: column.items for column in whole.kept}
    columns |= {output.name: fewest_digits(output.data) for output in whole.outputs}
    count = len(whole.outputs[0].data)
    columns = {ROW: np.arange(count)} | columns
    for start in range(0, count, _ROWS_AT_ONCE):
        rows = zip(*(column[start : start + _ROWS_AT_ONCE].tolist() for column in columns.values()))
        file.write("".join(json_line(dict(zip(columns, row))) + "\n" for row in rows).encode())


def _fits_rows(output: Output) -> bool:
    """Rows name no types, so they can't show an empty shape, a complex number, or that "NaN" is text."""
    if not output.data.size or output.data.dtype.kind == "c":
        return False
    return output.dtype != "bytes" or not all(item in CONSTANTS for item in output.data.flat)


def _lines(data: bytes) -> Iterator[Any]:
    return (parsed_exactly(line) for line in data.splitlines() if line.strip())


def read_rows(data: bytes, signature: Signature | None) -> Result:
    rows = list(_lines(data))
    names = list(dict.fromkeys(name for row in rows for name in row))
    if [row[ROW] for row in rows] == list(range(len(rows))) and len(names) > 1:
        names.remove(ROW)
    return table.result_of([column_of(name, [row.get(name) for row in rows], signature) for name in names], signature)


def column_of(name: str, items: list[Any], signature: Signature | None) -> Output:
    """The values as an array, in which lists that all have one length become an axis."""
    shape: Shape = (len(items),)
    while items and all(isinstance(item, list) and len(item) == len(items[0]) for item in items):
        shape += (len(items[0]),)
        items = [inner for item in items for inner in item]
    output = table.output_of_items(name, restored(items), shape, signature)
    if any(isinstance(item, list) for item in items):
        output.note(UNEVEN)
    return output


def read_documents(data: bytes, signature: Signature | None) -> Result | None:
    try:
        documents = [parsed_exactly(data)]
    except ValueError:
        if not data.partition(b"\n")[2].startswith(b"{"):
            return None  # one document that is damaged, which the reader of any JSON will place
        documents = list(_lines(data))
    if not all(map(_is_an_answer, documents)):
        return None
    results = [_result(document) for document in documents]
    failed = [result for result in results if not result.ok]
    if failed or len(results) == 1:
        return (failed or results)[0]
    return table.one_table(results)


def _is_an_answer(document: Any) -> bool:
    """The other commands' documents have the same schema number."""
    if not isinstance(document, dict) or document.get("schema") != 1 or "applied" not in document:
        return False
    return isinstance(document.get("outputs"), list)


def _result(document: dict[str, Any]) -> Result:
    error = document.get("error")
    kept = [Kept(name, object_array(items)) for name, items in document.get("kept", {}).items()]
    return Result(
        [output_of(entry) for entry in document["outputs"]],
        str(error["message"]) if error else None,
        kept=kept,
        notes=[str(note) for note in document.get("notes", ())],
        about={key: document[key] for key in ("payload", "index") if key in document},
    )


def output_of(entry: dict[str, Any]) -> Output:
    """The reverse of `Output.to_dict`."""
    name, dtype, shape = str(entry["name"]), entry["dtype"], tuple(entry["shape"])
    if dtype in dtypes.SIZES:
        output = Output(name, dtype, _numbers(entry["data"], dtype).reshape(shape))
    else:
        output = Output(name, "bytes" if dtype == "bytes" else "object", objects_of(entry))
    if "top" in entry:
        output.top = [[_ranked(each) for each in row] for row in entry["top"]]
    return output


def _ranked(entry: dict[str, Any]) -> Ranked:
    return Ranked(int(entry["index"]), entry["label"] and str(entry["label"]), float(entry["score"]))


def _numbers(data: Any, dtype: str) -> Any:
    """NumPy reads "NaN" and "Infinity" by itself."""
    with np.errstate(all="ignore"):
        if dtype.startswith("complex"):
            return np.array(flattened(data), np.float64).view(np.complex128).astype(dtype)
        if dtypes.is_float(dtype):
            return np.array(data, np.float64).astype("float32" if dtype == "bfloat16" else dtype)
        if not set(map(type, flattened(data))) <= {int, bool}:
            raise ValueError(f"a value isn't {dtype}")
        return np.array(data, dtype)
