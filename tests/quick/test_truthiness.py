"""`assert result` fails unless the result is ok."""

import numpy as np
import pytest

import servedebug
from tests.support.cli import entry, infer_body
from tests.support.servers import FIXTURES

SPEC = FIXTURES / "compare/models/frozen"


def request(values):
    return infer_body(entry("x", [1, len(values)], "FP32", values))


@pytest.mark.parametrize("ok", [True, False])
def test_a_result_is_true_only_when_it_is_ok(ok, write):
    body = request([1, 2, 3] if ok else [1, 2])
    comparison = servedebug.compare(np.arange(3), np.arange(3) + (not ok))
    broken = write("config.pbtxt", "max_batch_size: many")
    results = [
        comparison,
        comparison.outputs[0],
        servedebug.check(body, spec=SPEC),
        servedebug.fix(body, spec=SPEC),
        servedebug.decode('{"predictions": [1]}' if ok else '{"error": "out of memory"}'),
        servedebug.lint(SPEC if ok else broken)[0],
    ]
    assert [(result.ok, bool(result)) for result in results] == [(ok, ok)] * len(results)


def test_no_public_type_with_ok_is_true_by_default():
    types = [getattr(servedebug, name) for name in servedebug.__all__]
    with_ok = [each for each in types if hasattr(each, "ok") or "ok" in getattr(each, "__annotations__", ())]
    assert len(with_ok) >= 5
    assert [each for each in with_ok if not hasattr(each, "__bool__")] == []
