"""What docs/development.md promises of the code's layout, beyond the imports that `make lint` holds."""

import ast

from servedebug.servers import registry
from tests.support.servers import ROOT


def test_code_that_serves_every_server_names_none():
    named = [
        f"{path.relative_to(ROOT)}:{node.lineno}"
        for path in (ROOT / "servedebug").rglob("*.py")
        if not {"servers", "lint", "explain", "disk"} & set(path.relative_to(ROOT).parts)
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and node.value in registry.SERVERS
    ]
    assert named == []
