"""How Triton reads a request."""

import re
from typing import Any

from servedebug.core import dtypes
from servedebug.core.advice import option
from servedebug.core.findings import Effect
from servedebug.core.model import Model
from servedebug.core.repairs import Change, Reencode, Rewrite, repair
from servedebug.core.request import Request, Rules, Tensor
from servedebug.core.text import quote
from servedebug.core.wire import CONTENT_ENCODING, Route, Wire
from servedebug.diagnosis.syntax import RAPIDJSON, open_json, report_repeated
from servedebug.formats.compression import compression_of
from servedebug.formats.json.literal import to_body
from servedebug.servers.envelope import decompress
from servedebug.servers.openinference import STREAM_RPC
from servedebug.servers.openinference.entries import InputEntry, find_entries, report_unknown_body_keys
from servedebug.servers.triton import binary, outputs, parameters, sequences, sizes, wiring
from servedebug.servers.triton.versions import Rule, Version

RULES = Rules(
    "Triton",
    ragged=Effect.ALTERED,  # only the total is counted
    integer_ranges={
        dtype: dtypes.int_range("uint64" if dtype.startswith("u") else "int64")
        for dtype in dtypes.SIZES
        if dtypes.is_int(dtype)
    },
    bytes_help="Triton decodes no base64; send bytes with the binary extension.",
)
_TOO_DEEP = 100  # lists around a value


def parse(wire: Wire, model: Model | None, route: Route) -> Request:
    signature = model.signatures[0] if model else None
    request = Request(RULES, verb=_verb(wire, model, route), signature=signature, to_grpc=wire.to_grpc)
    _read(request, wire, model)
    if _has_enough_inputs(request):
        remark = "Triton only counts the inputs, so the model will run without this one."
        request.rules = request.rules._replace(missing=Effect.BREAKS, missing_help=remark)
    return request


def _has_enough_inputs(request: Request) -> bool:
    """Triton only counts the required inputs, so an optional one can stand in for a missing one."""
    signature = request.signature
    if signature is None:
        return False
    named = sum(1 for tensor in request.tensors if tensor.name is not None and signature.input(tensor.name))
    required = sum(1 for spec in signature.inputs if spec.optional is False)
    return 0 < required <= named


def _read(request: Request, wire: Wire, model: Model | None) -> None:
    if wire.rpc:
        from servedebug.servers.openinference.rpc import from_message

        root, request.tail = from_message(request, wire)
        body, request.binary, request.grpc = to_body(root), True, True
        parameters.check_unsigned(request, root, Version.of(model))
    else:
        body = _decompress(request, wire, model)
    if request.verb == "infer":
        _read_infer(request, wire, body, model)
    else:
        from servedebug.servers.triton import generate

        generate.parse(request, body, model)
    for tensor in request.tensors:
        if tensor.dtype == "bfloat16" and request.verb == "infer":
            _check_bfloat16(request, tensor, model)
    if request.over_http:
        sizes.check(request, len(body), inflated=body is not wire.body, version=Version.of(model))


def _read_infer(request: Request, wire: Wire, body: bytes, model: Model | None) -> None:
    streams = wire.to_grpc or wire.rpc == STREAM_RPC  # JSON for a gRPC port goes to its stream
    if model and model.decoupled and not streams:
        _report_decoupled(request, wire)
    header = body if wire.rpc else binary.split(request, wire, body, model)
    if header is None:
        return
    document = open_json(
        request, header, RAPIDJSON, lambda clean: binary.rebuild(wire, clean, request.tail), wire.blocks
    )
    if document.readable:
        _read_body(request, document.root, model, grpc=wire.rpc is not None)


def _verb(wire: Wire, model: Model | None, route: Route) -> str:
    if route.verb in ("infer", "generate", "generate_stream"):
        return route.verb
    if wire.rpc or re.search(rb'"inputs"|"instances"', wire.body[:65536]):
        return "infer"
    if model and model.decoupled:
        return "generate_stream"
    return "generate" if b'"text_input"' in wire.body[:65536] else "infer"


def _decompress(request: Request, wire: Wire, model: Model | None) -> bytes:
    encoding = wire.header(CONTENT_ENCODING) or "identity"
    supported = ("identity", "gzip", "deflate") if request.verb == "infer" else ("identity",)
    if encoding not in supported:
        body = decompress(Request(RULES), wire, announced=bool(compression_of(wire.body)))
        request.refuse(
            "wrong-header",
            f"Triton's /{request.verb} takes no Content-Encoding {quote(encoding)}",
            "Drop the header. It names a compression, not a character set, "
            f"and this endpoint takes {', '.join(supported)}.",
            cause="unsupported-encoding",
            repair=repair("dropped Content-Encoding", Rewrite(body, {CONTENT_ENCODING: None}), safe=True),
        )
        return body
    if encoding == "identity" and binary.announced_length(wire) == 0:
        return wire.body  # a raw input may be any bytes
    # What fails to inflate is taken as an empty raw request, which a model with one variable size runs.
    spec = request.spec_for(None)
    runs_empty = model is None or bool(spec and spec.shape and -1 in spec.shape[bool(model.max_batch_size) :])
    if spec and not Version.of(model).has(Rule.CHECKS_BYTE_SIZE):
        runs_empty = True
    return decompress(request, wire, encoding != "identity", Effect.BREAKS if runs_empty else Effect.REFUSED)


def _report_decoupled(request: Request, wire: Wire) -> None:
    path = wire.path and re.sub(r"/infer(?=\?|$)", "/generate_stream", wire.path)
    mend = repair("converted the request for /generate_stream", Reencode(), Rewrite(path=path), safe=True)
    request.refuse(
        "wrong-method",
        f"the model is decoupled, so it answers with a stream, and {'ModelInfer' if wire.rpc else '/infer'} refuses it",
        "Post the inputs as plain keys to /generate_stream, or use gRPC's ModelStreamInfer.",
        cause="decoupled",
        repair=None if wire.rpc else mend,
    )


def _read_body(request: Request, root: Any, model: Model | None, grpc: bool) -> None:
    found = find_entries(request, root)
    if found is None:
        return
    report_repeated(request, root, ())
    entries = [InputEntry(request, path, entry) for path, entry in found]
    for entry in entries:
        entry.read_name()
        entry.read_datatype()
    chunks = binary.chunks(request, entries)
    for entry, chunk in zip(entries, chunks):
        _read_input(entry, chunk, model, grpc)
        entry.report_unknown_keys()
    parameters.read_id(request, root)
    parameters.read_request_parameters(request, root, grpc, Version.of(model))
    outputs.read(request, root, model, grpc)
    misplaced = sequences.misplaced_keys(root, model)
    rest = {key: value for key, value in root.items() if key not in misplaced}
    report_unknown_body_keys(request, rest, parameters.REQUEST_KEYS)
    if model:
        sequences.check(request, root, model)


def _read_input(entry: InputEntry, chunk: bytes | None, model: Model | None, grpc: bool) -> None:
    request = entry.request
    given = parameters.read_input_parameters(entry)
    sources: list[str] = [key for key in ("binary_data_size", "shared_memory_region") if key in given]
    if "data" in entry.entry or (not sources and entry.has("data")):
        sources.append("data")
    if len(sources) != 1 and not grpc:
        problem = f"has both {' and '.join(sources)}" if sources else "has no data"
        help = 'Give it exactly one of "data", binary_data_size and shared_memory_region.'
        entry.refuse("wrong-envelope", f"{entry.label} {problem}", help, cause="data-source")
    if sources == ["data"]:
        _read_json_data(entry, model)
    elif sources == ["binary_data_size"] and chunk is not None:
        binary.read_chunk(entry, chunk, Version.of(model))
    else:
        entry.read_shape(None)
        if sources == ["shared_memory_region"]:
            parameters.note_shared_memory(request, entry.name, entry.path, Version.of(model))


def _check_bfloat16(request: Request, tensor: Tensor, model: Model | None) -> None:
    version = Version.of(model)
    in_python = model is not None and model.platform == "python"
    if not version.has(Rule.KNOWS_BF16):
        rule, effect, where = Rule.KNOWS_BF16, Effect.REFUSED, version.title
    elif in_python and not version.has(Rule.PYTHON_TAKES_BF16):
        rule, where = Rule.PYTHON_TAKES_BF16, f"the Python backend of {version.title}"
        effect = version.effect(Rule.PYTHON_REFUSES_BF16, otherwise=Effect.RISKY)
    else:
        return
    certainty = "does not" if effect is Effect.REFUSED else "may not"
    request.add(
        "unsupported-dtype",
        effect,
        f"{quote(tensor.label)} is bfloat16, which {where} {certainty} take",
        version.advice(rule, "Upgrade the server, or export the model with another type."),
        cause="older-server",
        tensor=tensor.name,
        path=tensor.field("datatype") if tensor.declared else None,
    )


def _read_json_data(entry: InputEntry, model: Model | None) -> None:
    request, tensor, shape = entry.request, entry.tensor, entry.declared_shape()
    if shape is not None and 0 in shape:
        entry.read_shape(0)
        if entry.get("data") != []:
            message = f"the shape of {entry.label} holds no values, so Triton ignores its data"
            request.warn(
                "ignored-key",
                message,
                "Give it the shape of its data.",
                cause="empty-shape",
                tensor=entry.name,
                path=tensor.data,
            )
        return
    entry.read_data()
    count = tensor.values.count if tensor.values else None
    entry.read_shape(count)
    if count is not None:
        entry.check_count(count, Effect.REFUSED)
    version = Version.of(model)
    if tensor.values and len(tensor.values.shape) >= _TOO_DEEP and version.has(Rule.LIMITS_NESTING) is not False:
        request.add(
            "too-large",
            version.effect(Rule.LIMITS_NESTING, otherwise=Effect.ALTERED),
            f"the data of {entry.label} is nested {_TOO_DEEP} or more levels deep",
            version.advice(Rule.LIMITS_NESTING, "Send it flat."),
            tensor=entry.name,
            path=tensor.data,
        )
    # Where the model takes another type, that is the one fault.
    if (
        request.over_http
        and entry.dtype in dtypes.HALVES
        and (entry.spec is None or entry.spec.dtype in (None, entry.dtype))
    ):
        entry.refuse(
            "unsupported-dtype",
            f"{entry.label} is {entry.dtype}, which Triton takes only as binary data",
            "Use the binary extension, as tritonclient does by default.",
            "datatype",
            cause="needs-binary",
            repair=repair(f"sent {entry.label} as binary data", Change(tensor.name, "cast", (entry.dtype,)), safe=True),
        )


def review(request: Request, model: Model | None) -> None:
    signature = request.signature
    if model is None or signature is None:
        return
    batched = list(filter(_has_several_samples, request.tensors))
    if model.max_batch_size is None and batched:
        message = "the model's batch limit isn't in its metadata"
        request.add(
            "unchecked", Effect.UNKNOWN, message, f"Pass its config.pbtxt as {option('--spec')}.", cause="batch-limit"
        )
    sequences.check_rows(request, model)
    outputs.review(request, model)
    if model.steps:
        wiring.review(request, model)


def _has_several_samples(tensor: Tensor) -> bool:
    declared = tensor.spec.shape if tensor.spec else None
    return bool(tensor.shape and declared and declared[0] == -1 and tensor.shape[0] > 1)
