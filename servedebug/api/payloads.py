"""Files and Python objects, as Payloads."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from servedebug.core import limits
from servedebug.core.binary import as_bytes, image_format
from servedebug.core.errors import UsageError, unreadable
from servedebug.core.wire import INFERENCE_RPCS, Wire, describes_body
from servedebug.readers import FORMATS
from servedebug.readers.document import BOM
from servedebug.readers.files import decode_text, opened, pasted_text, read_bytes, wide_encoding
from servedebug.readers.payload import Data, Files, Payload
from servedebug.readers.saved_request import is_saved, read_saved
from servedebug.servers import PROTOCOLS, server_for

_SUFFIXES = {name: name for name in FORMATS[1:-2]} | {"ndjson": "jsonl"}
_SUFFIXES |= dict.fromkeys(("pb", "binpb", "protobuf", "pbtxt", "txtpb", "textproto", "prototxt"), "grpc")
_TEXT_PROTO = re.compile(
    r"(?:\s*#[^\n]*\n)*\s*(?:model_spec\s*:?\s*\{|model_name\s*:\s*\"|inputs\s*:?\s*\{\s*(?:key|name)\s*:)"
)


def _sniff(data: bytes, exact: bool) -> str:
    """`exact`: an inference URL was given, so only a curl command is taken for anything but a body."""
    head = pasted_text(data[:2048])
    if is_saved(data):
        return "saved"
    if "curl" in head:
        from servedebug.readers.curl import START

        if START.match(head):
            return "curl"
    if exact or head.lstrip().startswith(("{", "[")):
        return "json"
    if data.startswith((b"\x93NUMPY", b"PK\x03\x04")):
        return "npy"
    return "grpc" if _TEXT_PROTO.match(head) or (data.startswith((b"\n", b"\x12")) and _message(data)) else "json"


def _message(data: bytes) -> Wire | None:
    text = pasted_text(data)
    is_text = bool(_TEXT_PROTO.match(text))
    return next(
        filter(None, (server_for(kind).read_message(data, text if is_text else None) for kind in PROTOCOLS)), None
    )


def read_payloads(path: str, input_format: str | None = None, exact: bool = False) -> Iterator[Payload]:
    """The requests of a file. A log is read a line at a time."""
    form = input_format or _SUFFIXES.get(os.path.splitext(path)[1][1:].lower())
    empty = True
    for payload in _lines(path) if form == "jsonl" else from_bytes(read_bytes(path), path, form, exact):
        empty = False
        yield payload
    if empty:
        raise UsageError(f"{path} holds no request to check.", "no-request")


def _lines(path: str) -> Iterator[Payload]:
    with opened(path) as file:
        limit, index = limits.FILE.value, 0
        lines: Iterator[bytes] = iter(lambda: file.readline(limit + 1), b"")
        head = file.peek(4096)[:4096] if hasattr(file, "peek") else b""
        if wide_encoding(head) or (b"\r" in head[:-1] and b"\n" not in head):
            lines = iter(decode_text(file.read(limit)).encode().splitlines())
        for number, line in enumerate(lines, 1):
            limits.FILE.enforce(len(line), f"line {number} of {path}")
            body = line.removeprefix(BOM).rstrip(b"\r\n")
            if body.strip():
                payload = (
                    read_saved(body, path) if is_saved(body) else Payload(path, wire=Wire(body), start=(number, 1))
                )
                payload.form, payload.index, index = "jsonl", index, index + 1
                yield payload


def from_bytes(data: bytes, label: str, form: str | None, exact: bool) -> list[Payload]:
    form = form or _sniff(data, exact)
    if form == "json":
        if not data and not exact:
            raise UsageError(
                f"{'standard input' if label == '-' else label} is empty, so there is no request to check.",
                "no-request",
            )
        return [Payload(label, wire=Wire(data))]
    if form == "saved":
        return [read_saved(data, label)]
    if form == "curl":
        from servedebug.readers.curl import read_curl

        return [read_curl(pasted_text(data), label)]
    if form == "py":
        from servedebug.readers.python_literal import read_python

        return [read_python(pasted_text(data), label)]
    if form in ("npy", "npz"):
        from servedebug.readers.arrays import read_arrays

        arrays = read_arrays(data, label)
        if (only := arrays.get(None)) is not None and only.dtype.names:
            return [
                Payload(
                    label, form, data=Data({name: only[name] for name in only.dtype.names}, by_column=True), start=None
                )
            ]
        return [Payload(label, form, data=Data(dict(arrays)), start=None)]
    if form in ("csv", "tsv", "parquet"):
        from servedebug.readers.tables import read_parquet, read_table

        if form != "parquet" and data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            raise unreadable(f"{label} is a spreadsheet, not text. Save it as CSV.")
        return [
            read_parquet(data, label)
            if form == "parquet"
            else read_table(pasted_text(data), label, "\t" if form == "tsv" and b"\t" in data else None)
        ]
    if form == "perf-analyzer":
        from servedebug.readers.perf_analyzer import read_perf_analyzer

        return read_perf_analyzer(data, label)
    if form != "grpc":
        raise UsageError(f"{form!r} is no input format. Use one of {', '.join(FORMATS)}.")
    try:
        wire = _message(data)
    except ValueError as error:
        raise unreadable(
            f"{label} isn't a valid request in protobuf text: {str(error)[:200]} Correct that line."
        ) from None
    if wire is None:
        raise unreadable(
            f"{label} is neither a ModelInferRequest nor a PredictRequest. Save request.SerializeToString(), "
            "or str(request)."
        )
    return [Payload(label, "grpc", wire, start=None)]


def from_inputs(assignments: Sequence[str], base: Payload | None = None) -> Payload:
    """--input NAME=FILE. A name given twice makes a batch of files."""
    if base and base.data is None:
        raise UsageError(
            f"--input adds to arrays or a table, and {base.label} is a finished request. Leave one of them out."
        )
    columns = dict(base.data.columns) if base and base.data else {}
    for assignment in assignments:
        name, equals, path = assignment.partition("=")
        if not (equals and name and path):
            raise UsageError(f"--input takes NAME=FILE, not {assignment!r}.")
        value, earlier = _input_value(path), columns.get(name)
        if earlier is not None and not (isinstance(earlier, Files) and isinstance(value, Files)):
            raise UsageError(f"the input {name} is given twice. Stack the arrays into one file.")
        columns[name] = Files(earlier.contents + value.contents) if earlier is not None else value
    payload = base or Payload(", ".join(assignments), "inputs", start=None)
    payload.data = (payload.data or Data({}))._replace(columns=columns)
    return payload


def _input_value(path: str) -> Any:
    data, suffix = read_bytes(path), os.path.splitext(path)[1][1:].lower()
    if image_format(data) or suffix not in ("npy", "npz", "json", "py", "csv", "tsv"):
        return Files([data])
    found = from_bytes(data, path, "py" if suffix == "json" else suffix, False)[0].data
    if found and found.table:
        from servedebug.readers.tables import CellError

        try:
            return [list(row) for row in zip(*map(found.table.numbers, range(len(found.table.rows[0]))))]
        except CellError as error:
            raise unreadable(
                f"{path}:{error.line} has {error.cell[:30]!r}, which isn't a plain number. Correct it."
            ) from None
    if found is None or len(found.columns) != 1:
        raise UsageError(f"{path} must hold one whole array to be an --input. Pass it as the payload instead.")
    return next(iter(found.columns.values()))


def from_object(
    value: Any, outputs: Sequence[Any] | None = None, input_format: str | None = None, exact: bool = False
) -> Payload:
    """What a Python caller may pass as a request."""
    for kind in PROTOCOLS:
        if wire := server_for(kind).wire_of_objects(value, outputs):
            return Payload("request", "objects", wire, start=None)
    payload = _from_object(value, input_format, exact)
    if outputs:
        from servedebug.servers.v2.client_objects import requested_output

        payload.outputs = tuple(map(requested_output, [outputs] if isinstance(outputs, str) else outputs))
    return payload


def single(payloads: Iterator[Payload]) -> Payload:
    first = next(payloads)
    if next(payloads, None):
        raise UsageError(f"{first.label} holds several requests, and this takes one. Pass them one at a time.")
    return first


def _from_object(value: Any, input_format: str | None, exact: bool) -> Payload:
    if isinstance(value, os.PathLike) or (
        isinstance(value, str) and (os.path.exists(value[:4096]) or not re.search(r"[{\[\n]|^curl ", value))
    ):
        return single(read_payloads(str(os.fspath(value)), input_format, exact))
    if isinstance(value, (str, bytes, bytearray)):
        return single(
            iter(
                from_bytes(
                    bytes(value) if isinstance(value, bytearray) else as_bytes(value), "request", input_format, exact
                )
            )
        )
    if hasattr(value, "status_code") or hasattr(value, "path_url"):
        return _from_sent(getattr(value, "request", value))
    if hasattr(value, "SerializeToString"):
        rpc = {"ClassificationRequest": "Classify", "RegressionRequest": "Regress"}.get(
            name := type(value).__name__, name.removesuffix("Request")
        )
        if rpc not in INFERENCE_RPCS:
            raise UsageError(f"a {name} is no inference request. Pass a ModelInferRequest or a PredictRequest.")
        return Payload("request", "objects", Wire(value.SerializeToString(), rpc=rpc), start=None)
    if hasattr(value, "columns") and hasattr(value, "to_numpy"):
        names = getattr(value, "column_names", value.columns)
        return Payload(
            "table",
            "table",
            data=Data({str(name): value[name].to_numpy() for name in names}, by_column=True),
            start=None,
        )
    columns = (
        {str(name): _as_data(item) for name, item in value.items()}
        if isinstance(value, Mapping)
        else {None: _as_data(value)}
    )
    return Payload("request", "data", data=Data(dict(columns)), start=None)  # type: ignore[arg-type]


def _as_data(value: Any) -> Any:
    import numpy as np

    if isinstance(value, (dict, list, tuple, str, bytes, int, float, np.ndarray, np.generic, type(None))):
        return value
    if not hasattr(value, "__array__"):
        raise UsageError(f"a {type(value).__name__} can't be sent to a model. Pass arrays, lists or a DataFrame.")
    return np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)


def _from_sent(request: Any) -> Payload:
    """The bytes that requests really sent."""
    from servedebug.readers.curl import Curl
    from servedebug.transport.credentials import is_credential

    body = request.body or b""
    if not isinstance(body, (bytes, str)):
        raise UsageError("that request's body was streamed, so it is gone. Pass its bytes.")
    headers = {name: str(value) for name, value in request.headers.items()}
    wire = Wire(
        as_bytes(body), {name: value for name, value in headers.items() if describes_body(name)}, method=request.method
    )
    access = {name: value for name, value in headers.items() if is_credential(name) or name.lower() == "host"}
    return Payload("request", "sent", wire, url=request.url, curl=Curl(access, {}, False))
