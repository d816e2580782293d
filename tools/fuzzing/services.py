"""Multipart forms, a service's own schema, and the bodies that fronts rewrite."""

import json
from contextlib import suppress
from pathlib import Path

import servedebug
from servedebug.core.schemas import fields_of
from servedebug.formats.http.multipart import FormPart, write_form
from servedebug.servers.bentoml.signature import from_document
from servedebug.servers.protocols import MALFORMED

FIXTURES = Path(__file__).parents[2] / "fixtures"
_ITEM = {"type": "object", "properties": {"sku": {"type": "string", "pattern": "^a+$"}}, "required": ["sku"]}
_PARAMETERS = {
    "image": {"type": "file", "format": "image", "pil": True},
    "items": {"type": "array", "items": _ITEM, "minItems": 1},
    "day": {"type": "string", "format": "date"},
    "df": {"type": "dataframe", "columns": ["a", "b"]},
    "n": {"anyOf": [{"type": "integer", "minimum": 1, "multipleOf": 2}, {"enum": ["auto"]}]},
    "x": {"type": "array", "items": {"type": "tensor", "format": "numpy-array", "dtype": "int32", "shape": [-1, 2]}},
}
_BODY = {"items": [{"sku": "a"}], "day": "2024-01-05", "df": [{"a": 1, "b": 2}], "n": 2, "x": [[[1, 2]]]}
_FORM = write_form([FormPart("image", b"\x89PNG\r\nIEND", "a.png", "image/png"), FormPart("items", b'[{"sku": "a"}]')])
_FRONTS = [
    ("/invocations", "application/json"),
    ("/invocations", "text/csv"),
    ("/v1/models/a:explain", "application/json"),
    ("/v1/projects/a/locations/b/endpoints/1:predict", "application/json"),
]


def _service(parameters):
    body = {"type": "object", "properties": parameters, "required": list(parameters)[1:2]}
    return from_document({"name": "S", "routes": [{"name": "a", "route": "/a", "input": body}]})


def _check_and_fix(body: bytes, **target) -> None:
    with suppress(servedebug.ServedebugError):
        str(servedebug.check(body, input_format="json", **target))
        servedebug.fix(body, input_format="json", unsafe=True, **target)


def multipart_form(data: bytes) -> None:
    _check_and_fix(data, spec=_service(_PARAMETERS), headers=dict(_FORM.headers))


def service_body(data: bytes) -> None:
    _check_and_fix(data, spec=_service(_PARAMETERS))


def service_schema(data: bytes) -> None:
    try:
        model = _service(json.loads(data))
    except MALFORMED:  # the loaders turn these into a message
        return
    for spec in model.signatures[0].inputs:
        fields_of(model.signatures[0], spec.name)
    _check_and_fix(json.dumps(_BODY).encode(), spec=model)
    with suppress(servedebug.ServedebugError):
        servedebug.example(spec=model)


def front_body(data: bytes) -> None:
    """The first byte picks the front. With a spec, nothing is contacted."""
    path, content_type = _FRONTS[data[0] % len(_FRONTS) if data else 0]
    spec = FIXTURES / "tfserving/models/keras_mlp"
    _check_and_fix(data[1:], spec=spec, url=f"fuzz.invalid{path}", headers={"Content-Type": content_type})


SEEDS = {
    multipart_form: lambda: [_FORM.body],
    service_body: lambda: [json.dumps(_BODY).encode()],
    service_schema: lambda: [json.dumps(_PARAMETERS).encode()],
    front_body: lambda: [
        b"\0[[1, 2, 3, 4]]",
        b"\0[1]\n[2]",
        b"\x011,2,3,4\n",
        b'\2{"instances": [{"a": 1}]}',
        b'\3{"inputs": [1]}',
    ],
}
