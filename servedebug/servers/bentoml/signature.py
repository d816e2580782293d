"""A service's APIs, from /schema.json (1.2 and later) or /docs.json (1.0 and 1.1)."""

from typing import Any

from servedebug.core import dtypes
from servedebug.core.model import Model, Signature, TensorSpec
from servedebug.core.snapshot import read_shape, typed

WHOLE_BODY = "body"
RESULT = "result"
_DESCRIPTOR = "x-bentoml-io-descriptor"
_DTYPES = {"string": "bytes", "integer": "int64", "number": "float64", "boolean": "bool"}


def is_description(document: Any) -> bool:
    if not isinstance(document, dict):
        return False
    return isinstance(document.get("routes"), list) or ("paths" in document and _DESCRIPTOR in str(document["paths"]))


def takes_whole_body(signature: Signature) -> bool:
    schema = signature.body_schema or {}
    return bool(schema.get("root_input")) or "properties" not in schema


def _spec(name: str, schema: Any, optional: bool = False) -> TensorSpec:
    rank = 0
    while isinstance(schema, dict) and schema.get("type") == "array":
        schema, rank = schema.get("items", {}), rank + 1
    kind = str(schema.get("type", "any")) if isinstance(schema, dict) else "any"
    if kind == "tensor":
        shape = read_shape(schema.get("shape"))
        return TensorSpec(
            name, dtypes.from_spelling(schema.get("dtype") or ""), shape and (-1,) * rank + shape, optional
        )
    return TensorSpec(name, _DTYPES.get(kind, kind), None if kind == "any" else (-1,) * rank, optional)


def _signature(name: str, route: str, body: dict[str, Any], result: dict[str, Any], **details: Any) -> Signature:
    signature = Signature(
        name, (), (_spec(RESULT, result),), route="/" + route.lstrip("/"), body_schema=body, **details
    )
    if takes_whole_body(signature):
        return signature._replace(inputs=(_spec(WHOLE_BODY, body),))
    required = body.get("required", ())
    return signature._replace(
        inputs=tuple(_spec(key, value, key not in required) for key, value in body["properties"].items())
    )


def _legacy_schema(part: dict[str, Any], components: Any) -> dict[str, Any]:
    descriptor = part.get(_DESCRIPTOR) or {}
    arguments, kind = descriptor.get("args") or {}, str(descriptor.get("id"))
    if kind.endswith("NumpyNdarray"):
        return {
            "type": "tensor",
            "format": "numpy-array",
            "dtype": arguments.get("dtype"),
            "shape": arguments.get("shape"),
        }
    if kind.endswith("JSON"):
        schema = part["content"]["application/json"].get("schema") or {}
        if not arguments.get("has_pydantic_model"):
            return {}
        return dict(schema) | ({"components": components} if "#/components/" in str(schema) else {})
    return {"type": "string" if kind.endswith("Text") else "dataframe" if "Pandas" in kind else "file"}


def from_document(document: dict[str, Any]) -> Model:
    if "routes" in document:
        signatures = [
            _signature(
                typed(api["name"], str),
                typed(api["route"], str),
                typed(api["input"], dict),
                api.get("output", {}),
                batchable=bool(api.get("batchable")),
            )
            for api in document["routes"]
        ]
        paths = document.get("paths")
        mounted = not isinstance(paths, dict) or any(entry.get("mounted") for entry in paths.values())
        return Model(
            "bentoml", str(document.get("name")), tuple(signatures), platform="mounted-app" if mounted else None
        )
    signatures, components = [], document.get("components", {})
    for route, methods in document["paths"].items():
        body = methods.get("post", {}).get("requestBody", {})
        if _DESCRIPTOR in body:
            post = methods["post"]
            result = _legacy_schema(post.get("responses", {}).get("200", {}), components)
            name = str(post.get("x-bentoml-name") or route.strip("/"))
            signatures.append(
                _signature(
                    name, route, _legacy_schema(body, components), result, descriptor=typed(body[_DESCRIPTOR], dict)
                )
            )
    return Model("bentoml", str(document.get("info", {}).get("title")), tuple(signatures))
