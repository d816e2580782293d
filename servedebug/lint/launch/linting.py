"""`lint` for a launch command or a compose file: the launches in a file, and the verdicts on each."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from servedebug.core import limits
from servedebug.core.errors import UsageError
from servedebug.core.findings import Effect
from servedebug.core.progress import tracked
from servedebug.formats.files import decode_text, without_fence
from servedebug.lint.folders import ModelVerdict, first_bytes
from servedebug.lint.launch.launch import Launch, LaunchFile
from servedebug.lint.settings import LintSettings

# The names of a project's files that are worth opening.
_ENDS = (".sh", ".bash", ".md", ".rst", ".mk", ".yml", ".yaml", ".bat", ".cmd", ".ps1", "akefile", "README")
_PROGRAM_ENDS = (".py", ".ipynb", ".java", ".go", ".js", ".cc")  # whose comments may quote a command
_SIGNS = ("triton", "Triton", "serving", "tensorflow_model_server", "/models", "model_repo")
_STARTS = ("docker", "podman", "services", "tritonserver", "tensorflow_model_server")
_NOT_READ = re.compile(r"^(?:apiVersion:|FROM[ \t]+\S+(?:[ \t]+[Aa][Ss][ \t]+\S+)?[ \t]*$)", re.M)


def lint_file(path: str, settings: LintSettings) -> list[ModelVerdict]:
    """Nothing if the file starts no server."""
    head = first_bytes(path, limits.LAUNCH_FILE.value + 1) or b""
    inspectors: dict[Any, Any] = {}
    launches = launches_in(path, decode_text(head), size=len(head))
    return [verdict for launch in launches for verdict in _lint(launch, settings, False, inspectors)]


def lint_project(folders: Iterable[tuple[str, list[str]]], settings: LintSettings) -> list[ModelVerdict]:
    """The launches in a project's files, by folder. A file that can't be read is passed over."""
    verdicts: list[ModelVerdict] = []
    inspectors: dict[Any, Any] = {}
    paths = [
        os.path.normpath(os.path.join(folder, name))
        for folder, names in folders
        for name in sorted(name for name in names if name.endswith(_ENDS))
    ]
    for path in tracked(paths, "scripts"):
        head = first_bytes(path, limits.LAUNCH_FILE.default + 1) or b""
        with suppress(UsageError):
            for launch in launches_in(path, decode_text(head), size=len(head)):
                verdicts += _lint(launch, settings, True, inspectors)
    return verdicts


def launches_in(path: str, text: str, size: int = 0) -> list[Launch]:
    """Nothing for a Dockerfile or a Kubernetes file, in which we can't follow the paths."""
    if not (any(word in text for word in _STARTS) and any(word in text for word in _SIGNS)):
        return []
    limits.LAUNCH_FILE.enforce(size, path)
    from servedebug.lint.launch import scripts, texts

    source, name = LaunchFile(path, text), os.path.basename(path).lower()
    if name.endswith(_PROGRAM_ENDS):
        return []
    if name.endswith((".sh", ".bash")) or text.startswith("#!"):
        return scripts.launches_in_script(source, text, is_run_as_written=True)
    if "```" not in without_fence(text) and texts.COMPOSE.search(text):  # pasted from a chat or an issue
        text = without_fence(text)
    is_yaml = name.endswith((".yml", ".yaml"))
    if name.endswith((".md", ".markdown", ".rst")) or ("```" in text and not is_yaml):
        return _launches_in_prose(source, text)
    if texts.COMPOSE.search(text) or (is_yaml and "compose" in name):
        return _launches_in_compose(source, text)
    if is_yaml or _NOT_READ.search(text):
        return []
    if name.endswith(("makefile", ".mk")):
        return scripts.launches_in_script(source, texts.commands_in_makefile(text), is_run_as_written=True)
    return scripts.launches_in_script(source, text, is_run_as_written=False)


def _launches_in_compose(source: LaunchFile, text: str) -> list[Launch]:
    from servedebug.lint.launch.compose import launches_in_compose  # PyYAML, which a script doesn't need

    return launches_in_compose(source, text)


def _launches_in_prose(source: LaunchFile, text: str) -> list[Launch]:
    from servedebug.lint.launch import scripts, texts

    source.is_prose = True
    launches = scripts.launches_in_script(source, texts.code_in_markdown(text), is_run_as_written=False)
    for block in texts.compose_in_markdown(text):
        with suppress(UsageError):  # an excerpt needn't be valid YAML
            for launch in _launches_in_compose(source, block):
                launch.earlier_step = launch.earlier_step or "a step that the text describes"
                launches.append(launch)
    return launches


def _lint(launch: Launch, settings: LintSettings, scanned: bool, inspectors: dict[Any, Any]) -> list[ModelVerdict]:
    """A verdict on the command, if there is anything to say of it, and one on each model that it would load.

    `scanned`: the command was only found in a project, so the folders that it needs may not have been made yet.
    """
    from servedebug.lint.launch import tfserving, triton

    if launch.arguments is None:
        verdicts = [launch.verdict(launch.findings)]
    elif launch.server == "triton":
        verdicts = triton.lint(launch, settings, scanned, inspectors)
    else:
        verdicts = tfserving.lint(launch, settings, scanned)
    if launch.changed_by:
        verdicts = [_in_doubt(verdict, launch) for verdict in verdicts]
    return [verdict for verdict in verdicts if verdict.model or verdict.findings] or verdicts[:1]


def _in_doubt(verdict: ModelVerdict, launch: Launch) -> ModelVerdict:
    """Another file has a say in the command, so none of its faults is certain."""
    findings = [
        replace(finding, effect=Effect.RISKY) if finding.severity == "error" else finding
        for finding in verdict.findings
    ]
    if verdict.what == "command":
        message = f"{launch.changed_by} can change this service's command and mounts, and wasn't merged in"
        help = "Run `docker compose config > merged.yaml`, and lint that."
        findings.append(launch.source.finding("launch-unchecked", Effect.UNKNOWN, launch.start, message, help))
    return verdict._replace(findings=findings)
