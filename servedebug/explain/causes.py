"""Read an error text, or a whole log, with the patterns of the servers that could have written it."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from servedebug.core.catalogue import CODES
from servedebug.core.cause import Cause
from servedebug.core.text import shorten
from servedebug.explain.patterns import Failure, Pattern, first_match
from servedebug.explain.writers import bentoml, common, kserve, mlserver, tfserving, triton
from servedebug.formats.http.error_body import last_exception

# The error texts of each server, by its name for --server.
SERVER_ERRORS: dict[str, Any] = {
    "triton": triton,
    "tfserving": tfserving,
    "bentoml": bentoml,
    "mlserver": mlserver,
    "kserve": kserve,
}

_KEPT_AT_EACH_END = 20_000
_KEPT_OF_A_LOG_AT_EACH_END = 8_000_000
_COLOUR = re.compile(r"(?:\x1b|\\x1b|\\u001b)\[[0-9;]*m")
_BLOB = re.compile(r"(?<![\w+/=-])([\w+/=-]{300})[\w+/=-]+")  # a server quotes whole base64 images back
_FRAME = re.compile(r'^ *File "[^\n]*", line \d+[^\n]*\n(?: {4}[^\n]*\n)*', re.M)
_ENTITIES = {"&quot;": '"', "&#39;": "'", "&#x27;": "'", "&lt;": "<", "&gt;": ">"}
_PLAIN_QUOTES = {0x2018: "'", 0x2019: "'", 0x201C: '"', 0x201D: '"'}
_SERVER_FRAMES = re.compile(r'File "[^"]*\b(?:starlette|uvicorn|fastapi|tornado|mlserver|kserve|_?bentoml)')


class Reading(NamedTuple):
    causes: list[Cause]
    # Only a check that the server makes before the model runs can show that other bytes were sent than the payload's.
    at_the_door: bool = False
    from_within: bool = False  # it arose while a model loaded, or in an inner model: not in the client's request


def causes_of(text: str, kind: str | None = None) -> list[Cause]:
    """The likely causes, most likely first. With the server's `kind`, no other server's are given."""
    return read_error(text, kind).causes


def read_error(text: str, kind: str | None = None) -> Reading:
    modules = _error_modules(kind)
    log = _normalised(text, _KEPT_OF_A_LOG_AT_EACH_END)
    code = re.sub(r"^(?:error|warning|note)\[([\w-]+)\]:?$", r"\1", log[:100])
    if code in CODES:
        return Reading([Cause(code, None, CODES[code].summary, CODES[code].advice)])
    if failures := _load_failures(log, modules):
        return Reading([cause for failure in failures for cause in _why_not_loaded(failure, modules)], from_within=True)
    return _read_request_error(text, modules)


def _error_modules(kind: str | None) -> list[Any]:
    every = list(SERVER_ERRORS.values())
    if kind not in SERVER_ERRORS:
        return every
    own = SERVER_ERRORS[kind]
    if getattr(own, "HOSTS_OTHERS", False):
        return [own, *(module for module in every if module is not own)]
    return [own]


def _ends(text: str, kept: int) -> str:
    if len(text) <= 2 * kept:
        return text
    return f"{text[:kept]} {text[-kept:]}"


def _normalised(text: str, kept: int = _KEPT_AT_EACH_END) -> str:
    """On one line, and without the layers of escaping that JSON, repr(), HTML and logs add."""
    text = _COLOUR.sub("", _ends(text, kept))
    text = _BLOB.sub(r"\1...", text)
    text = re.sub(r"\\{1,8}u00([2-7][0-9a-fA-F])", lambda match: chr(int(match[1], 16)), text)
    text = re.sub(r"\\{1,16}(['\"])", r"\1", text)
    text = re.sub(r"\\{1,8}[nt]", " ", text).translate(_PLAIN_QUOTES)
    for entity, character in _ENTITIES.items():
        text = text.replace(entity, character)
    return " ".join(text.split())


def _tables(modules: list[Any]) -> Iterator[tuple[list[Pattern], bool]]:
    """The patterns, most specific first, and whether they are the server's checks of a request.

    A client's words often wrap a server's, which wrap a model's.
    """
    own = [pattern for module in modules for pattern in module.PATTERNS]
    inside = common.INSIDE_MODELS
    yield list(common.BEFORE_SERVERS), False
    yield [*(pattern for pattern in own if not pattern.last_resort), *common.PARSERS], True
    yield [pattern for pattern in inside if not pattern.last_resort], False
    yield [pattern for pattern in (*inside, *own) if pattern.last_resort], False
    yield list(common.AROUND_SERVERS), False


def _read_request_error(text: str, modules: list[Any]) -> Reading:
    """A traceback's last exception is read first, and its frames never: they quote code, which may hold any words."""
    lines = re.sub(r"\\{1,8}n", "\n", re.sub(r'\\{1,16}"', '"', _ends(text, 10 * _KEPT_AT_EACH_END)))
    exception = _normalised(last_exception(lines) or "").removesuffix('"}').strip()
    whole = _normalised(_FRAME.sub("", lines))
    reading = _first_reading(exception, modules)
    if not reading.causes:
        reading = _first_reading(whole, modules)
    says_little = not reading.causes or reading.causes[0].code == "unchecked"  # such as a bare 500
    if says_little and exception and _SERVER_FRAMES.search(lines):
        return Reading([_raised(exception)])
    return _with_origin(reading, whole, modules)


def _first_reading(text: str, modules: list[Any]) -> Reading:
    if not text:
        return Reading([])
    for patterns, at_the_door in _tables(modules):
        if causes := first_match(patterns, text):
            return Reading(causes, at_the_door)
    return Reading([])


def _raised(exception: str) -> Cause:
    return Cause(
        "model-failed",
        None,
        f"the server's or the model's code raised {shorten(exception, 400)}",
        "That is the traceback's last line. Check the request's names, shapes and types against what the code takes.",
    )


def _load_failures(log: str, modules: list[Any]) -> list[Failure]:
    readers = [module.load_failures for module in modules if hasattr(module, "load_failures")]
    return [failure for read in readers for failure in read(log)]


def _why_not_loaded(failure: Failure, modules: list[Any]) -> list[Cause]:
    specific = list(common.WHILE_LOADING)
    specific += [pattern for patterns, _ in _tables(modules) for pattern in patterns if not pattern.last_resort]
    vague = [pattern for module in modules for pattern in module.PATTERNS if pattern.last_resort]
    for patterns in (specific, vague):
        for reason in failure.reasons:
            causes = first_match(patterns, reason)
            # A backend's wrapper says that a request failed, and here there was none.
            if causes and (patterns is specific or causes[0].code != "model-failed"):
                return [cause._replace(model=failure.model) for cause in _as_load_faults(causes)]
    reason = shorten(re.split(r" At: /", next(iter(failure.reasons), "no reason is given"))[0], 400)
    help = "`servedebug lint REPOSITORY` checks its files, and the server's log may have more before that line."
    return [Cause("model-unavailable", None, f"it didn't load: {reason}", help, model=failure.model)]


def _as_load_faults(causes: list[Cause]) -> list[Cause]:
    """While a model loads, the only requests are its warm-up samples."""
    first = causes[0]
    if first.is_of_loading:
        return causes
    if first.code in ("connection-failed", "model-failed"):
        return [first._replace(code="model-unavailable", message=f"while it loaded: {first.message}")]
    help = "Correct the sample in model_warmup, or in the SavedModel's assets.extra, or the code that runs at start."
    return [first._replace(code="config-warmup", message=f"a warm-up request failed: {first.message}", help=help)]


def _with_origin(reading: Reading, text: str, modules: list[Any]) -> Reading:
    """Name the model that raised the error, and say so where it is inside another."""
    origins = [module.origin_of(text) for module in modules if hasattr(module, "origin_of")]
    if not (origins and reading.causes):
        return reading
    model, within = origins[0]
    first, *rest = (cause._replace(model=cause.model or model) for cause in reading.causes)
    if within is None or first.is_of_loading:
        return reading._replace(causes=[first, *rest])
    first = first._replace(
        message=f"in {within}: {first.message}",
        help=f"{first.help} That model gets its inputs from the outer one, so the request itself may be right.",
    )
    return Reading([first, *rest], from_within=True)
