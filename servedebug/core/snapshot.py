"""Read the JSON document that `Model.to_dict` writes and users commit. Fields may be added, and never changed."""

from typing import Any, TypeVar

from servedebug.core.errors import unreadable
from servedebug.core.facts import read_facts
from servedebug.core.model import SNAPSHOT_SCHEMA, EnsembleStep, Feature, Listing, Model, Reader, Signature, TensorSpec
from servedebug.core.shapes import Shape

_MODEL_FIELDS = {
    "server_version": str,
    "version": str,
    "source": str,
    "platform": str,
    "max_batch_size": int,
    "preferred_batch_size": int,
    "sequence": bool,
    "sequence_id_dtype": str,
    "decoupled": bool,
    "iterative_sequence": bool,
    "load_failure": str,
    "provisional": str,
}
_TENSOR_FIELDS = {
    "optional": bool,
    "graph_name": str,
    "layout": str,
    "has_default": bool,
    "needed_by": str,
    "parameters": dict,
}
_SIGNATURE_FIELDS = {
    "method": str,
    "route": str,
    "batchable": bool,
    "body_schema": dict,
    "descriptor": dict,
    "fault": str,
    "always_fails": bool,
    "parameters": dict,
}
T = TypeVar("T")


def is_snapshot(document: Any) -> bool:
    return isinstance(document, dict) and "schema" in document and "signatures" in document


def typed(value: Any, kind: type[T]) -> T:
    """Guard for documents from outside: callers turn the TypeError into a message."""
    if not isinstance(value, kind):
        raise TypeError(f"expected {kind.__name__}, found {type(value).__name__}")
    return value


def optional(value: Any, kind: type[T]) -> T | None:
    return None if value is None else typed(value, kind)


def _fields(item: dict[str, Any], kinds: dict[str, type]) -> dict[str, Any]:
    return {name: optional(item.get(name), kind) for name, kind in kinds.items()}


def read_shape(value: Any) -> Shape | None:
    return None if value is None else tuple(max(int(size), -1) for size in typed(value, list))


def _tensor(item: dict[str, Any]) -> TensorSpec:
    features = item.get("features") and tuple(
        Feature(typed(f["name"], str), typed(f["dtype"], str), read_shape(f.get("shape")), bool(f["required"]))
        for f in item["features"]
    )
    readers = tuple(
        Reader(typed(each["step"], str), read_shape(each["shape"]) or (), optional(each.get("max_rows"), int))
        for each in item.get("readers") or ()
    )
    return TensorSpec(
        typed(item["name"], str),
        optional(item.get("dtype"), str),
        read_shape(item.get("shape")),
        reshape=read_shape(item.get("reshape")),
        likely_shape=read_shape(item.get("likely_shape")),
        features=features or None,
        readers=readers or None,
        facts=read_facts(item.get("facts")),
        size_names=tuple(optional(name, str) for name in item.get("size_names") or ()) or None,
        **_fields(item, _TENSOR_FIELDS),
    )


def _signature(item: dict[str, Any]) -> Signature:
    inputs, outputs = (tuple(map(_tensor, item.get(side, ()))) for side in ("inputs", "outputs"))
    known = bool(item.get("inputs_known", True))
    return Signature(typed(item["name"], str), inputs, outputs, known, **_fields(item, _SIGNATURE_FIELDS))


def from_snapshot(document: dict[str, Any]) -> Model:
    if typed(document["schema"], int) != SNAPSHOT_SCHEMA:
        raise unreadable(
            f"the snapshot has format {document['schema']}, and this release reads {SNAPSHOT_SCHEMA}. Upgrade."
        )
    return Model(
        typed(document["server"], str),
        optional(document.get("model"), str),
        tuple(map(_signature, document["signatures"])),
        versions=tuple(
            Listing(*(optional(entry.get(key), str) for key in Listing._fields))  # type: ignore[arg-type]
            for entry in document.get("versions", ())
        ),
        steps=tuple(
            EnsembleStep(typed(step["model"], str), step.get("version"), dict(step["inputs"]), dict(step["outputs"]))
            for step in document.get("steps", ())
        ),
        problems=tuple(map(str, document.get("problems", ()))),
        **_fields(document, _MODEL_FIELDS),
    )
