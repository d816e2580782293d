"""How the facts about an input differ between two versions of a model."""

from typing import NamedTuple

from servedebug.core.facts import Facts, scaling_text
from servedebug.core.shapes import fits
from servedebug.core.text import quote, shape_text


class FactChange(NamedTuple):
    kind: str  # id-range, length-limit, needed-shape, image-formats or scaling
    breaking: bool
    text: str  # a clause that follows the input's name
    old: str
    new: str


def fact_changes(old: Facts | None, new: Facts | None) -> list[FactChange]:
    """A fact that one side lacks may only be unseen, and is no change."""
    if old is None or new is None:
        return []
    changes = _limit_changes(old, new) + _image_changes(old, new)
    for name, facts in old.features or ():
        inner = fact_changes(facts, new.of_feature(name))
        changes += [change._replace(text=f"has a feature {quote(name)} that {change.text}") for change in inner]
    return changes


def _limit_changes(old: Facts, new: Facts) -> list[FactChange]:
    changes = []
    if old.id_range and new.id_range and old.id_range != new.id_range:
        smaller = new.id_range[0] > old.id_range[0] or new.id_range[1] < old.id_range[1]
        before, after = (f"{first} to {last}" for first, last in (old.id_range, new.id_range))
        changes.append(FactChange("id-range", smaller, f"took ids from {before}, and now from {after}", before, after))
    for axis, (was, now) in enumerate(zip(old.max_shape or (), new.max_shape or ())):
        if was != now and -1 not in (was, now):
            text = f"could be {was} long on axis {axis}, and now {now}"
            changes.append(FactChange("length-limit", now < was, text, str(was), str(now)))
    if old.needed_shape and new.needed_shape and old.needed_shape != new.needed_shape:
        before, after = shape_text(old.needed_shape), shape_text(new.needed_shape)
        text = f"really needed {before}, and now {after}"
        changes.append(FactChange("needed-shape", not fits(old.needed_shape, new.needed_shape), text, before, after))
    return changes


def _image_changes(old: Facts, new: Facts) -> list[FactChange]:
    changes = []
    if old.image_formats and new.image_formats and old.image_formats != new.image_formats:
        before, after = ", ".join(old.image_formats), ", ".join(new.image_formats)
        fewer = not set(old.image_formats) <= set(new.image_formats)
        changes.append(FactChange("image-formats", fewer, f"took {before}, and now {after}", before, after))
    if old.scaling and new.scaling and scaling_text(old.scaling) != scaling_text(new.scaling):
        before, after = scaling_text(old.scaling), scaling_text(new.scaling)
        changes.append(FactChange("scaling", False, f"was scaled as {before}, and now as {after}", before, after))
    return changes
