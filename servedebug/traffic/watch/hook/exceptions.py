"""The exception that ends the client."""

from __future__ import annotations

from . import sites
from .patching import hide_own_frames

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .patching import Hook

_LONGEST_TEXT = 20_000
_LONGEST_CHAIN = 10


def report(hook: Hook, error: BaseException) -> None:
    chain = _chain(error)
    for each in chain:
        hide_own_frames(each)
    if not isinstance(error, Exception):  # Ctrl-C needs no explaining
        return
    entries: list[Any] = []
    entry = error.__traceback__
    while entry is not None:
        entries.insert(0, entry)
        entry = entry.tb_next
    place = sites.first_of_users((entry.tb_frame.f_code.co_filename, entry.tb_lineno) for entry in entries)
    texts = [f"{type(each).__name__}: {each}"[:_LONGEST_TEXT] for each in chain]
    hook.send({"kind": "exception", "texts": texts, "caller": sites.described(place), "tensor": _tensor_in(entries)})


def _chain(error: BaseException | None) -> list[BaseException]:
    chain: list[BaseException] = []
    while error is not None and len(chain) < _LONGEST_CHAIN:
        chain.append(error)
        error = error.__cause__ or error.__context__
    return chain


def _tensor_in(entries: list[Any]) -> str | None:
    """tritonclient's errors about an array don't say which input it was for."""
    for entry in entries:
        tensor = entry.tb_frame.f_locals.get("self") if entry.tb_frame.f_code.co_name == "set_data_from_numpy" else None
        if type(tensor).__name__ == "InferInput":
            return str(tensor.name())  # type: ignore[union-attr]
    return None
