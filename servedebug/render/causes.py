"""Explained errors, for people."""

from collections.abc import Sequence
from itertools import groupby

from servedebug.core.advice import command
from servedebug.core.cause import Cause
from servedebug.explain.result import Explanation
from servedebug.render.layout import labelled
from servedebug.render.safety import inert, paint

_MOST_UNEXPLAINED = 5


def explanation_text(explanation: Explanation) -> str:
    blocks = []
    if explanation.recognized:
        blocks.append(causes_text(explanation.causes))
    elif explanation.causes:
        blocks += ["This text is not recognised, but the request has faults.", causes_text(explanation.causes)]
    elif not explanation.unexplained:
        blocks.append(causes_text([]))
    blocks += [f"not recognised: {_described(clue)}" for clue in explanation.unexplained[:_MOST_UNEXPLAINED]]
    if hidden := explanation.unexplained[_MOST_UNEXPLAINED:]:
        blocks.append(f"The log has {len(hidden):,} more kinds of error that aren't recognised; the JSON lists them.")
    if explanation.left_out:
        blocks.append(f"{explanation.left_out:,} later errors of yet other kinds are left out.")
    return "\n\n".join(blocks)


def causes_text(causes: Sequence[Cause]) -> str:
    if not causes:
        return inert(f"This text is not recognised. With the request itself, {command('check')} can say what is wrong.")
    failures = [list(own) for _, own in groupby(causes, key=lambda cause: cause.failure)]
    return "\n\n".join(_heading(own[0], len(failures)) + _alternatives(own) for own in failures)


def _heading(first: Cause, failures: int) -> str:
    if first.model and (first.is_of_loading or failures > 1):
        return f"{paint('strong', inert(first.model))}:\n"
    return ""


def _alternatives(causes: Sequence[Cause]) -> str:
    """A later cause with a file was found there, so it holds whatever else does."""
    first, *rest = causes
    is_a_guess = first.column is None and any(cause.file is None for cause in rest)
    blocks = [("most likely " if is_a_guess else "") + _cause_text(first, first.count)]
    blocks += [("also " if cause.file else "or ") + _cause_text(cause) for cause in rest]
    return "\n\n".join(blocks)


def _cause_text(cause: Cause, count: int = 1) -> str:
    style = "good" if cause.code == "success" else "error"
    return f"{paint(style, f'[{cause.code}]')}: {_described(cause, count)}"


def _described(cause: Cause, count: int | None = None) -> str:
    times = cause.count if count is None else count
    lines = [paint("strong", inert(cause.message)) + (f" ({times:,} times)" if times > 1 else "")]
    if cause.line and cause.excerpt and cause.excerpt.strip(" {}[]"):
        lines.append(f"{cause.line:>4} | {inert(cause.excerpt)}")
    return "\n".join([*lines, labelled("help", cause.help)])
