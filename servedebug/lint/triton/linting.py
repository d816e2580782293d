"""`lint` for Triton: which models a path stands for, and the faults of a repository itself."""

import os
from collections.abc import Sequence

from servedebug.core.findings import Effect, Finding
from servedebug.core.text import listing, quote
from servedebug.formats.files import read_text
from servedebug.lint.folders import Verdict, file_fault, own_name, subfolders, visible_folders
from servedebug.lint.triton.inspection import Inspector, parent_of
from servedebug.lint.triton.layout import WEIGHT_SUFFIXES, is_model, loose_model_files, version_number
from servedebug.lint.triton.subject import CONFIG, Subject
from servedebug.servers.triton.versions import Release

_DEEPEST_SEARCH = 3  # for a repository below a path, or a model above it
_USUAL = (CONFIG, "saved_model.pbtxt")


def claims(path: str) -> bool:
    """Whether the path is evidently Triton's."""
    if not os.path.isdir(path):
        return bool(_owner(path)) or not os.path.basename(path).startswith("saved_model.pb")
    return bool(_owner(path) or _models_below(path))


def lint(paths: Sequence[str], server_version: str | None) -> list[Verdict]:
    repositories = [path for path in paths if os.path.isdir(path) and not _owner(path)]
    inspector = Inspector(_release(server_version), repositories)
    verdicts = []
    for path in paths:
        if path in repositories:
            verdicts += _lint_repository(inspector, path)
        else:
            verdicts.append(_verdict(_inspect(inspector, path)))
    return verdicts


def _release(server_version: str | None) -> Release | None:
    if server_version is None:
        return None
    major, minor = server_version.split(".")[:2]
    return int(major), int(minor)


def _verdict(subject: Subject) -> Verdict:
    return Verdict(subject.folder or subject.file, subject.name or os.path.basename(subject.file), subject.findings)


def _owner(path: str) -> str | None:
    """The folder of the model that a path is, or lies in."""
    if os.path.isdir(path):
        is_version = version_number(own_name(path)) is not None and is_model(parent_of(path))
        candidates = [parent_of(path) if is_version else path]
    else:
        candidates = [parent_of(path)]
        while len(candidates) < _DEEPEST_SEARCH:
            candidates.append(parent_of(candidates[-1]))
    # A config that strayed into a version folder doesn't make that a model.
    models = list(filter(is_model, candidates))
    if len(models) > 1 and own_name(models[0]).isdecimal():
        return models[1]
    return next(iter(models), None)


def _inspect(inspector: Inspector, path: str) -> Subject:
    is_other_config = path.endswith(".pbtxt") and os.path.basename(path) not in _USUAL and os.path.isfile(path)
    owner = _owner(path)
    if owner and is_other_config:  # such as configs/NAME.pbtxt, for --model-config-name
        return inspector.variant(owner, config=path)
    if owner:
        return inspector.model(owner)
    if not path.endswith(WEIGHT_SUFFIXES):
        subject = inspector.lone_config(path, read_text(path))
        help = f"Save it as MODEL/{CONFIG} beside its version folder, and run this on that."
        subject.doubt(None, "the config is in no model's folder, so only its own rules were checked", help)
        return subject
    subject = Subject(os.path.basename(path), None, path)
    help = "Put it in REPOSITORY/MODEL/1/, under the name that its backend looks for, such as model.onnx."
    subject.add(file_fault("wrong-layout", path, "the file is in no model's version folder", help))
    return subject


def _models_below(path: str) -> list[str]:
    """The model folders at the first level that has any."""
    level = [path]
    for _ in range(_DEEPEST_SEARCH):
        level = [child for folder in level for child in visible_folders(folder)]
        if models := list(filter(is_model, level)):
            return models
    return []


def _lint_repository(inspector: Inspector, path: str) -> list[Verdict]:
    children = visible_folders(path)
    is_repository = any(is_model(child) or loose_model_files(child) for child in children)
    if not is_repository:
        if any(own_name(child).isdecimal() for child in children) or loose_model_files(path):
            return [_verdict(inspector.model(path))]
        return [Verdict(path, None, [_wrong_level(path)])]
    verdicts = [_verdict(inspector.model(child)) for child in children]
    if hidden := [name for name in subfolders(path) if name.startswith(".")]:
        message = f"Triton takes every folder for a model, also {listing(hidden)}, and by default exits if one fails"
        help = (
            "Leave it out of the repository that is served, or load models by name with --model-control-mode=explicit."
        )
        fault = file_fault("wrong-layout", os.path.join(path, hidden[0]), message, help, Effect.ALTERED)
        verdicts.insert(0, Verdict(path, None, [fault]))
    return verdicts


def _wrong_level(path: str) -> Finding:
    models = _models_below(path)
    if not models:
        help = f"A repository has a folder for each model, with {CONFIG} and a version folder: MODEL/1/model.onnx."
        return file_fault("wrong-layout", path, "there is no model in this folder", help)
    example = quote(os.path.relpath(models[0], path), 200)
    message = f"this is above the repository: no folder in it has a config or a version, and {example} has"
    help = f"Give Triton and `lint` the folder that holds the models: {parent_of(models[0])}."
    return file_fault("wrong-layout", path, message, help)
