"""Read the JSON Schema of a signature whose inputs are any JSON, and not tensors.

A schema comes from a server, so any part of it may have the wrong type. These functions then find nothing there.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from servedebug.core.model import Signature, TensorSpec
from servedebug.core.shapes import Shape
from servedebug.core.text import shorten

Schema = dict[str, Any]
DTYPES = {"string": "bytes", "integer": "int64", "number": "float64", "boolean": "bool"}
_MOST_FIELDS = 500
_DEEPEST = 20


class SchemaField(NamedTuple):
    """A field of a nested object, or a column of a data frame. Those of the input itself have depth 1."""

    name: str
    depth: int
    dtype: str | None
    shape: Shape | None
    remark: str


def as_schema(value: Any) -> Schema:
    return value if isinstance(value, dict) else {}


def properties_of(schema: Schema) -> dict[str, Schema]:
    return {name: as_schema(value) for name, value in as_schema(schema.get("properties")).items()}


def names_in(schema: Schema, keyword: str) -> list[str]:
    """The strings listed under `required` or `columns`."""
    listed = schema.get(keyword)
    if not isinstance(listed, list):
        return []
    return [name for name in listed if isinstance(name, str)]


def resolved(schema: Any, body: Schema) -> Schema:
    """A schema with its reference followed. A reference to another document, or a loop, says nothing."""
    found = as_schema(schema)
    for _ in range(_DEEPEST):
        merged = found.get("allOf")
        if isinstance(merged, list) and len(merged) == 1:
            keyword, target = "allOf", merged[0]
        elif "$ref" in found:
            keyword, target = "$ref", _pointed_at(str(found["$ref"]), body)
        else:
            return found
        found = as_schema(target) | {key: value for key, value in found.items() if key != keyword}
    return {"unresolved": True}


def _pointed_at(reference: str, body: Schema) -> Schema:
    found: Any = body
    for key in reference.removeprefix("#/").split("/"):
        found = as_schema(found).get(key)
    return as_schema(found) if isinstance(found, dict) else {"unresolved": True}


def takes_whole_body(signature: Signature) -> bool:
    """Whether the body is the one input's value, with no key around it."""
    schema = signature.body_schema or {}
    return bool(schema.get("root_input")) or "properties" not in schema


def schema_of(signature: Signature, name: str) -> Schema:
    """The schema of one input."""
    body = signature.body_schema or {}
    if takes_whole_body(signature):
        return resolved(body, body)
    return resolved(as_schema(body["properties"]).get(name), body)


def innermost(schema: Schema, body: Schema) -> tuple[Schema, int]:
    """What a list, or a list of lists, holds, and how many lists deep."""
    rank = 0
    while schema.get("type") == "array" and rank < _DEEPEST:
        schema, rank = resolved(schema.get("items"), body), rank + 1
    return schema, rank


def dtype_of(schema: Schema) -> str:
    kind = str(schema.get("type", "any"))
    return DTYPES.get(kind, kind)


def columns_of(signature: Signature, name: str) -> dict[str, str | None] | None:
    """For an input that takes a table as records: the columns that it declares, and their types where known.

    That is a data frame, or a list of objects with named fields. For any other input, None.
    """
    if signature.body_schema is None:
        return None
    schema = schema_of(signature, name)
    if schema.get("type") == "dataframe":
        return dict.fromkeys(names_in(schema, "columns"))
    item, rank = innermost(schema, signature.body_schema)
    if rank != 1 or item.get("type") != "object":
        return None
    fields = {key: resolved(value, signature.body_schema) for key, value in properties_of(item).items()}
    return {key: DTYPES.get(str(value.get("type"))) for key, value in fields.items()}


def table_input(signature: Signature) -> TensorSpec | None:
    """The input that a table without a name is for: the only one, or the only required one, that takes records."""
    takers = [spec for spec in signature.inputs if columns_of(signature, spec.name) is not None]
    if len(takers) > 1:
        takers = [spec for spec in takers if not spec.optional]
    return takers[0] if len(takers) == 1 else None


def remark_on(schema: Schema, body: Schema) -> str:
    """What a value must be beyond its type, in a few words; empty if nothing."""
    schema = innermost(schema, body)[0]
    if isinstance(schema.get("enum"), list):
        return shorten("one of " + " | ".join(map(str, schema["enum"][:20])))
    if schema.get("type") == "file":
        return shorten(str(schema.get("content_type") or schema.get("format") or "").replace("binary", ""))
    if schema.get("type") == "string":
        return shorten(str(schema.get("format") or ""))
    return ""


def fields_of(signature: Signature, name: str) -> list[SchemaField]:
    """What is inside an input, depth first."""
    if signature.body_schema is None:
        return []
    walk = _fields(schema_of(signature, name), signature.body_schema, ())
    return [field for _, field in zip(range(_MOST_FIELDS), walk)]


def _fields(schema: Schema, body: Schema, parents: tuple[Any, ...]) -> Iterator[SchemaField]:
    schema = innermost(schema, body)[0]
    depth = len(parents) + 1
    if schema.get("type") == "dataframe":
        yield from (SchemaField(column, depth, None, (-1,), "column") for column in names_in(schema, "columns"))
        return
    own = schema.get("properties")
    if depth > _DEEPEST or any(own is parent for parent in parents):  # a model that holds itself is shown once
        return
    required = names_in(schema, "required")
    for name, inner in properties_of(schema).items():
        inner = resolved(inner, body)
        item, rank = innermost(inner, body)
        remarks = [remark_on(inner, body)]
        if name not in required:
            remarks.insert(0, "optional")
        yield SchemaField(name, depth, dtype_of(item), (-1,) * rank, ", ".join(filter(None, remarks)))
        yield from _fields(inner, body, (*parents, own))
