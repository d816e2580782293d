"""What a Python caller may pass as a request."""

import io
import os
import re
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from servedebug.core.binary import as_bytes
from servedebug.core.errors import UsageError
from servedebug.core.limits import MAX_NESTING, too_deep
from servedebug.core.options import Options
from servedebug.core.payload import Curl, Data, Files, Payload, Whole
from servedebug.core.secrets import is_credential
from servedebug.core.text import one_line
from servedebug.core.wire import INFERENCE_RPCS, Wire, describes_body
from servedebug.formats.tables.frames import TypedTable, frame_columns, is_frame
from servedebug.inputs import images
from servedebug.inputs.forms import from_bytes, read_payloads, refuse_idle_columns, single
from servedebug.inputs.named_files import file_value
from servedebug.servers.openinference.client_objects import requested_output, wire_of

_LABEL = "request"
_RPCS = {"ClassificationRequest": "Classify", "RegressionRequest": "Regress"}
_SCALARS = (str, bytes, int, float, np.generic, type(None))
_CONTAINERS = (list, tuple, dict, np.ndarray)


def payload_of(value: Any, outputs: Sequence[Any] | None, options: Options) -> Payload:
    if wire := wire_of(value, outputs):
        return Payload(_LABEL, "objects", wire, start=None)
    payload = _payload_of(value, options)
    refuse_idle_columns(payload, options)
    if outputs:
        payload.outputs = tuple(map(requested_output, [outputs] if isinstance(outputs, str) else outputs))
    return payload


def _payload_of(value: Any, options: Options) -> Payload:
    if _is_path(value):
        return single(read_payloads(os.fsdecode(value), options))
    if isinstance(value, io.IOBase):
        value = _read(value)
    if isinstance(value, (str, bytes, bytearray, memoryview)):
        data = as_bytes(value) if isinstance(value, str) else bytes(value)
        return single(iter(from_bytes(data, _LABEL, options.input_format, options)))
    if is_frame(value):  # first, as a data frame has an attribute for each column
        from servedebug.inputs.tables import from_columns

        return from_columns(frame_columns(value), "table", "table", options, value)
    if hasattr(value, "status_code") or (hasattr(value, "method") and hasattr(value, "url")):
        return _from_sent(value)
    if hasattr(value, "SerializeToString"):
        return _from_message(value)
    columns: dict[str | None, Any]
    if isinstance(value, Mapping):
        columns = {str(name): _as_data(item, options) for name, item in value.items()}
    else:
        columns = {None: _as_data(value, options)}
    return Payload(_LABEL, "data", data=Data(columns), start=None)


def _is_path(value: Any) -> bool:
    if not isinstance(value, str):
        return isinstance(value, os.PathLike)
    return os.path.exists(value[:4096]) or not re.search(r"[{\[\n]|curl ", value)


def _from_message(message: Any) -> Payload:
    name = type(message).__name__
    rpc = _RPCS.get(name, name.removesuffix("Request"))
    if rpc not in INFERENCE_RPCS:
        raise UsageError(f"a {name} is no inference request. Pass a ModelInferRequest or a PredictRequest.")
    return Payload(_LABEL, "objects", Wire(message.SerializeToString(), rpc=rpc), start=None)


def _as_data(value: Any, options: Options) -> Any:
    if photos := images.from_object(value):
        return photos
    if isinstance(value, os.PathLike):
        return file_value(os.fsdecode(value), options, from_bytes)
    if is_frame(value):
        frame = TypedTable.of(frame_columns(value))
        return Whole(lambda: (Data({}, frame), []))
    if isinstance(value, io.IOBase):
        return Files([as_bytes(_read(value))], (str(getattr(value, "name", "file")),))
    if np.ma.is_masked(value):
        raise UsageError("a masked array has gaps, which no tensor can. Pass array.filled(VALUE).")
    if isinstance(value, _CONTAINERS):
        _refuse_deep_nesting(value)
    elif not isinstance(value, _SCALARS):
        value = _as_array(value)
    return value


def _read(file: Any) -> Any:
    try:
        return file.read()
    except (OSError, ValueError) as error:
        raise UsageError(f"that file can't be read ({error}). Pass its path.") from None


def _as_array(value: Any) -> Any:
    kind = type(value).__name__
    if not hasattr(value, "__array__"):
        raise UsageError(f"a value of the type {kind} can't be sent to a model. Pass arrays, lists or a DataFrame.")
    try:
        return np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
    except Exception as error:  # each library has exceptions of its own
        raise UsageError(
            f"NumPy can't make an array of that {kind} ({one_line(str(error), 100)}). "
            "Pass a rectangular array, or nested lists."
        ) from None


def _refuse_deep_nesting(value: Any) -> None:
    """Also a list that holds itself."""
    level = [value]
    for _ in range(MAX_NESTING):
        items = list(chain.from_iterable(map(_items_of, level)))
        if not any(issubclass(kind, _CONTAINERS) for kind in set(map(type, items))):
            return
        level = list({id(item): item for item in items if isinstance(item, _CONTAINERS)}.values())
    raise too_deep()


def _items_of(container: Any) -> Any:
    if isinstance(container, np.ndarray):
        return container.flat if container.dtype == object else ()
    return container.values() if isinstance(container, dict) else container


def _from_sent(value: Any) -> Payload:
    """The bytes that requests or httpx really sent, from its request or its response."""
    try:
        request = value.request if hasattr(value, "status_code") else value
        body = request.body if hasattr(request, "body") else request.content
        headers = {str(name): str(text) for name, text in request.headers.items()}
    except (AttributeError, RuntimeError):  # httpx raises the second for a stream, and for no request
        body = NotImplemented
    if not isinstance(body, (bytes, str, type(None))):
        raise UsageError("that request's body was streamed or never prepared, so it isn't there. Pass its bytes.")
    framing = {name: text for name, text in headers.items() if describes_body(name)}
    access = {name: text for name, text in headers.items() if is_credential(name) or name.lower() == "host"}
    wire = Wire(as_bytes(body or b""), framing, method=request.method)
    return Payload(_LABEL, "sent", wire, url=str(request.url), curl=Curl(access, {}, False))
