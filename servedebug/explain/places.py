"""Point a cause at its line in the model's files."""

import os
import re
from dataclasses import replace
from pathlib import Path, PurePosixPath

from servedebug.core.advice import marked
from servedebug.core.cause import Cause
from servedebug.core.findings import Finding
from servedebug.formats.files import read_text

_DEEPEST_PATH = 100  # each folder of a path costs a look at the disk


def placed(cause: Cause, spec: str) -> Cause:
    """`spec` is a repository, a model's folder or a file in one."""
    if cause.file and cause.line:
        return _with_line_of_code(cause, cause.file, cause.line, Path(spec))
    if cause.code in ("no-version", "wrong-layout") and "base path" in cause.message and _has_version(spec, cause):
        help = (
            f"{spec} has a sound version folder, so the server looks at another folder: the mount is empty, or "
            "points elsewhere. Mount it by its absolute path, at the base path."
        )
        return replace(cause, help=help)
    if not cause.is_of_loading:
        return cause

    from servedebug.lint.triton.places import place_of

    finding = place_of(spec, cause.model, _names_in(cause), cause.code)
    if finding is None:
        return cause
    if finding.code == cause.code and finding.severity != "note":  # it has read the files, so it knows what to write
        cause = replace(cause, help=finding.help)
    return located(cause, finding, finding.file)


def located(cause: Cause, finding: Finding, file: str | None) -> Cause:
    place = f"{file}:{finding.line}:{finding.column}" if finding.line else file
    return replace(
        cause,
        message=f"{marked(cause.message)} ({place})",
        file=file,
        line=finding.line,
        column=finding.column,
        excerpt=finding.excerpt[0] if finding.excerpt else None,
    )


def _names_in(cause: Cause) -> list[str]:
    """What to look for in a config, most telling first: the tensor, quoted names, then fields and values."""
    quoted = re.findall(r'"([^"]+)"', cause.message)
    fields = re.findall(r"\$\{\w+\}|\b\w+_\w+\b", cause.message)
    return [name for name in (cause.tensor, *quoted, *fields) if name and name != cause.model]


def _has_version(spec: str, cause: Cause) -> bool:
    folders = (Path(spec), Path(spec, Path(cause.model or "").name))
    return any(file.parent.name.isdecimal() for folder in folders for file in folder.glob("*/saved_model.pb"))


def _with_line_of_code(cause: Cause, on_server: str, line: int, spec: Path) -> Cause:
    file = _same_file(on_server, spec)
    lines = read_text(str(file)).split("\n") if file else []
    if line > len(lines):
        return cause
    message = marked(cause.message).replace(f"({on_server}:{line})", f"({file}:{line})")
    return replace(cause, message=message, file=str(file), excerpt=lines[line - 1])


def _same_file(on_server: str, spec: Path) -> Path | None:
    """The server has the repository at another path, so the longest end of its path that is also here counts."""
    folder = spec if spec.is_dir() else spec.parent
    parts = PurePosixPath(on_server.replace("\\", "/")).parts
    if ".." in parts or not on_server.endswith(".py") or len(parts) > _DEEPEST_PATH:
        return None
    is_model = (folder / "config.pbtxt").is_file()
    for start in range(parts[0].startswith("/"), len(parts)):
        end = parts[start:]
        # Every model has a 1/model.py, so that alone counts only under the model's own name.
        is_under_other_name = start and end[0].isdecimal() and parts[start - 1] != folder.resolve().name
        candidates = [] if is_under_other_name else [folder.joinpath(*end)]
        if is_model and len(end) > 2 and end[1].isdecimal():  # a step lies beside the ensemble that was named
            candidates.append(folder.joinpath("..", *end))
        if found := next(filter(os.path.isfile, candidates), None):  # Path.is_file raises for a name too long
            return Path(os.path.normpath(found))
    return None
