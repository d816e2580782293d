"""What docs/development.md promises of the code's layout, beyond the imports that `make lint` holds."""

import ast
import inspect

import pytest

from servedebug.inputs.forms import _READERS
from servedebug.inputs.names import FORMATS
from servedebug.servers import protocols, registry
from tests.support.servers import ROOT

PARTS = {"metadata": protocols.Metadata, "requests": protocols.Requests, "responses": protocols.Responses}
OPTIONAL_PARTS = {"rpc": protocols.Rpc}


def functions_of(protocol):
    return {name: member for name, member in vars(protocol).items() if inspect.isfunction(member) and name[0] != "_"}


@pytest.mark.parametrize("kind", registry.SERVERS)
def test_a_servers_modules_meet_the_protocols(kind):
    for name, protocol in (PARTS | OPTIONAL_PARTS).items():
        module = registry.SERVERS[kind].part(name)
        if module is None and name in OPTIONAL_PARTS:
            continue
        for function, declared in functions_of(protocol).items():
            arguments = list(inspect.signature(declared).parameters)[1:]
            inspect.signature(getattr(module, function)).bind(*arguments)


def test_code_that_serves_every_server_names_none():
    named = [
        f"{path.relative_to(ROOT)}:{node.lineno}"
        for path in (ROOT / "servedebug").rglob("*.py")
        if not {"servers", "lint", "explain", "disk"} & set(path.relative_to(ROOT).parts)
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and node.value in registry.SERVERS
    ]
    assert named == []


def test_every_format_has_a_form():
    assert set(FORMATS) - {"jsonl"} <= set(_READERS)  # a log is split into lines first
