"""Launch commands in scripts, READMEs and Makefiles, and compose files."""

import tempfile
from pathlib import Path

from servedebug.lint.launch.linting import lint_project
from servedebug.lint.settings import LintSettings
from tools.fuzzing import with_choice_byte

_NAMES = ("serve.sh", "README.md", "Makefile", "compose.yaml")
_COMPOSE = """
services:
  triton:
    image: nvcr.io/nvidia/tritonserver:${TAG:-24.10}-py3
    volumes: ["./${MODELS}:/models"]
    command: tritonserver --model-repository=/models $FLAGS
"""
_SETTINGS = b"# the release\nTAG=25.01\nexport MODELS='my models'\nFLAGS=\"--log-verbose=1\" # for now\n"


def launch(data: bytes) -> None:
    """As a project's file, so that no path leads outside the project."""
    from tests.support.repositories import write_model

    if not data:
        return
    name = _NAMES[data[0] % len(_NAMES)]
    with tempfile.TemporaryDirectory() as root:
        project = Path(root, "a", "b", "project")
        write_model(project / "models")
        (project / name).write_bytes(data[1:].replace(b"..", b"."))
        lint_project([(str(project), [name])], LintSettings())


def compose_settings(data: bytes) -> None:
    """The .env file beside a compose file."""
    with tempfile.TemporaryDirectory() as root:
        project = Path(root, "a", "b", "project")
        project.mkdir(parents=True)
        (project / "compose.yaml").write_text(_COMPOSE)
        (project / ".env").write_bytes(data.replace(b"..", b"."))
        lint_project([(str(project), ["compose.yaml"])], LintSettings())


def _commands() -> list[bytes]:
    from tests.support.servers import FIXTURES

    files = [path for pattern in ("*.sh", "*.yml") for path in (FIXTURES / "cases").glob(f"launch-*/**/{pattern}")]
    return sorted(path.read_bytes() for path in files)


SEEDS = {launch: with_choice_byte(_commands, 4 * len(_NAMES)), compose_settings: lambda: [_SETTINGS]}
