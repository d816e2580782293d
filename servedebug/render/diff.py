"""The differences between two models or repositories, for people and for GitHub."""

from servedebug.core.advice import command
from servedebug.core.model import Model, ModelList
from servedebug.core.text import plural, quote
from servedebug.diff.result import Diff, Difference
from servedebug.render.models import list_name, name_text
from servedebug.render.safety import inert, paint


def _side_text(side: Model | ModelList) -> str:
    return name_text(side) if isinstance(side, Model) else list_name(side)


def _has_several_signatures(diff: Diff, name: str | None) -> bool:
    for side in (diff.old, diff.new):
        models = [side] if isinstance(side, Model) else [model for model in side.described if model.name == name]
        if any(len(model.signatures) > 1 for model in models):
            return True
    return False


def _change_text(diff: Diff, change: Difference) -> str:
    """The message, after the model and the signature where it doesn't say them itself."""
    places = []
    if change.model and (change.signature or quote(change.model) not in change.message):
        places.append(change.model)
    if change.signature and change.tensor and _has_several_signatures(diff, change.model):
        places.append(change.signature)
    return ": ".join([*places, change.message])


def _verdict(diff: Diff) -> str:
    if count := sum(change.breaking for change in diff.changes):
        return f"{plural(count, 'breaking change')}: update the clients first."
    if diff.changes:
        return "No breaking change."
    return f"No change. This compares signatures; {command('compare')} compares answers."


def diff_text(diff: Diff) -> str:
    lines = []
    for change in diff.changes:
        kind = paint("error", "breaking  ") if change.breaking else paint("good", "compatible")
        lines.append(f"  {kind}  {inert(_change_text(diff, change))}")
    heading = f"old: {_side_text(diff.old)}\nnew: {_side_text(diff.new)}"
    return "\n\n".join(filter(None, [heading, "\n".join(lines), _verdict(diff)]))


def github_lines(diff: Diff) -> list[str]:
    from servedebug.render.report import annotation  # brings NumPy

    lines = []
    for change in diff.changes:
        level, title = ("error", "breaking") if change.breaking else ("notice", "compatible")
        lines.append(annotation(level, _change_text(diff, change), title=title))
    return lines
