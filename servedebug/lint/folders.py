"""What the rules for loading a model share between servers."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from servedebug.core.findings import Effect, Finding
from servedebug.formats import lfs
from servedebug.transport.credentials import remember_quoted

# A checkout may lack these on purpose, so they stop `lint` alone, and the rest still describes the model.
ABSENT_FROM_CHECKOUT = frozenset({"no-version", "missing-model-file"})
_ABOUT_ABSENT_WEIGHTS = ABSENT_FROM_CHECKOUT | {"version-policy"}
TRITON, TFSERVING = "triton", "tfserving"
SLIP_CODES = {"syntax": "config-syntax", "unknown-field": "config-field", "placeholder": "placeholder"}
_EXCERPT_MARGIN = 60
_SECRET_MARGIN = 1000


class ModelVerdict(NamedTuple):
    """The findings of one model. Where `model` is None, those of a repository, a server's config file or a command."""

    path: str
    model: str | None
    findings: list[Finding]
    server: str = TRITON
    what: str = ""  # such as "batching file", where it is no model
    echoes: Mapping[Finding, str] = {}  # an ensemble's findings that repeat a step's, each with that step's folder


def file_fault(code: str, file: str, message: str, help: str, effect: Effect = Effect.REFUSED) -> Finding:
    """A finding about a whole file or folder."""
    return Finding(code, effect, message, help, file=file)


def finding_in_text(finding: Finding, text: str, at: int) -> Finding:
    """The finding, with the line, column and excerpt of an offset in its file's text."""
    # The excerpt may show a secret whose name stands outside it.
    remember_quoted(text[max(at - _SECRET_MARGIN, 0) : at + _SECRET_MARGIN])
    line_start = text.rfind("\n", 0, at) + 1
    before = text[max(line_start, at - _EXCERPT_MARGIN) : at]
    after = text[at : at + _EXCERPT_MARGIN].partition("\n")[0]
    line = text.count("\n", 0, at) + 1
    return replace(finding, line=line, column=at - line_start + 1, excerpt=(before + after, len(before)))


def excused(finding: Finding) -> Finding:
    """What a finding becomes in a checkout without weights. A file that is there, and is no pointer, is no excuse."""
    if finding.code not in _ABOUT_ABSENT_WEIGHTS or finding.severity == "note":
        return finding
    head = first_bytes(finding.file or "")
    if finding.code == "missing-model-file" and head is not None and not head.startswith(lfs.START):
        return finding
    return replace(finding, effect=Effect.UNKNOWN, help="The weights weren't checked.")


def is_excused(finding: Finding) -> bool:
    return finding.code in _ABOUT_ABSENT_WEIGHTS and finding.effect is Effect.UNKNOWN


def subfolders(folder: str) -> list[str]:
    """The names, sorted. A folder that can't be listed has none."""
    try:
        with os.scandir(folder) as entries:
            return sorted(entry.name for entry in entries if entry.is_dir())
    except OSError:
        return []


def visible_folders(folder: str) -> list[str]:
    """The paths of those that aren't hidden."""
    return [os.path.join(folder, name) for name in subfolders(folder) if not name.startswith(".")]


def contents(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def own_name(folder: str) -> str:
    return os.path.basename(os.path.abspath(folder))


def first_bytes(file: str, size: int = 64) -> bytes | None:
    """None for what can't be read as a file."""
    if not os.path.isfile(file):
        return None
    try:
        with open(file, "rb") as stream:
            return stream.read(size)
    except OSError:
        return None


def stand_in_fault(file: str) -> Finding | None:
    """A Git LFS pointer or an empty file, where weights should be."""
    head, name = first_bytes(file), os.path.basename(file)
    if head == b"":
        help = "Copy or export it again."
        return file_fault("missing-model-file", file, f"{name} is empty", help)
    if head and head.startswith(lfs.START):
        return file_fault("missing-model-file", file, f"{name} {lfs.PROBLEM}", lfs.HELP)
    return None


def reason_text(faults: list[Finding]) -> str | None:
    """Why a model won't load, in one text."""
    reasons = []
    for fault in faults:
        place = f" ({os.path.basename(fault.file)}:{fault.line})" if fault.file and fault.line else ""
        reasons.append(fault.message + place)
    return "; ".join(reasons) or None


def stops_serving(finding: Finding) -> bool:
    """Whether the server is certain to refuse the model, or to fail every request to it."""
    return finding.effect in (Effect.REFUSED, Effect.RUNS_WRONG)
