"""Triton's binary extension, and raw binary requests."""

from __future__ import annotations

import re
from math import prod
from typing import TYPE_CHECKING

from servedebug.core import dtypes
from servedebug.core.advice import command
from servedebug.core.findings import AboutTensor, Details, Effect, has_errors
from servedebug.core.model import Model
from servedebug.core.repairs import Change, Put, Rewrite, repair
from servedebug.core.request import Request, Tensor
from servedebug.core.shapes import Shape, solve
from servedebug.core.text import plural, quote, shape_text
from servedebug.core.values import Values, object_array
from servedebug.core.wire import CONTENT_ENCODING, HEADER_LENGTH, Wire
from servedebug.diagnosis.values import Loss, losses
from servedebug.servers.openinference.datatypes import SPELLINGS
from servedebug.servers.openinference.entries import InputEntry
from servedebug.servers.openinference.framing import binary_size, from_bytes, json_end, values_from_bytes
from servedebug.servers.triton.versions import Rule, Version

if TYPE_CHECKING:
    from typing_extensions import Unpack

_C_INTEGER = re.compile(r"\s*[-+]?[0-9]{1,18}")
_WHITE_SPACE = b" \t\r\n"


def announced_length(wire: Wire) -> int | None:
    """As C's atoi reads it: text that is no number is 0."""
    text = wire.header(HEADER_LENGTH)
    if text is None:
        return None
    match = _C_INTEGER.match(text)
    return int(match.group()) if match else 0


def rebuild(wire: Wire, header: bytes, tail: bytes | memoryview) -> Rewrite:
    framed = bool(tail) or wire.header(HEADER_LENGTH) is not None
    return Rewrite(header + tail, {CONTENT_ENCODING: None, HEADER_LENGTH: str(len(header)) if framed else None})


def split(request: Request, wire: Wire, body: bytes, model: Model | None) -> bytes | None:
    """The JSON part, with the rest left in `request.tail`; None for a raw request."""
    announced = announced_length(wire)
    length = len(body) if announced is None else announced
    found = json_end(body) if announced is not None or b"binary_data_size" in body else None
    if found and (announced or "inputs" in found[1]):
        end, root = found
        inputs = root.get("inputs")
        declared = sum(
            size for size in map(binary_size, inputs if isinstance(inputs, list) else ()) if type(size) is int
        )
        gap = body[end : max(length, 0)].lstrip(_WHITE_SPACE)
        padded = not gap or (gap[0] == 0 and declared == len(body) - length)  # the parser stops at a zero byte
        if not (end <= length <= len(body) and padded) and (announced is not None or declared):
            _report_length(request, wire, body, end, model if length == 0 else None, is_raw=length == 0)
            length = end
    elif not 0 <= length <= len(body):
        message = f"{HEADER_LENGTH} is {length}, and the whole body has {plural(len(body), 'byte')}"
        request.refuse("wrong-framing", message, "Set it to the length of the JSON part.", cause="header-length")
        length = len(body)
    if length == 0:
        _check_raw_is_possible(request, wire, Version.of(model))
        _read_raw(request, body, model)
        return None
    request.tail = _tail_of(body, length)
    request.binary = request.binary or bool(request.tail)
    return body[:length]


def _tail_of(body: bytes, start: int) -> bytes | memoryview:
    """A view, as it may be large. A body that is all JSON may still be in its file, and stays there."""
    return memoryview(bytes(body))[start:] if start < len(body) else b""


def _is_text(header: str | None) -> bool:
    return header is not None and not _C_INTEGER.match(header)


def _check_raw_is_possible(request: Request, wire: Wire, version: Version) -> None:
    given = wire.header(HEADER_LENGTH)
    if not version.has(Rule.RAW_REQUESTS):
        help = version.advice(Rule.RAW_REQUESTS, "Send JSON, with the binary extension if need be.")
        request.refuse("wrong-framing", "the request has no JSON part", help, cause="older-server")
    elif _is_text(given) and version.has(Rule.CHECKS_HEADER_LENGTH) is not False:
        request.add(
            "wrong-framing",
            version.effect(Rule.CHECKS_HEADER_LENGTH, otherwise=Effect.ALTERED),
            f"{HEADER_LENGTH} is {quote(given)}, which is no number",
            version.advice(Rule.CHECKS_HEADER_LENGTH, "Set it to the length of the JSON part, or to 0 for raw bytes."),
            cause="header-length",
        )


def _refuse_size(
    request: Request, version: Version, code: str, message: str, help: str, **details: Unpack[Details]
) -> None:
    """Bytes that don't match a shape and type, which an older server hands to the backend."""
    effect = version.effect(Rule.CHECKS_BYTE_SIZE, otherwise=Effect.BREAKS)
    request.add(code, effect, message, version.advice(Rule.CHECKS_BYTE_SIZE, help), **details)


def _report_length(request: Request, wire: Wire, body: bytes, end: int, model: Model | None, is_raw: bool) -> None:
    effect = Effect.REFUSED
    if is_raw:  # the JSON text itself becomes the input, if it happens to fit
        probe = Request(request.rules, signature=request.signature)
        _read_raw(probe, body, model)
        effect = (
            Effect.REFUSED if any(finding.effect is Effect.REFUSED for finding in probe.findings) else Effect.BREAKS
        )
        if _is_text(wire.header(HEADER_LENGTH)) and Version.of(model).has(Rule.CHECKS_HEADER_LENGTH):
            effect = Effect.REFUSED
        request.doubtful = effect is Effect.BREAKS
    given = wire.header(HEADER_LENGTH)
    problem = f"{HEADER_LENGTH} is {quote(given)}, and the JSON has {plural(end, 'byte')}"
    if given is None:
        problem = f"binary data follows the JSON, and there is no {HEADER_LENGTH} header"
    request.add(
        "wrong-framing",
        effect,
        problem,
        f"Send -H '{HEADER_LENGTH}: {end}', and give `check` the same header.",
        cause="missing-header" if given is None else "header-length",
        expected=str(end),
        actual=given,
        repair=repair(f"set {HEADER_LENGTH} to {end}", Rewrite(headers={HEADER_LENGTH: str(end)}), safe=True),
    )


def _raw_shape(pattern: Shape, dtype: str, byte_count: int) -> Shape | None:
    """The one shape in which a body of so many bytes is a sample."""
    if dtype == "bytes":
        return pattern if set(pattern) == {1} else None
    size = dtypes.SIZES.get(dtype, 0)
    if not size or byte_count % size or pattern.count(-1) > 1:
        return None
    return solve(pattern, byte_count // size)


def _read_raw(request: Request, body: bytes, model: Model | None) -> None:
    """Without JSON, the whole body is one sample of the model's only input."""
    request.form, request.binary = "raw", True
    signature, spec = request.signature, request.spec_for(None)
    what, code, cause = "the body is a raw binary request", "wrong-framing", "raw"
    if not body:
        what, code, cause = "the body is empty, so Triton reads it as a raw binary request", "invalid-json", "empty"
    help = f"Send JSON; {command('example')} prints some."
    if model is None or signature is None or not signature.inputs_known or model.max_batch_size is None:
        if body:
            request.add("unchecked", Effect.UNKNOWN, what, help, cause=cause)
        else:
            request.add(code, Effect.BREAKS, what, help, cause=cause)
        return
    if spec is None:
        request.refuse(
            code, f"{what}, which needs a model with one input, and this has {len(signature.inputs)}", help, cause=cause
        )
        return
    if spec.shape is None or spec.dtype is None:
        return
    pattern = (1, *spec.shape[1:]) if model.max_batch_size else spec.shape
    size = dtypes.SIZES.get(spec.dtype, 0)
    shape = _raw_shape(pattern, spec.dtype, len(body))
    if shape is None:
        problem = (
            f"{what}, and {plural(len(body), 'byte')} don't make one {spec.dtype} {shape_text(pattern)} for "
            f"{quote(spec.name)}"
        )
        raw_help = "Send exactly one sample's bytes; a model with two variable sizes, or several strings, needs JSON."
        if body:
            code, help = "wrong-count", raw_help
        if size and pattern.count(-1) < 2:
            _refuse_size(request, Version.of(model), code, problem, help, cause=cause, tensor=spec.name)
        else:  # no shape can be worked out, in any release
            request.refuse(code, problem, help, cause=cause, tensor=spec.name)
        return
    array = object_array([body]) if spec.dtype == "bytes" else from_bytes(body, spec.dtype)
    request.tensors.append(Tensor(spec.name, Values.of_array(array), shape, dtype=spec.dtype))
    if not body:
        request.warn(code, f"{what}, with an empty {quote(spec.name)}", help, cause=cause, tensor=spec.name)


def _needed(entry: InputEntry) -> int | None:
    shape, size = entry.declared_shape(), entry.item_size()
    return prod(shape) * size if shape is not None and size else None


def _report_size(entry: InputEntry, stated: int | None, right: int | None) -> None:
    edit = Put((*entry.path, "parameters", "binary_data_size"), right)
    mend = repair(f"set binary_data_size of {entry.label} to {right}", edit, safe=True)
    message = f"binary_data_size of {entry.label} is {stated}, and its data has {plural(right or 0, 'byte')}"
    entry.refuse("wrong-framing", message, "Count bytes, not values.", "parameters", cause="size-field", repair=mend)


def chunks(request: Request, entries: list[InputEntry]) -> list[bytes | None]:
    """Each input's bytes; None where it has none, or they can't be found."""
    sizes = [binary_size(entry.entry) for entry in entries]
    valid = [size if type(size) is int and size >= 0 else None for size in sizes]
    if valid != sizes:
        return [None] * len(entries)  # reported with the parameters
    tail = request.tail
    if sum(filter(None, valid)) != len(tail):
        needed = [size if size is None else _needed(entry) or size for entry, size in zip(entries, valid)]
        if sum(filter(None, needed)) == len(tail):
            for entry, size, right in zip(entries, valid, needed):
                if size != right:
                    _report_size(entry, size, right)
            valid = needed
    return _cut(request, entries, valid)


def _cut(request: Request, entries: list[InputEntry], sizes: list[int | None]) -> list[bytes | None]:
    tail = request.tail
    found: list[bytes | None] = []
    position = 0
    for entry, size in zip(entries, sizes):
        end = position + (size or 0)
        if position <= len(tail) < end:
            message = (
                f"{entry.label} declares {plural(size or 0, 'byte')}, "
                f"and the body has {len(tail) - position:,} left for it"
            )
            entry.refuse(
                "wrong-framing",
                message,
                "Append all of its bytes, and send them with curl's --data-binary, not -d.",
                cause="truncated",
            )
        found.append(bytes(tail[position:end]) if size is not None and end <= len(tail) else None)
        position = end
    if position < len(tail):
        blank = not bytes(tail[position:]).strip()
        header = request.source.source if hasattr(request.source, "source") else b""  # type: ignore[union-attr]
        mend = repair(
            "removed the bytes after the last input",
            Rewrite(header + tail[:position], {CONTENT_ENCODING: None}),
            safe=blank,
        )
        message = f"the body has {plural(len(tail) - position, 'byte')} more than its inputs declare"
        request.refuse(
            "wrong-framing",
            message,
            "Remove them; an editor may have added a line break.",
            cause="extra-bytes",
            repair=mend,
        )
    return found


def _other_width(dtype: str, size: int, needed: int) -> str | None:
    """The type of the same kind whose values would take `size` bytes where `dtype`'s take `needed`."""
    width, rest = divmod(size * dtypes.SIZES[dtype], needed)
    other = re.sub("[0-9]+", str(width * 8), dtype)
    if rest or other == dtype or other not in SPELLINGS:
        return None
    return other


def read_chunk(entry: InputEntry, chunk: bytes, version: Version) -> None:
    request, tensor, dtype = entry.request, entry.tensor, entry.dtype
    if (entry.spec and entry.spec.layout == "non-linear") or dtype is None:
        entry.read_shape(None)
        return
    subject: AboutTensor = {"tensor": entry.name, "path": entry.path}
    needed = _needed(entry)
    if needed and (other := _other_width(dtype, len(chunk), needed)):
        entry.read_shape(None)
        edits = (Put((*entry.path, "datatype"), SPELLINGS[other]), Change(tensor.name, "cast", (dtype,)))
        fits_its_type = not any(loss.code == "value-out-of-range" for loss in _losses(chunk, other, dtype))
        _refuse_size(
            request,
            version,
            "wrong-count",
            f"{entry.label} has {plural(len(chunk), 'byte')}, "
            f"and {dtype} {shape_text(tensor.shape)} needs {needed:,}: the data looks like {other}",
            f'Use astype("{dtype}") before tobytes(), or correct the shape.',
            cause=f"{other}-bytes",
            expected=plural(needed, "byte"),
            actual=plural(len(chunk), "byte"),
            repair=repair(f"read {entry.label} as {other} and cast it", *edits, safe=False) if fits_its_type else None,
            **subject,
        )
        return

    before = len(request.findings)
    try:
        tensor.values = values_from_bytes(chunk, dtype)
    except ValueError:
        if dtype == "bytes":
            message = f"the strings of {entry.label} don't follow their lengths"
            help = "Put a 4-byte little-endian length before each string."
            _refuse_size(request, version, "wrong-framing", message, help, cause="no-length-prefix", **subject)
        else:
            message = f"{entry.label} has {plural(len(chunk), 'byte')}, which aren't whole {dtype} values"
            help = f'Use astype("{dtype}") before tobytes().'
            _refuse_size(request, version, "wrong-count", message, help, **subject)
    entry.read_shape(tensor.values.count if tensor.values else None)
    if tensor.values is None or has_errors(request.findings[before:]):
        return
    effect = version.effect(Rule.CHECKS_BYTE_SIZE, otherwise=Effect.BREAKS)
    if (tensor.shape or ())[:1] == (0,):  # under a batch size of 0, Triton takes the bytes of one sample
        effect = Effect.BREAKS
    entry.check_count(tensor.values.count, effect, version.advice(Rule.CHECKS_BYTE_SIZE, ""))


def _losses(chunk: bytes, held_as: str, dtype: str) -> list[Loss]:
    return losses(Values.of_array(from_bytes(chunk, held_as)), dtype)
