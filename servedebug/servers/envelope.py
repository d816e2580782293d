"""Findings about the keys around the tensors, worded once for every server."""

from typing import Any

from servedebug.core.findings import Effect
from servedebug.core.repairs import Path, Reencode, Repair, Rewrite, Unquote, repair
from servedebug.core.request import Request
from servedebug.core.text import quote
from servedebug.core.wire import CONTENT_ENCODING, Wire
from servedebug.diagnosis.spelling import same_name
from servedebug.formats.compression import compression_of, inflate
from servedebug.formats.json.nested import kind_of
from servedebug.servers.layouts import lift, names_inputs

_DATA_KEYS = ("instances", "inputs", "data")
_MOST_COMPARED = 50
_HARMLESS_KEYS = {"signature_name", "id", "outputs", "model_name", "model_version"}


def report_foreign(request: Request, root: Any, message: str, help: str) -> None:
    """Refuse a body that isn't in the server's format, and go on with the tensors that it holds."""
    key = next((key for key in _DATA_KEYS if key in root), None) if isinstance(root, dict) else None
    if key and (names_inputs(request, root) or {"name", "data"} <= root.keys()):
        key = None
    value, path = (root[key], (key,)) if key else (root, ())
    if key and report_stringified(request, value, path):
        return
    evident = key or not isinstance(root, dict) or "data" in root or _nearly_names_inputs(request, root)
    mend = None
    if evident and lift(request, value, path):
        safe = not key or root.keys() - {key} <= _HARMLESS_KEYS
        mend = repair(f"converted the body to {request.rules.server}'s format", Reencode(), safe=safe)
    request.refuse(
        "wrong-envelope",
        message,
        help,
        cause="other-format" if key else "no-envelope",
        path=path,
        tensor=_only_input(request) if key else None,
        repair=mend,
    )


def _nearly_names_inputs(request: Request, root: dict[str, Any]) -> bool:
    """Whether a key is one of the model's inputs, however it is spelt."""
    if names_inputs(request, root):
        return True
    inputs = request.signature.inputs[:_MOST_COMPARED] if request.signature else ()
    return any(same_name(key, spec.name) for key in list(root)[:_MOST_COMPARED] for spec in inputs)


def _only_input(request: Request) -> str | None:
    spec = request.spec_for(None)
    return spec.name if spec else None


def report_stringified(
    request: Request, value: Any, path: Path, tensor: str | None = None, effect: Effect = Effect.REFUSED
) -> bool:
    if not (isinstance(value, str) and value.lstrip().startswith(("[", "{"))):
        return False
    request.add(
        "double-encoded",
        effect,
        f"{quote(path[-1])} is a string that holds JSON",
        "Call json.dumps() once, on the whole body, and not on its parts.",
        cause="stringified",
        tensor=tensor or _only_input(request),
        path=path,
        repair=repair(f"unquoted {quote(path[-1])}", Unquote(path), safe=True),
    )
    return True


def report_type(
    request: Request,
    value: Any,
    path: Path,
    wanted: str,
    code: str = "wrong-envelope",
    help: str = "",
    *,
    effect: Effect = Effect.REFUSED,
    tensor: str | None = None,
    repair: Repair | None = None,
) -> None:
    name = quote(path[-1]) if isinstance(path[-1], str) else f"item {path[-1]} of {quote(path[-2])}"
    request.add(
        code,
        effect,
        f"{name} must be {wanted}, and is {kind_of(value)}",
        help or f"Make it {wanted}.",
        tensor=tensor,
        path=path,
        expected=wanted,
        actual=kind_of(value),
        repair=repair,
    )


def decompress(request: Request, wire: Wire, announced: bool, on_plain: Effect = Effect.REFUSED) -> bytes:
    """The body to go on with, whether or not the header and the compression agree."""
    compression = compression_of(wire.body)
    if compression is None:
        if announced:
            request.add(
                "wrong-header",
                on_plain,
                f"Content-Encoding says {quote(wire.header(CONTENT_ENCODING))}, and the body isn't compressed",
                "Drop the header, or compress the body.",
                cause="not-compressed",
                repair=repair("dropped Content-Encoding", Rewrite(headers={CONTENT_ENCODING: None}), safe=True),
            )
        return wire.body
    body, whole = inflate(wire.body)
    if not announced and not whole:
        return wire.body
    request.binary = True
    if not announced:
        request.refuse(
            "wrong-header",
            f"the body is compressed with {compression}, and no header that {request.rules.server} reads says so",
            f"Send it uncompressed, or with -H 'Content-Encoding: {compression}' where the endpoint takes that.",
            cause="compressed",
            repair=repair("decompressed the body", Rewrite(body, {CONTENT_ENCODING: None}), safe=True),
        )
    elif not whole:
        help = "Close the gzip stream before reading its bytes."
        request.add(
            "wrong-framing", Effect.BREAKS, "the compressed body is cut short or damaged", help, cause="truncated"
        )
    return body
