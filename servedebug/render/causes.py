"""Explained errors, for people."""

from collections.abc import Sequence
from itertools import groupby

from servedebug.core.advice import command
from servedebug.core.cause import Cause
from servedebug.explain.result import Explanation
from servedebug.render.layout import labelled
from servedebug.render.safety import inert, paint


def explanation_text(explanation: Explanation) -> str:
    if explanation.causes and not explanation.recognized:
        return f"This text is not recognised, but the request has faults.\n\n{causes_text(explanation.causes)}"
    return causes_text(explanation.causes)


def causes_text(causes: Sequence[Cause]) -> str:
    if not causes:
        return f"This text is not recognised. With the request itself, {command('check')} can say what is wrong."
    if not all(cause.model and cause.is_of_loading for cause in causes):
        return _alternatives(causes)
    by_model = groupby(causes, key=lambda cause: cause.model)
    return "\n\n".join(f"{paint('strong', inert(model))}:\n{_alternatives(list(own))}" for model, own in by_model)


def _alternatives(causes: Sequence[Cause]) -> str:
    guesses = sum(cause.file is None for cause in causes)
    return "\n\n".join(_lead(place, cause, guesses) + _cause_text(cause) for place, cause in enumerate(causes))


def _lead(place: int, cause: Cause, guesses: int) -> str:
    """A cause with a file was found there, so it holds whatever else does."""
    if place == 0:
        return "most likely " if guesses > 1 else ""
    return "also " if cause.file else "or "


def _cause_text(cause: Cause) -> str:
    style = "good" if cause.code == "success" else "error"
    lines = [f"{paint(style, f'[{cause.code}]')}: {paint('strong', inert(cause.message))}"]
    if cause.line and cause.excerpt and cause.excerpt.strip(" {}[]"):
        lines.append(f"{cause.line:>4} | {inert(cause.excerpt)}")
    return "\n".join([*lines, labelled("help", cause.help)])
