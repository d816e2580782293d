"""A server's schema can't make us hang, run out of memory or crash."""

import json
import time

import pytest

import servedebug
from servedebug.servers.bentoml import validation


def service(write, parameter, **body):
    schema = {"properties": {"x": parameter}, "required": ["x"], "type": "object"} | body
    return write("schema.json", json.dumps({"name": "S", "routes": [{"name": "a", "route": "/a", "input": schema}]}))


def reference(name):
    return {"$ref": f"#/$defs/{name}"}


DOUBLING = {str(level): {"anyOf": [reference(level + 1)] * 2} for level in range(60)} | {"60": {"type": "integer"}}
NESTED_LISTS = {"type": "string"}
for _ in range(6):
    NESTED_LISTS = {"type": "array", "minItems": 10_000, "items": NESTED_LISTS}


@pytest.fixture(autouse=True)
def little_patience(monkeypatch):
    monkeypatch.setattr(validation, "_SECONDS", 0.1)


@pytest.mark.parametrize(
    ("parameter", "models"),
    [
        ({"type": "string", "pattern": "^(?!b)"}, {}),
        ({"type": "string", "pattern": "((a{1000}){1000}){1000}"}, {}),
        (reference(0), DOUBLING),
        (reference("loop"), {"loop": reference("loop")}),
        (reference("loop"), {"loop": {"anyOf": [reference("loop")]}}),
        ({"$ref": "http://schema.invalid/a.json"}, {}),
    ],
)
def test_what_cannot_be_applied_in_time_is_unchecked(parameter, models, write):
    started = time.process_time()
    report = servedebug.check(json.dumps({"x": "a" * 60 + "!"}), spec=service(write, parameter, **{"$defs": models}))
    assert (report.outcome, [finding.code for finding in report.findings]) == ("uncertain", ["unchecked"])
    assert time.process_time() - started < 3


@pytest.mark.parametrize("pattern", ["^(a+)+$", "a*" * 30 + "$b", r"^\p{L}+$"])
def test_a_pattern_that_would_hang_a_backtracking_engine_is_applied(pattern, write):
    report = servedebug.check(
        json.dumps({"x": "a" * 60 + "!"}), spec=service(write, {"type": "string", "pattern": pattern})
    )
    assert [(finding.code, finding.cause) for finding in report.findings] == [("schema-violation", "pattern")]


def test_a_pattern_with_nested_repeats_is_still_applied(write):
    spec = service(write, {"type": "array", "items": {"type": "string", "pattern": r"^([a-z]+\.)+com$"}})
    report = servedebug.check('{"x": ["a.com", "a.org", "b.c.com"]}', spec=spec)
    assert [(finding.code, finding.pointer) for finding in report.findings] == [("schema-violation", "/x/1")]


@pytest.mark.parametrize(
    "parameter",
    [
        NESTED_LISTS,
        {"type": "string", "minLength": 10**12},
        {"type": "array", "items": {"type": "array", "minItems": 10**12}},
    ],
)
def test_an_example_is_bounded(parameter, write):
    with pytest.raises(servedebug.UsageError, match="values"):
        servedebug.example(spec=service(write, parameter))


def test_a_model_that_holds_itself_is_described(write):
    node = {"type": "object", "properties": {name: reference("node") for name in "abcdefgh"}}
    assert len(str(servedebug.describe(service(write, reference("node"), **{"$defs": {"node": node}})))) < 100_000
