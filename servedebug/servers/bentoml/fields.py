"""The keys of an object, against the fields of its pydantic model."""

from typing import Any

from servedebug.core.findings import Effect
from servedebug.core.repairs import Move, Path
from servedebug.core.schemas import Schema, names_in, properties_of
from servedebug.core.text import bare, listing, quote
from servedebug.diagnosis.spelling import means_something_else, meant_names
from servedebug.formats.json.document import Repeated
from servedebug.servers.bentoml.faults import Faults, Mend, name_at

_MOST_KEYS = 50  # that are reported on, in one object
_MOST_FIELDS = 200  # that an unknown key is compared with


def required_in(schema: Schema) -> list[str]:
    return names_in(schema, "required")


def unknown_keys(value: dict[str, Any], schema: Schema) -> list[str]:
    declared = properties_of(schema)
    return [key for key in value if key not in declared][:_MOST_KEYS]


def effect_of_absence(missing: list[str], unknown: list[str], schema: Schema) -> Effect:
    """A model with populate_by_name also takes each field under a name that the schema doesn't show."""
    if not unknown:
        return Effect.REFUSED
    if all(any(_could_be_alias(key, name) for key in unknown) for name in missing):
        return Effect.RISKY
    if schema.get("title") == "Input":  # BentoML made this model from the method's parameters, without that setting
        return Effect.REFUSED
    return Effect.BREAKS if _stands_in(unknown, missing) or len(missing) > len(unknown) else Effect.RISKY


def _stands_in(unknown: list[str], missing: list[str]) -> bool:
    """Whether a key was sent in a missing field's place: as a slip for it, or as its opposite."""
    is_opposite = any(means_something_else(key, name) for key in unknown for name in missing)
    return is_opposite or bool(meant_names(unknown, missing))


def _could_be_alias(key: str, name: str) -> bool:
    """user_id for userId, or from_ for from."""
    return bare(key) == bare(name) and key.lower() != name.lower()


def check_names(faults: Faults, value: dict[str, Any], schema: Schema, path: Path, unions_shown: bool) -> None:
    if isinstance(value, Repeated):
        for key in value.repeated_keys()[:_MOST_KEYS]:
            message = f"{quote(key)} occurs twice, and BentoML reads only the last"
            faults.add("duplicate-key", Effect.ALTERED, message, "Remove one.", (*path, key), at_key=True)
    unknown = unknown_keys(value, schema)
    missing = [name for name in required_in(schema) if name not in value][:_MOST_KEYS]
    effect = effect_of_absence(missing, unknown, schema)
    absent = [name for name in list(properties_of(schema))[:_MOST_FIELDS] if name not in value]
    meant = meant_names(unknown, dict.fromkeys(missing + absent))
    slips = {name: key for key, name in meant.items() if name in missing}
    if path and unknown and not unions_shown and not _stands_in(unknown, missing):
        effect = Effect.RISKY  # it may be another model of a union, as in `Cat | Dog`
    for name in missing:
        _report_missing(faults, name, slips.get(name), effect, path)
    if "properties" in schema and not schema.get("additionalProperties"):
        for key in unknown:
            if key not in slips.values():
                _report_unknown(faults, key, meant.get(key), schema, path, unions_shown)


def _rename(key: str, name: str, path: Path) -> Mend:
    move = Move((*path, key), (*path, name))
    return Mend(f"renamed {quote(key)} to {quote(name)}", move, safe=bare(key) == bare(name))


def _report_missing(faults: Faults, name: str, slip: str | None, effect: Effect, path: Path) -> None:
    help = f"Rename {quote(slip)}." if slip else "Add it."
    if effect is Effect.RISKY:
        help += " If the model also takes it under another name, or is one of a union, ignore this."
    mend = _rename(slip, name, path) if slip else None
    faults.add("missing-input", effect, f"{name_at(path)} has no {quote(name)}", help, path, expected=name, mend=mend)


def _report_unknown(
    faults: Faults, key: str, meant: str | None, schema: Schema, path: Path, unions_shown: bool
) -> None:
    declared = list(properties_of(schema))
    help = f"Did you mean {quote(meant)}?" if meant else f"Remove it. The fields are {listing(declared, 30)}."
    mend = _rename(key, meant, path) if meant else None
    message = f"{name_at(path)} has no field {quote(key)}"
    effect = Effect.ALTERED
    if schema.get("additionalProperties") is not False:
        message += ", so BentoML drops it"
    elif meant and _could_be_alias(key, meant):
        effect = Effect.RISKY
    else:
        effect = Effect.REFUSED if unions_shown or not path else Effect.BREAKS
    code = "ignored-key" if effect is Effect.ALTERED else "unknown-input"
    faults.add(code, effect, message, help, (*path, key), at_key=True, expected=meant, actual=key, mend=mend)
