"""The exception that ends the client."""

from __future__ import annotations

from . import calls, sites
from .patching import hide_own_frames

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .patching import Hook

_LONGEST_TEXT = 20_000
_LONGEST_CHAIN = 10
_HTTP_LIBRARIES = ("urllib", "requests", "httpx", "httpx2", "aiohttp")
_LIBRARIES = (*_HTTP_LIBRARIES, "http", "urllib3", "geventhttpclient", "grpc", "tritonclient")


def report(hook: Hook, error: BaseException) -> None:
    chain = _chain(error)
    for each in chain:
        hide_own_frames(each)
    if not isinstance(error, Exception):  # Ctrl-C needs no explaining
        return
    place = sites.first_of_users((frame.f_code.co_filename, line) for frame, line in _frames_of(error))
    event: dict[str, Any] = {"kind": "exception", "caller": sites.described(place)}
    event["texts"] = [text_of(each) for each in chain]
    event["tensor"], event["url"] = _tensor_of(error), _url_of(error) or _url_of(error.__cause__)
    event["is_librarys"] = any(sites.library_of(frame) in _LIBRARIES for each in chain for frame, _ in _frames_of(each))
    hook.send(event)


def text_of(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"[:_LONGEST_TEXT]


def _frames_of(error: BaseException | None) -> list[tuple[Any, int]]:
    """Each with its line, the innermost first."""
    frames: list[tuple[Any, int]] = []
    entry = None if error is None else error.__traceback__
    while entry:
        frames.append((entry.tb_frame, entry.tb_lineno))
        entry = entry.tb_next
    return frames[::-1]


def _url_of(error: BaseException | None) -> str | None:
    """What a client library was calling, without its query. Many errors don't say, and it may be another service."""
    for frame, _ in _frames_of(error):
        library, names = sites.library_of(frame), frame.f_locals
        if library == "grpc" and (method := getattr(names.get("self"), "_method", None)):
            return "grpc://" + calls.as_text(method)
        if library not in _HTTP_LIBRARIES:
            continue
        for holder in (names.get("req"), names.get("request"), names.get("self")):
            url = str(getattr(holder, "full_url", None) or getattr(holder, "url", None))
            if url.startswith(("http://", "https://")):
                return url.partition("?")[0]
    return None


def _chain(error: BaseException | None) -> list[BaseException]:
    chain: list[BaseException] = []
    while error is not None and len(chain) < _LONGEST_CHAIN:
        chain.append(error)
        error = error.__cause__ or error.__context__
    return chain


def _tensor_of(error: BaseException) -> str | None:
    """tritonclient's errors about an array don't say which input it was for."""
    for frame, _ in _frames_of(error):
        if frame.f_code.co_name == "set_data_from_numpy" and type(frame.f_locals.get("self")).__name__ == "InferInput":
            return str(frame.f_locals["self"].name())
    return None
