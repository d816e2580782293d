"""A unified diff in time that grows with the text. difflib's grows with its square on the alike lines of a tensor."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Any

from servedebug.render.safety import paint

Opcode = tuple[str, int, int, int, int]  # as difflib's: a tag, a span of the old lines and a span of the new

_ANCHOR = 3  # lines in a row that show where the two texts meet again
_LOOK_AHEADS = (8, 256)


class _Matcher(SequenceMatcher):  # type: ignore[type-arg]
    """Only to group our opcodes into hunks."""

    def __init__(self, opcodes: list[Opcode]) -> None:
        self._opcodes = opcodes

    def get_opcodes(self) -> Any:
        return self._opcodes


def diff_text(old: list[str], new: list[str], label: str) -> str:
    """Empty if nothing changed."""
    lines = []
    for hunk in _Matcher(list(_opcodes(old, new))).get_grouped_opcodes():
        old_span, new_span = _span(hunk[0][1], hunk[-1][2]), _span(hunk[0][3], hunk[-1][4])
        lines.append(paint("note", f"@@ -{old_span} +{new_span} @@"))
        for tag, old_start, old_end, new_start, new_end in hunk:
            if tag == "equal":
                lines.append(_marked(" ", old[old_start:old_end]))
                continue
            if old_end > old_start:
                lines.append(paint("error", _marked("-", old[old_start:old_end])))
            if new_end > new_start:
                lines.append(paint("good", _marked("+", new[new_start:new_end])))
    if not lines:
        return ""
    return "\n".join([paint("error", f"--- {label}"), paint("good", f"+++ {label} (fixed)"), *lines])


def _marked(mark: str, lines: list[str]) -> str:
    return mark + f"\n{mark}".join(lines)


def _span(start: int, end: int) -> str:
    if end - start == 1:
        return str(end)
    first = start + 1 if end > start else start
    return f"{first},{end - start}"


def _opcodes(old: list[str], new: list[str]) -> Iterator[Opcode]:
    """Runs of equal lines, and the changes between them."""
    here = there = 0
    while here < len(old) or there < len(new):
        start = here, there
        while here < len(old) and there < len(new) and old[here] == new[there]:
            here, there = here + 1, there + 1
        if here > start[0]:
            yield "equal", start[0], here, start[1], there
            continue
        here, there = _end_of_change(old, new, here, there)
        yield "replace", start[0], here, start[1], there


def _end_of_change(old: list[str], new: list[str], here: int, there: int) -> tuple[int, int]:
    if len(old) - here == len(new) - there:  # no line is added or removed from here on, so they pair up
        while here < len(old) and old[here] != new[there]:
            here, there = here + 1, there + 1
        return here, there
    for reach in _LOOK_AHEADS:
        anchors: dict[tuple[str, ...], int] = {}
        for index in range(there, min(there + reach, len(new) + 1)):
            anchors.setdefault(tuple(new[index : index + _ANCHOR]), index)
        for index in range(here, min(here + reach, len(old) + 1)):
            if (match := anchors.get(tuple(old[index : index + _ANCHOR]))) is not None:
                return index, match
    return min(here + reach, len(old)), min(there + reach, len(new))
