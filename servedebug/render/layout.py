"""Tables and wrapped paragraphs."""

import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from itertools import zip_longest

from servedebug.render.safety import as_escapes, as_marks, inert, visible_length

_WIDTH = 100  # in a pipe or a file, and the most on any terminal, as longer lines are hard to read
_NARROWEST = 40
_NARROWEST_COLUMN = 6
_NARROWEST_REMARK = 18
_GAP = 2  # between columns


def terminal_width() -> int | None:
    """None where the output goes to no terminal, and COLUMNS doesn't say."""
    columns = os.environ.get("COLUMNS", "")
    if columns.isascii() and columns.isdigit():
        return max(int(columns[:5]), _NARROWEST)
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError, AttributeError):
            if size := os.get_terminal_size(stream.fileno()).columns:
                return max(size, _NARROWEST)
    return None


def width() -> int:
    return min(terminal_width() or _WIDTH, _WIDTH)


def wrapped(text: str, columns: int) -> str:
    """Each line that is too long goes on below, indented."""
    lines = []
    for line in text.split("\n"):
        lines += _filled(line, columns, indent=len(line) - len(line.lstrip(" ")) + 2)
    return "\n".join(lines)


def _filled(line: str, columns: int, indent: int) -> list[str]:
    """Spaces within a line are kept. A command in backticks is never broken, so that it can be pasted."""
    if len(line) <= columns and line.isascii():
        return [line.rstrip(" ")]
    lines, current = [], ""
    for word in re.findall(r" *(?:`servedebug[^`]*`|[^ ])+", line):
        if current and visible_length(current + word) > columns:
            lines.append(current)
            current = " " * indent + word.lstrip(" ")
        else:
            current += word
    return [*lines, current]


def table(
    rows: Sequence[Sequence[object]], headers: Sequence[str], indent: int = 2, optional: Sequence[str] = ()
) -> str:
    """A cell may be painted. Columns without a value in any row are left out.

    On a terminal that is too narrow the `optional` columns go too, and then long cells continue within their column.
    """
    columns = [[inert(cell or "") for cell in column] for column in zip(headers, *rows) if any(column[1:])]
    limits = None
    if screen := terminal_width():
        if sum(_widths(columns)) > _room(screen - indent, columns):
            columns = [column for column in columns if column[0] not in optional]
        limits = _limits(_widths(columns), _room(screen - indent, columns))
    return "\n".join(" " * indent + line for line in _lines(columns, limits))


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Inert cells as lines, with no heading and no limit on their width. Empty columns are left out."""
    return _lines([column for column in zip(*rows) if any(column)], None)


def _lines(columns: Sequence[Sequence[str]], limits: list[int] | None) -> list[str]:
    rows = list(zip(*columns))
    if limits:
        rows = [line for row in rows for line in zip_longest(*map(_broken, row, limits), fillvalue="")]
    widths = _widths(list(zip(*rows)))
    return ["".join(_padded(cell, size + _GAP) for cell, size in zip(row, widths)).rstrip() for row in rows]


def _broken(cell: str, columns: int) -> list[str]:
    """The lines of a cell, each with its own colour marks."""
    if visible_length(cell) <= columns:
        return [cell]
    from wcwidth import wrap

    return [as_marks(line) for line in wrap(as_escapes(cell), columns, break_on_hyphens=False)]


def _padded(cell: str, columns: int) -> str:
    return cell + " " * (columns - visible_length(cell))


def _widths(columns: Sequence[Sequence[str]]) -> list[int]:
    return [max(map(visible_length, column)) for column in columns]


def _room(line: int, columns: list[list[str]]) -> int:
    return line - _GAP * (len(columns) - 1)


def _limits(widths: list[int], room: int) -> list[int] | None:
    """The widths, cut until they fit: first the last, which holds remarks, then the widest. None if they fit."""
    if sum(widths) <= room:
        return None
    *others, last = widths
    last = min(last, max(room - sum(others), _NARROWEST_REMARK))
    limit = min(max(widths), room)
    while limit > _NARROWEST_COLUMN and sum(min(size, limit) for size in (*others, last)) > room:
        limit -= 1
    return [max(min(size, limit), 1) for size in (*others, last)]


def labelled(label: str, text: str, indent: int = 2) -> str:
    first = f"{' ' * indent}{label}: "
    return "\n".join(_filled(first + inert(text), width(), len(first)))


def number(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, (float, complex)) else str(value)
