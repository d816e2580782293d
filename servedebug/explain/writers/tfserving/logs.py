"""Find each failed model, and its reason, in TF Serving's log."""

import re

from servedebug.explain.patterns import Failure

_NAME = r"[^\s}\"]{1,200}"
_OPENING = re.compile(
    rf"(?:Loading servable: |Servable )\{{name: ({_NAME}) version: \d+\}} (?:failed|cannot be loaded):|"
    rf"\{{name: ({_NAME}) version: \d+\}} due to error:|"
    rf"(?=No versions of servable ({_NAME}) found)|"
    rf"(?=Could not find base path \S+ for servable ({_NAME}))"
)
_NEXT_ENTRY = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d|[IWEF]\d{4} \d\d:\d\d|\}, [{}]")
_LOADED = re.compile(rf"Successfully loaded servable version \{{name: ({_NAME})")
_LONGEST_REASON = 4000


def load_failures(text: str) -> list[Failure]:
    """The server tries again and again, so only the first reason of each model is kept."""
    loaded_at = {match[1]: match.start() for match in _LOADED.finditer(text)}
    failures: dict[str, Failure] = {}
    for opening in _OPENING.finditer(text):
        model = opening[opening.lastindex or 0]
        if model in failures or loaded_at.get(model, -1) > opening.start():
            continue
        rest = text[opening.end() : opening.end() + _LONGEST_REASON]
        failures[model] = Failure(model, [_NEXT_ENTRY.split(rest, maxsplit=1)[0].strip()])
    return list(failures.values())
