"""What docs/development.md promises of the code's layout, beyond the imports that `make lint` holds."""

import ast
from pkgutil import resolve_name

import servedebug
from servedebug.core.shown import Shown
from servedebug.servers import registry
from tests.support.servers import ROOT


def test_code_that_serves_every_server_names_none():
    """`running` stands in for Triton, so it may name it."""
    named = [
        f"{path.relative_to(ROOT)}:{node.lineno}"
        for path in (ROOT / "servedebug").rglob("*.py")
        if not {"servers", "lint", "explain", "disk", "running"} & set(path.relative_to(ROOT).parts)
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and node.value in registry.SERVERS
    ]
    assert named == []


def test_each_result_names_a_renderer_that_exists():
    """mypy can't follow these names, which are text so that no result imports `render`."""
    exported = [getattr(servedebug, name) for name in servedebug.__all__]
    results = [each for each in exported if isinstance(each, type) and issubclass(each, Shown)]
    assert servedebug.Report in results
    for result in results:
        assert callable(resolve_name(f"servedebug.render.{result.renderer}")), result
