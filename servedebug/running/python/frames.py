"""Tracebacks that show a model's own code, and none of ours."""

from __future__ import annotations

import os
import sys
from itertools import islice
from types import FrameType, TracebackType

from servedebug.running.messages import Frame

_OURS = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__)))) + os.sep
# These modules of the standard library lie between our call and the model's code.
_GO_BETWEENS = ("importlib", "asyncio", "concurrent", "threading")


def is_ours(file: str) -> bool:
    return file.startswith((_OURS, "<frozen "))


def _frame(frame: FrameType, line: int | None, instruction: int) -> Frame:
    code, span = frame.f_code, None
    if hasattr(code, "co_positions") and instruction >= 0:
        first, last, start, end = next(islice(code.co_positions(), instruction // 2, None))
        if start is not None and first == line:
            span = (start, end if last == first else None)
    return Frame(code.co_filename, line or code.co_firstlineno, code.co_name, span)


def of_caller(most: int = 100) -> list[Frame]:
    """The model's frames that led to the call of ours that is running."""
    frame: FrameType | None = sys._getframe()
    while frame and is_ours(frame.f_code.co_filename):
        frame = frame.f_back
    found: list[Frame] = []
    while frame and len(found) < most and not (is_ours(frame.f_code.co_filename) or _is_go_between(frame)):
        found.append(_frame(frame, frame.f_lineno, frame.f_lasti))
        frame = frame.f_back
    return found[::-1]


def _is_go_between(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] in _GO_BETWEENS


def entries_of(error: BaseException) -> list[TracebackType]:
    entries: list[TracebackType] = []
    entry = error.__traceback__
    while entry:
        leads_in = not entries and _is_go_between(entry.tb_frame)
        if not (leads_in or is_ours(entry.tb_frame.f_code.co_filename)):
            entries.append(entry)
        entry = entry.tb_next
    return entries


def of_error(error: BaseException) -> list[Frame]:
    found = [_frame(entry.tb_frame, entry.tb_lineno, entry.tb_lasti) for entry in entries_of(error)]
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        found.append(Frame(error.filename, error.lineno, "<module>"))
    return found


def own_traceback(error: BaseException) -> TracebackType | None:
    chain = None
    for entry in reversed(entries_of(error)):
        chain = TracebackType(chain, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return chain


def headline(error: BaseException) -> str:
    return f"{type(error).__name__}: {str(error) or '<EMPTY MESSAGE>'}"


def as_the_server_words_it(error: BaseException) -> str:
    places = "".join(
        f"  {entry.tb_frame.f_code.co_filename}({entry.tb_lineno}): {entry.tb_frame.f_code.co_name}\n"
        for entry in reversed(entries_of(error))
    )
    return f"{headline(error)}\n\nAt:\n{places}" if places else headline(error)
