"""Which model a text is about: each that failed to load, with its reason, or the one that refused a request."""

import re

from servedebug.explain.patterns import Failure, Origin

_NAME = r"[^'\s|\"]{1,200}"
# Each opens the reason of one model. Those that look ahead are a part of the reason themselves.
_OPENINGS = (
    rf"failed to load '({_NAME})'(?: version \d+:|,)",
    rf"(?:failed to (?:load|poll) model|load failed for model|Poll failed for model directory) '({_NAME})':",
    rf"Model '({_NAME})' (?:loading )?failed with error:",
    rf"\| ({_NAME}) \| \S+ \| UNAVAILABLE:",
    rf"\Wname\W: ?\W({_NAME})\W,(?: ?\Wversion\W: ?\W\d+\W,)? ?\Wstate\W: ?\WUNAVAILABLE\W, ?"
    r"\Wreason\W: ?\W(?!unloaded)",
    rf"(?=in ensemble ({_NAME}), )",
    rf"(?=ensemble '?({_NAME})'? (?:depends on '|contains models that|allows maximum batch))",
    rf"(?=circular dependency between ensembles: ({_NAME}))",
    rf"(?=version \d+ is specified for model '({_NAME})')",
    r"(?=Python model file not found in '[^']{0,300}?/([^/']+)/\d+/[^/']+')",
    r"(?=Error parsing text-format inference\.ModelConfig)()",
)
_OPENING = re.compile("|".join(_OPENINGS))
_NEXT_ENTRY = re.compile(
    r"[IWEF]\d{4} \d\d:\d\d|\d{4}-\d\d-\d\d[T ]\d\d:\d\d|\[libprotobuf |\+-{3}| \|(?: |$)|error: creating server|\"\}"
)
_STATUS = re.compile(
    r"^(?:[\s\"]|version \d+ is at UNAVAILABLE state:|Invalid argument:|Internal:|Not found:|Unavailable:|"
    r"Unsupported:|Unknown:)+"
)
_LOADED = re.compile(rf"successfully loaded '({_NAME})'(?! version)")
_LONGEST_REASON = 4000
_MOST_REASONS = 8


def load_failures(text: str) -> list[Failure]:
    """`text` is on one line, as a log is often wrapped or indented on its way into a report."""
    text = text.replace(" | | | | ", "")  # a cell of the status table that runs over several lines
    loaded_at = {match[1]: match.start() for match in _LOADED.finditer(text)}
    openings = list(_OPENING.finditer(text))
    ends = [opening.start() for opening in openings[1:]] + [len(text)]
    reasons: dict[str | None, list[str]] = {}
    syntax_errors: list[str] = []
    for opening, end in zip(openings, ends):
        model = opening[opening.lastindex or 0]
        reason = _reason(text[opening.end() : min(end, opening.end() + _LONGEST_REASON)])
        if not model:  # protobuf names no model, and Triton's next line does
            syntax_errors.append(reason)
            continue
        found = [reason]
        if "failed to read text proto" in reason:
            found, syntax_errors = [*syntax_errors[:1], reason], []
        if loaded_at.get(model, -1) > opening.start():  # it was mended, and loaded again
            continue
        known = reasons.setdefault(model, [])
        known += [each for each in found if each and each not in known and len(known) < _MOST_REASONS]
    if syntax_errors:
        reasons[None] = syntax_errors[:1]
    return [Failure(model, found) for model, found in reasons.items()]


def _reason(text: str) -> str:
    return _STATUS.sub("", _NEXT_ENTRY.split(text, maxsplit=1)[0]).strip(' ";')


_ENSEMBLE = re.compile(rf"in ensemble '({_NAME})', ")
_CALLED = re.compile(rf"Model ({_NAME}) - Error when running inference")
_INSTANCE = re.compile(rf"for model instance '({_NAME}?)(?:_\d+){{0,2}}(?:_[cg]pu\d*)?'")
_MODEL = re.compile(
    rf"(?:(?:for|but|load|request to) model|model(?= '\S+', tensor)|(?:inputs|<= \d+|'|dimension|autofill) for) "
    rf"'({_NAME})'"
)


def origin_of(text: str) -> Origin:
    if called := _CALLED.search(text):
        return Origin(called[1], f'the inner model "{called[1]}", which another model calls')
    ensemble = _ENSEMBLE.search(text)
    outer = ensemble[1] if ensemble else None
    named = _MODEL.search(text) or _INSTANCE.search(text)
    if named is None:
        return Origin(outer)
    if outer and outer != named[1]:
        return Origin(named[1], f'the step "{named[1]}" of the ensemble "{outer}"')
    return Origin(named[1])
