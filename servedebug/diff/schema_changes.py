"""What changed in a body's JSON schema: constraints, and the fields inside a parameter.

The parameters themselves are compared as tensors. Each change is its parameter, whether it breaks, and a message.
"""

from collections.abc import Iterator

from servedebug.core.schemas import Schema, names_in, properties_of, resolved
from servedebug.core.text import listing, quote

_DEEPEST = 12
_MOST_PAIRS = 10_000  # references let a small schema unfold without end


def schema_changes(old_body: Schema, new_body: Schema) -> Iterator[tuple[str | None, bool, str]]:
    pairs: list[tuple[Schema, Schema, tuple[str, ...], int]] = [(old_body, new_body, (), 0)]
    for old, new, path, depth in pairs:
        old, new = resolved(old, old_body), resolved(new, new_body)
        for breaking, text in _own_changes(old, new, len(path)):
            yield (path[0] if path else None), breaking, f"{quote('.'.join(path))} {text}"
        if depth >= _DEEPEST or len(pairs) > _MOST_PAIRS:
            continue
        if "items" in old and "items" in new:
            pairs.append((old["items"], new["items"], path, depth + 1))
        kept = properties_of(new)
        pairs += [
            (field, kept[key], (*path, key), depth + 1) for key, field in properties_of(old).items() if key in kept
        ]


def _own_changes(old: Schema, new: Schema, level: int) -> Iterator[tuple[bool, str]]:
    """Level 0 is the body, 1 a parameter, and deeper ones its fields."""
    if level > 1 and old.get("type") != new.get("type"):
        yield True, f"went from {old.get('type')} to {new.get('type')}"
    if level > 0:
        for key in sorted(set(names_in(new, "required")) - set(names_in(old, "required"))):
            yield True, f"now requires {quote(key)}"
    if isinstance(new.get("enum"), list) and old.get("enum") != new["enum"]:
        keeps_all = isinstance(old.get("enum"), list) and all(value in new["enum"] for value in old["enum"])
        yield not keeps_all, f"now allows {new['enum']}"
    for key in ("format", "content_type"):
        if new.get(key) is not None and old.get(key) != new[key]:
            yield True, f"now has the {key} {new[key]}"
    before, after = names_in(old, "columns"), names_in(new, "columns")
    if after and before != after:
        is_only_fewer = [name for name in before if name in after] == after
        yield not is_only_fewer, f"now has the columns {listing(after)}"
    yield from _bound_changes(old, new)


def _bound_changes(old: Schema, new: Schema) -> Iterator[tuple[bool, str]]:
    """Such as minimum, exclusiveMaximum and maxLength."""
    for key, bound in new.items():
        kind = key.lower().removeprefix("exclusive")[:3]
        if kind not in ("min", "max") or not isinstance(bound, int | float) or old.get(key) == bound:
            continue
        was = old.get(key)
        is_tighter = not isinstance(was, int | float) or (bound > was) == (kind == "min")
        yield is_tighter, f"now has {key} {bound}"
