"""`lint` for Triton: which models a path stands for, and the faults of a repository itself."""

import os

from servedebug.core.findings import Effect
from servedebug.core.progress import tracked
from servedebug.core.text import listing
from servedebug.lint.folders import ModelVerdict, file_fault, own_name, subfolders, visible_folders
from servedebug.lint.triton.inspection import Inspector, parent_of
from servedebug.lint.triton.layout import is_model, loose_model_files, version_number
from servedebug.lint.triton.subject import CONFIG, Subject

LEAVE_IT_OUT = (
    "Leave it out of the repository that is served, or load models by name with --model-control-mode=explicit."
)
_DEEPEST_SEARCH = 3  # for a model above a file
_USUAL = (CONFIG, "saved_model.pbtxt")


def verdict_of(subject: Subject) -> ModelVerdict:
    name = subject.name or os.path.basename(subject.file)
    return ModelVerdict(subject.folder or subject.file, name, subject.findings, echoes=subject.echoes)


def owner_of(path: str) -> str | None:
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


def lint_model(inspector: Inspector, path: str) -> ModelVerdict:
    """The model that the path is, or lies in."""
    owner = owner_of(path) or path
    is_other_config = path.endswith(".pbtxt") and os.path.basename(path) not in _USUAL and os.path.isfile(path)
    if is_other_config:  # such as configs/NAME.pbtxt, for --model-config-name
        return verdict_of(inspector.variant(owner, config=path))
    return verdict_of(inspector.model(owner))


def lint_lone_config(inspector: Inspector, path: str, text: str) -> ModelVerdict:
    subject = inspector.lone_config(path, text)
    help = f"Save it as MODEL/{CONFIG} beside its version folder, and run this on that."
    subject.doubt(None, "the config is in no model's folder, so only its own rules were checked", help)
    return verdict_of(subject)


def lint_loose_file(path: str) -> ModelVerdict:
    help = "Put it in REPOSITORY/MODEL/1/, under the name that its backend looks for, such as model.onnx."
    fault = file_fault("wrong-layout", path, "the file is in no model's version folder", help)
    return ModelVerdict(path, os.path.basename(path), [fault])


def is_repository(path: str) -> bool:
    children = [child for child in visible_folders(path) if not own_name(child).isdecimal() or is_model(child)]
    return any(is_model(child) or loose_model_files(child) for child in children)


def is_model_without_config(path: str) -> bool:
    """A folder with only the weaker signs of one model: a numbered folder, or a model file beside none."""
    return any(name.isdecimal() for name in subfolders(path)) or bool(loose_model_files(path))


def is_nested_in_itself(inspector: Inspector, folder: str) -> bool:
    """MODEL/MODEL, as unpacking an archive leaves it. It is a misplaced model, and no repository of one."""
    outer = parent_of(folder)
    is_alone = len(visible_folders(outer)) == 1
    return is_alone and own_name(outer) in (own_name(folder), inspector.model(folder).config["name"])


def lint_repository(inspector: Inspector, path: str) -> list[ModelVerdict]:
    """Every folder in it is a model to Triton."""
    verdicts = [verdict_of(inspector.model(child)) for child in tracked(visible_folders(path), "models")]
    if hidden := [name for name in subfolders(path) if name.startswith(".")]:
        message = f"Triton takes every folder for a model, also {listing(hidden)}, and by default exits if one fails"
        fault = file_fault("wrong-layout", os.path.join(path, hidden[0]), message, LEAVE_IT_OUT, Effect.ALTERED)
        verdicts.insert(0, ModelVerdict(path, None, [fault]))
    return verdicts
