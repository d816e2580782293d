"""What these servers refuse is the envelope. Tensors go to the model's own code, unchecked."""

import re
from typing import Any, NamedTuple

from servedebug.core.findings import Effect
from servedebug.core.model import Model
from servedebug.core.repairs import Path, Put, Rewrite, repair
from servedebug.core.request import Request, Rules
from servedebug.core.shapes import solve
from servedebug.core.text import bare, listing, quote
from servedebug.core.values import Values
from servedebug.core.wire import CONTENT_TYPE, HEADER_LENGTH, JSON_HEADERS, Wire
from servedebug.diagnosis.output_names import report_unknown_output
from servedebug.diagnosis.syntax import ParserRules, open_json, report_repeated
from servedebug.formats.json.literal import to_body
from servedebug.formats.json.nested import expanded
from servedebug.servers.envelope import decompress, report_type
from servedebug.servers.openinference.datatypes import DTYPES
from servedebug.servers.openinference.entries import (
    InputEntry,
    find_entries,
    report_unknown_body_keys,
    report_unnamed_output,
)
from servedebug.servers.openinference.framing import binary_size, from_bytes, json_end

PATH = r"/v2/models/[^/]+(/versions/[^/]+)?/(infer|infer_stream|generate|generate_stream)/?"
_PARSER = ParserRules(last_key_wins=True)
_JSON_TYPE = re.compile(r"\s*application/([^;]*\+)?json\s*(;|$)", re.I)  # as FastAPI tells it
# The scikit-learn, XGBoost and LightGBM runtimes take an output's name as the method to call.
_METHODS = ("predict", "predict_proba", "transform")
_NOT_FINITE = ("value-out-of-range", "non-finite")


class Dialect(NamedTuple):
    """Where the servers differ."""

    title: str
    known: bool  # False for a server that we know only by its protocol, so that no refusal is certain
    binary: Effect | None  # of the binary extension; None where it works
    datatypes: frozenset[str] = frozenset(DTYPES)
    any_case: bool = False  # "fp32" is FP32
    single_values: bool = True  # "data" needn't be a list


def parse(wire: Wire, model: Model | None, dialect: Dialect) -> Request:
    request = Request(_rules(dialect.title), verb="infer", signature=model.signatures[0] if model else None)
    request.to_grpc, request.doubtful = wire.to_grpc, not dialect.known
    if wire.rpc:
        from servedebug.servers.openinference.rpc import from_message

        root, request.tail = from_message(request, wire)
        body = to_body(root)
        request.binary = request.grpc = request.doubtful = True
    else:
        body = decompress(request, wire, wire.header("Content-Encoding") == "gzip")
        body = _unframe(request, wire, body, dialect)
    document = open_json(request, body, _PARSER, known=wire.blocks)
    found = find_entries(request, document.root) if document.readable else None
    if found is None:
        return request

    position = 0
    for path, fields in found:
        size = binary_size(fields) if request.binary else None
        chunk = bytes(request.tail[position : position + size]) if type(size) is int else None
        position += len(chunk or b"")
        _read_input(InputEntry(request, path, fields, last_wins=True), chunk, dialect)
    _read_rest(request, document.root)
    return request


def review(request: Request) -> None:
    """What the model's own code may refuse, though the server passes it on."""
    if any(finding.code in _NOT_FINITE and finding.outcome == "accepted" for finding in request.findings):
        message = "scikit-learn and many other runtimes refuse infinity and NaN"
        request.add("unchecked", Effect.UNKNOWN, message, "Replace those values.", cause="non-finite")


def _rules(title: str) -> Rules:
    unchecked = Effect.BREAKS
    return Rules(
        title,
        shape=unchecked,
        dtype=unchecked,
        missing=unchecked,
        extra=unchecked,
        ragged=unchecked,
        value=unchecked,
        non_finite=unchecked,
        unequal_rows=Effect.RISKY,
    )


def _unframe(request: Request, wire: Wire, body: bytes, dialect: Dialect) -> bytes:
    content_type, length = wire.header(CONTENT_TYPE), wire.header(HEADER_LENGTH)
    framed = json_end(body) if length or b"binary_data_size" in body else None
    if framed and body[framed[0] :].strip():
        request.tail, request.binary = body[framed[0] :], True
        _check_binary(request, wire, framed[0], dialect)
        return body[: framed[0]]
    is_framed = dialect.binary is None and length == str(len(body))
    if content_type and not _JSON_TYPE.match(content_type) and not is_framed:
        request.refuse(
            "wrong-header",
            f"Content-Type is {quote(content_type)}, so the body isn't read as JSON",
            "Send -H 'Content-Type: application/json'; curl's -d sends a form type by default.",
            cause="content-type",
            repair=repair("set Content-Type", Rewrite(headers=JSON_HEADERS), safe=True),
        )
    return body


def _check_binary(request: Request, wire: Wire, json_length: int, dialect: Dialect) -> None:
    if dialect.binary:
        message = "the body uses Triton's binary extension, which not every Open Inference server has"
        help = "Send the data as JSON: binary_data=False in tritonclient."
        request.add("wrong-framing", dialect.binary, message, help, cause="binary-extension")
    elif wire.header(HEADER_LENGTH) != str(json_length) or _JSON_TYPE.match(wire.header(CONTENT_TYPE) or ""):
        headers = {HEADER_LENGTH: str(json_length), CONTENT_TYPE: "application/octet-stream"}
        request.add(
            "wrong-framing",
            Effect.BREAKS,
            "binary data follows the JSON, and the headers don't say where it starts",
            f"Send {HEADER_LENGTH}: {json_length}, with the Content-Type application/octet-stream.",
            cause="header-length",
            repair=repair(f"set {HEADER_LENGTH}", Rewrite(headers=headers), safe=True),
        )


def _read_input(entry: InputEntry, chunk: bytes | None, dialect: Dialect) -> None:
    request, tensor = entry.request, entry.tensor
    entry.read_name()
    _read_datatype(entry, dialect)
    if chunk is not None and entry.dtype:
        try:
            tensor.values = Values.of_array(from_bytes(chunk, entry.dtype))
        except ValueError:
            message = f"the bytes of {entry.label} aren't whole values"
            request.add("wrong-count", Effect.BREAKS, message, "Check its datatype.", tensor=entry.name)
    elif entry.has("data"):
        entry.read_data(
            scalars=dialect.single_values, effect=Effect.BREAKS if dialect.single_values else Effect.REFUSED
        )
    elif not request.binary:
        entry.refuse("wrong-envelope", f"{entry.label} has no data", 'Add "data": [...].', cause="missing-key")

    count = tensor.values.count if tensor.values else None
    entry.read_shape(count, Effect.RISKY if _numpy_solves(expanded(entry.get("shape")), count) else Effect.BREAKS)
    if count is not None:
        entry.check_count(count, Effect.BREAKS)
    _object_or_null(request, entry.entry, entry.path, entry.name)
    entry.report_unknown_keys()


def _read_datatype(entry: InputEntry, dialect: Dialect) -> None:
    text = entry.get("datatype")
    if dialect.any_case and isinstance(text, str):
        if text.upper() in dialect.datatypes:
            entry.dtype = entry.tensor.dtype = DTYPES[text.upper()]
            return
        entry.request.doubtful = True  # it is looked up only if the model asks for an array
    entry.read_datatype(dialect.datatypes)


def _numpy_solves(shape: Any, count: int | None) -> bool:
    """Whether the shape has one -1, which reshape() works out."""
    if not count or not isinstance(shape, list) or not all(type(size) is int and size >= -1 for size in shape):
        return False
    return shape.count(-1) == 1 and solve(tuple(shape[:32]), count) is not None


def _object_or_null(request: Request, holder: dict[str, Any], path: Path, tensor: str | None = None) -> None:
    if not isinstance(holder.get("parameters"), (dict, type(None))):
        report_type(
            request, holder["parameters"], (*path, "parameters"), "an object", "invalid-parameter", tensor=tensor
        )


def _read_rest(request: Request, root: dict[str, Any]) -> None:
    report_repeated(request, root, (), last=True)
    if isinstance(root.get("id"), (str, type(None))):
        request.id = root.get("id")
    else:
        mend = repair('quoted "id"', Put(("id",), str(root["id"])), safe=True) if type(root["id"]) is int else None
        report_type(request, root["id"], ("id",), "a string", "invalid-parameter", repair=mend)
    _object_or_null(request, root, ())
    if isinstance(root.get("parameters"), dict):
        request.parameters = expanded(root["parameters"])
    listed = root.get("outputs")
    if not isinstance(listed, (list, type(None))):
        report_type(request, listed, ("outputs",), "a list")
    for index, output in enumerate(listed if isinstance(listed, list) else ()):
        if not (isinstance(output, dict) and isinstance(output.get("name"), str)):
            report_unnamed_output(request, output, ("outputs", index))
            break
        _check_output(request, output["name"], ("outputs", index, "name"))
        _object_or_null(request, output, ("outputs", index))
        request.outputs.append(expanded(output))
    report_unknown_body_keys(request, root)


def _check_output(request: Request, name: str, path: Path) -> None:
    """A model may have outputs that it doesn't declare."""
    signature = request.signature
    if signature is None or signature.output(name):
        return
    declared = [spec.name for spec in signature.outputs]
    message = f"the model doesn't declare the output {quote(name)}, and may have it all the same"
    if name in _METHODS or not declared:
        request.add("unchecked", Effect.UNKNOWN, message, "Its runtime decides.", cause="undeclared-output", path=path)
    elif bare(name) in map(bare, declared):
        report_unknown_output(request, name, path, Effect.RISKY)
    else:
        help = f"It declares {listing(declared)}. A scikit-learn model takes {listing(_METHODS)}."
        request.add(
            "unknown-output", Effect.RISKY, message, help, cause="undeclared", tensor=name, path=path, actual=name
        )
