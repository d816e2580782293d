"""Walk a value beside its JSON Schema, as pydantic validates it.

A JSON Schema library would be wrong in both directions: pydantic converts types, drops unknown fields and enforces
formats, and the schema that BentoML publishes hides unions. Nor could one be stopped on a hostile schema.
"""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import chain, repeat
from typing import Any

from servedebug.core.findings import Effect
from servedebug.core.model import Signature
from servedebug.core.repairs import Path
from servedebug.core.schemas import Schema, as_schema, properties_of, resolved
from servedebug.core.text import quote
from servedebug.servers.bentoml import constraints, fields, frames, mismatches, scalars, tensors, uploads
from servedebug.servers.bentoml.constraints import Breach
from servedebug.servers.bentoml.faults import Faults, name_at
from servedebug.servers.bentoml.unions import ALL_SHOWN, OTHER_MEMBERS

_SECONDS = 5
_PLAIN_TYPES: dict[str, set[type]] = {"string": {str}, "integer": {int}, "number": {int, float}, "boolean": {bool}}
# From the best outcome to the worst, for choosing the member of a union that a value is meant as.
_RANKS = (Effect.ALTERED, Effect.UNKNOWN, Effect.RISKY, Effect.BREAKS, Effect.REFUSED)


class _OutOfTime(Exception):
    pass


def validate(faults: Faults, signature: Signature, values: Mapping[Path, tuple[Any, Schema]]) -> None:
    """Check each value, which is at that path of the body, against its schema."""
    walk = _Walk(signature, faults, time.process_time() + _SECONDS)
    for path, (value, schema) in values.items():
        try:
            walk.check(value, schema, path)
        except (_OutOfTime, RecursionError):
            faults.unchecked(f"checking {name_at(path)} against its schema takes too long, so it was stopped", path)


@dataclass
class _Walk:
    signature: Signature
    faults: Faults
    deadline: float

    @property
    def body(self) -> Schema:
        return self.signature.body_schema or {}

    @property
    def unions_shown(self) -> bool:
        """BentoML flattens only the schemas that have named parameters, and only since 1.2."""
        return bool(self.body.get(ALL_SHOWN) or self.signature.descriptor) or "properties" not in self.body

    def check(self, value: Any, schema: Any, path: Path) -> None:
        if time.process_time() > self.deadline:
            raise _OutOfTime
        schema = resolved(schema, self.body)
        if value is None and schema.get("default", 0) is None:
            return
        tag = as_schema(schema.get("discriminator")).get("propertyName")
        if isinstance(tag, str) and isinstance(value, dict) and tag not in value:  # its default doesn't count
            breach = Breach("discriminator", f"has no {quote(tag)}, which says what kind it is", "Add it.")
            self._report(breach, path, self._unless_a_union())
        elif members := _members(schema):
            if isinstance(value, str) and _fails_as_decimal(value, members):
                problem = f"is {constraints.shown(value)}, which suits `float | str` but not a Decimal"
                self.faults.unchecked(f"{name_at(path)} {problem}, and the schema doesn't say which it is", path)
            self.check(value, self._best_member(value, members, path), path)
        elif schema.get("unresolved") or not constraints.UNAPPLIED.isdisjoint(schema):
            self.faults.unchecked(
                f"the schema of {name_at(path)} is incomplete, or has rules that we can't apply", path
            )
        elif check_own := _OWN_TYPES.get(str(schema.get("type"))):
            check_own(self.faults, value, schema, path)
        else:
            self._check_json(value, schema, path)

    def _best_member(self, value: Any, members: list[Schema], path: Path) -> Schema:
        """The member that takes the value, or else the one that it comes closest to."""
        ranked = []
        for index, member in enumerate(members):
            trial = _Walk(self.signature, Faults(), self.deadline)
            trial.check(value, member, path)
            effects = trial.faults.effects()
            if not effects:
                return member
            worst = max((_RANKS.index(effect) for effect in effects), default=0)
            other_type = not scalars.has_type(value, str(resolved(member, self.body).get("type")))
            converts = scalars.converted(value, str(member.get("type"))) is not None
            ranked.append((other_type and not converts, worst, len(effects), index))
        return members[min(ranked)[-1]]

    def _check_json(self, value: Any, schema: Schema, path: Path) -> None:
        wanted = str(schema.get("type"))
        is_unix_time = schema.get("format") in scalars.TAKE_UNIX_TIME and scalars.is_number(value)
        if not (scalars.has_type(value, wanted) or is_unix_time):
            mismatches.report(self.faults, self.signature, value, schema, path, self.unions_shown)
            value = scalars.converted(value, wanted)
            if value is None or not self.unions_shown:
                return
        for breach in constraints.breaches(value, schema):
            self._report(breach, path, self._unless_a_union())
        if stranger := constraints.not_a_choice(value, schema):
            self._report(stranger, path, self._unless_a_union())
        if isinstance(value, dict):
            self._check_object(value, schema, path)
        elif isinstance(value, list):
            self._check_list(value, schema, path)
        elif isinstance(value, str) or is_unix_time:
            self._check_text(value, schema, path)

    def _unless_a_union(self) -> Effect:
        """A hidden member of the same type would lift the rule, as in `Literal["auto"] | str`."""
        return Effect.REFUSED if self.unions_shown else Effect.BREAKS

    def _report(self, breach: Breach, path: Path, effect: Effect) -> None:
        message = f"{name_at(path)} {breach.problem}"
        self.faults.add("schema-violation", effect, message, breach.help, path, cause=breach.keyword)

    def _check_object(self, value: dict[str, Any], schema: Schema, path: Path) -> None:
        fields.check_names(self.faults, value, schema, path, self.unions_shown)
        declared, others = properties_of(schema), as_schema(schema.get("additionalProperties"))
        for key, item in value.items():
            # pydantic 1, which legacy services use, doesn't show that an optional field takes null.
            if item is None and self.signature.descriptor and key not in fields.required_in(schema):
                continue
            if inner := declared.get(key, others):
                self.check(item, inner, (*path, key))

    def _check_list(self, value: list[Any], schema: Schema, path: Path) -> None:
        items = resolved(schema.get("items"), self.body)
        leading = schema.get("prefixItems")
        if not isinstance(leading, list):
            leading = []
            if _holds_plain(value, items) or mismatches.report_flat_row(
                self.faults, self.signature, value, items, path
            ):
                return
        for index, (item, inner) in enumerate(zip(value, chain(leading, repeat(items)))):
            self.check(item, inner, (*path, index))

    def _check_text(self, value: Any, schema: Schema, path: Path) -> None:
        pattern, name = schema.get("pattern"), schema.get("format")
        if isinstance(pattern, str) and isinstance(value, str):
            self._check_pattern(pattern, value, path)
        if not isinstance(name, str):
            return
        fits = scalars.fits_format(value, name)
        if fits is None:
            self.faults.unchecked(f"{name_at(path)} must have the format {quote(name)}, which wasn't checked", path)
        elif not fits:  # pydantic 1 reads dates more freely
            effect = Effect.RISKY if self.signature.descriptor else self._unless_a_union()
            self._report(constraints.misformatted(value, name), path, effect)
        elif name in scalars.TAKE_UNIX_TIME and (breach := constraints.misread_as_unix_time(value)):
            self._report(breach, path, Effect.ALTERED)

    def _check_pattern(self, pattern: str, text: str, path: Path) -> None:
        matches = scalars.matches(pattern, text)
        if matches is None:
            self.faults.unchecked(
                f"the pattern of {name_at(path)} is too large, or of another dialect than pydantic's", path
            )
        elif not matches:  # This isn't certain, as a service may choose Python's engine, whose dialect differs.
            problem = f"is {constraints.shown(text)}, which doesn't match {quote(pattern)}"
            self._report(Breach("pattern", problem, "Send text that the pattern allows."), path, Effect.BREAKS)


_OWN_TYPES: dict[str, Callable[[Faults, Any, Schema, Path], None]] = {
    "dataframe": frames.check,
    "file": uploads.check,
    "tensor": tensors.check_nested,
}


def _members(schema: Schema) -> list[Schema]:
    """The members of a union; none for any other schema."""
    for keyword in (OTHER_MEMBERS, "anyOf", "oneOf"):
        listed = schema.get(keyword)
        if not isinstance(listed, list) or not listed:
            continue
        rest = {key: value for key, value in schema.items() if key != keyword}
        if keyword == OTHER_MEMBERS:
            return [rest, *map(as_schema, listed)]
        return [rest | as_schema(member) for member in listed]
    return []


def _fails_as_decimal(text: str, members: list[Schema]) -> bool:
    """pydantic describes a Decimal as a number or any string, and then takes only a string that is such a number."""
    if len(members) < 2 or (members[0].get("type"), members[1].get("type")) != ("number", "string"):
        return False
    if not members[1].keys().isdisjoint(("enum", "const", "format", "pattern")):
        return False
    number = scalars.converted(text, "number")
    return number is None or not math.isfinite(number) or any(constraints.breaches(number, members[0]))


def _holds_plain(value: list[Any], items: Schema) -> bool:
    """Whether a list needs no look at each item, which for a million numbers takes seconds."""
    if not items:
        return True
    return items.keys() == {"type"} and set(map(type, value)) <= _PLAIN_TYPES.get(str(items["type"]), set())
