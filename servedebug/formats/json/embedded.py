"""JSON objects that stand among other text, as in a log, a comment or a client's printed words."""

import re
from collections.abc import Iterator
from os.path import commonprefix

_OPENING = re.compile(r"""\{(?=[ \t]*(?:["']|\r?\n))""")
_TOKEN = re.compile(r"""[{}]|"[^"\\\n]*(?:\\.[^"\\\n]*)*"?|'[^'\\\n]*(?:\\.[^'\\\n]*)*'?""")


def objects_in(text: str) -> Iterator[str]:
    """The text of each outermost object, without the prefix that a log puts before each of its lines."""
    position = 0
    while opening := _OPENING.search(text, position):
        end = _end_of_object(text, opening.start())
        if end is None:
            return  # whatever follows is a part of something that was cut short
        found = text[opening.start() : end]
        if "\n" in found:
            found = without_prefixes(text, opening.start(), end)
        yield found
        position = end


def _end_of_object(text: str, start: int) -> int | None:
    depth = 0
    for token in _TOKEN.finditer(text, start):
        depth += {"{": 1, "}": -1}.get(token[0], 0)
        if depth == 0:
            return token.end()
    return None


def without_prefixes(whole: str, start: int, end: int) -> str:
    """A part of a text. Its lines lose the start that they share with the first, apart from the digits of a time."""
    text, first_prefix = whole[start:end], whole[whole.rfind("\n", 0, start) + 1 : start]
    first, *rest = text.split("\n")
    starts = [re.sub("[0-9]", "0", line[: len(first_prefix)]) for line in (first_prefix, *rest)]
    shared = commonprefix(starts).rstrip()  # noqa: RUF071 (they are no paths)
    # A prefix ends before the data does, so digits, signs and brackets at its end may be the data's own.
    if re.search(r"""[-0.\["']\Z""", shared) and not all(line[len(shared) :][:1].isspace() for line in rest):
        return text
    return "\n".join([first, *(line[len(shared) :] for line in rest)])
