"""Which models a text says have loaded, and which have failed to, with their reasons."""

import re
from typing import NamedTuple

from servedebug.explain.texts import one_line

_NAME = r"[^'\s|\"}]{1,200}"
# Each opens the reason of one model. Those that look ahead are a part of the reason themselves.
_TRITON = (
    rf"failed to load '({_NAME})'(?: version \d+:|,)",
    rf"(?:failed to (?:load|poll) model|load failed for model|Poll failed for model directory) '({_NAME})':",
    rf"Model '({_NAME})' (?:loading )?failed with error:",
    rf"\| ({_NAME}) \| \S+ \| UNAVAILABLE:",
    rf"\Wname\W: ?\W({_NAME})\W,(?: ?\Wversion\W: ?\W\d+\W,)? ?\Wstate\W: ?\WUNAVAILABLE\W, ?"
    r"\Wreason\W: ?\W(?!unloaded)",
    r"(?<![\w.])UNAVAILABLE: (?=(?:Internal|Invalid argument|Not found|Unavailable|Unsupported): )()",
    rf"(?=in ensemble ({_NAME}), )",
    rf"(?=ensemble '?({_NAME})'? (?:depends on '|contains models that|allows maximum batch))",
    rf"(?=circular dependency between ensembles: ({_NAME}))",
    rf"(?=version \d+ is specified for model '({_NAME})')",
    r"(?=Python model file not found in '[^']{0,300}?/([^/']+)/\d+/[^/']+')",
)
_TFSERVING = (
    rf"(?:Loading servable: |Servable )\{{name: ({_NAME}) version: \d+\}} (?:failed|cannot be loaded):",
    rf"\{{name: ({_NAME}) version: \d+\}} (?:due to error|load failure):",
    rf"(?=No versions of servable ({_NAME}) found)",
    rf"(?=Could not find base path \S+ for servable ({_NAME}))",
)
_OPENINGS = {"triton": re.compile("|".join(_TRITON)), "tfserving": re.compile("|".join(_TFSERVING))}
# KServe and MLServer name the model, and then print the exception.
_OF_PYTHON_SERVER = re.compile(rf"fail to load model ({_NAME}) from dir|Couldn't load model '({_NAME})'")
_LOADED = re.compile(
    rf"successfully loaded '({_NAME})'|Successfully loaded servable version \{{name: ({_NAME})|"
    rf"Loaded model '({_NAME})' succ"
)
_NEXT_ENTRY = re.compile(
    r"[IWEF]\d{4} \d\d:\d\d|\d{4}-\d\d-\d\d[T ]\d\d:\d\d|\[libprotobuf |\+-{3}| \|(?: |$)|error: creating server|"
    r"\"\}|\}, [{}]"
)
_STATUS = re.compile(
    r"^(?:[\s\"]|version \d+ is at UNAVAILABLE state:|Invalid argument:|Internal:|Not found:|Unavailable:|"
    r"Unsupported:|Unknown:)+"
)
_CELL_BREAK = re.compile(r"(?: \|){4,} ")  # where a cell of the status table runs over several lines
_LONGEST_REASON = 4000

# In lower case, words of which each line that is read here has one, unless it has "fail" or "error".
KEYWORDS = ("unavailable", "successfully loaded", "loaded model '", "couldn't load model")


class LoadOutcome(NamedTuple):
    model: str | None
    reason: str | None  # None if it loaded
    server: str | None = None


def outcomes_in(text: str, kind: str | None) -> list[LoadOutcome]:
    """In the order of the text, which may be wrapped or indented on its way into a report."""
    line = _CELL_BREAK.sub("", one_line(text))
    if opening := _OF_PYTHON_SERVER.search(line):
        has_reason = re.search(r"exception msg|Error\b|Exception\b", line)
        return [LoadOutcome(_name(opening), text if has_reason else "")]
    # One version of a model may load while another fails, so only the line about the whole model counts.
    loaded = [found for found in _LOADED.finditer(line) if not line.startswith(" version", found.end()) or found[2]]
    by_place = {found.start(): LoadOutcome(_name(found), None) for found in loaded}
    for server, regex in _OPENINGS.items():
        openings = list(regex.finditer(line)) if kind in (None, "kserve", server) else []
        ends = [opening.start() for opening in openings[1:]] + [len(line)]
        for opening, end in zip(openings, ends):
            rest = line[opening.end() : min(end, opening.end() + _LONGEST_REASON)]
            reason = _STATUS.sub("", _NEXT_ENTRY.split(rest, maxsplit=1)[0]).strip(' ";')
            # A bare status may be followed at once by words that name the model.
            if reason != "unloaded" and (reason or _name(opening) or end == len(line)):
                by_place[opening.start()] = LoadOutcome(_name(opening), reason, server)
    return [by_place[place] for place in sorted(by_place)]


def _name(found: re.Match[str]) -> str | None:
    return found[found.lastindex or 0] or None
