"""A Model as the JSON document that users commit. Fields may be added, and never changed."""

from typing import Any, TypeVar

from servedebug.core.errors import unreadable
from servedebug.core.model import Feature, Listing, Model, Signature, Step, TensorSpec
from servedebug.core.shapes import Shape

SCHEMA = 1
_ALWAYS = {"name", "dtype", "shape", "optional", "version", "state", "reason"}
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
}
_TENSOR_FIELDS = {"optional": bool, "graph_name": str, "layout": str, "has_default": bool}
_SIGNATURE_FIELDS = {"method": str, "route": str, "batchable": bool, "body_schema": dict, "descriptor": dict}
T = TypeVar("T")


def _plain(value: Any) -> Any:
    if hasattr(value, "_asdict"):
        return {key: _plain(item) for key, item in value._asdict().items() if item is not None or key in _ALWAYS}
    return [_plain(item) for item in value] if isinstance(value, tuple) else value


def to_snapshot(model: Model) -> dict[str, Any]:
    document = {"schema": SCHEMA, "server": model.server, "model": model.name}
    names = (*_MODEL_FIELDS, "versions", "steps", "problems", "signatures")
    return document | {name: _plain(getattr(model, name)) for name in names}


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
    return TensorSpec(
        typed(item["name"], str),
        optional(item.get("dtype"), str),
        read_shape(item.get("shape")),
        reshape=read_shape(item.get("reshape")),
        likely_shape=read_shape(item.get("likely_shape")),
        features=features or None,
        **_fields(item, _TENSOR_FIELDS),
    )


def _signature(item: dict[str, Any]) -> Signature:
    inputs, outputs = (tuple(map(_tensor, item.get(side, ()))) for side in ("inputs", "outputs"))
    known = bool(item.get("inputs_known", True))
    return Signature(typed(item["name"], str), inputs, outputs, known, **_fields(item, _SIGNATURE_FIELDS))


def from_snapshot(document: dict[str, Any]) -> Model:
    if typed(document["schema"], int) != SCHEMA:
        raise unreadable(f"the snapshot has format {document['schema']}, and this release reads {SCHEMA}. Upgrade.")
    return Model(
        typed(document["server"], str),
        optional(document.get("model"), str),
        tuple(map(_signature, document["signatures"])),
        versions=tuple(
            Listing(*(optional(entry.get(key), str) for key in Listing._fields))  # type: ignore[arg-type]
            for entry in document.get("versions", ())
        ),
        steps=tuple(
            Step(typed(step["model"], str), step.get("version"), dict(step["inputs"]), dict(step["outputs"]))
            for step in document.get("steps", ())
        ),
        problems=tuple(map(str, document.get("problems", ()))),
        **_fields(document, _MODEL_FIELDS),
    )
