"""The verdicts on what a search of a checkout found. Each Triton repository is linted alone."""

import os

from servedebug.core.findings import Effect
from servedebug.core.progress import progress, tracked
from servedebug.core.text import listing
from servedebug.formats.files import read_text
from servedebug.lint.folders import ModelVerdict, file_fault, subfolders, visible_folders
from servedebug.lint.scan import Found
from servedebug.lint.settings import LintSettings
from servedebug.lint.tfserving import linting as tfserving
from servedebug.lint.triton import linting as triton
from servedebug.lint.triton.inspection import Inspector, parent_of
from servedebug.lint.triton.layout import is_model


def lint_found(found: Found, settings: LintSettings, warns_of_strays: bool = True) -> list[ModelVerdict]:
    repositories: dict[str, list[str]] = {}
    for model in found.triton_models:
        repositories.setdefault(parent_of(model), []).append(model)
    # One server can be given several repositories, so a step that isn't beside its ensemble may be in another.
    inspector = Inspector.of(settings)
    inspector.elsewhere = list(repositories)
    verdicts, counted = [], set(found.triton_models)  # the progress bar's total leaves out their siblings
    with progress("models", len(found.triton_models)) as advance:
        for repository, own in repositories.items():
            is_searched = repository != parent_of(found.root)
            models = sorted({*own, *_siblings(repository, found)}) if is_searched else own
            if is_searched and warns_of_strays and not _holds_more(repository, found):
                verdicts += _strays(repository, models)
            has_versions = any(map(_has_version, models))
            for model in models:
                verdicts.append(_lint_model(inspector, model, has_versions))
                advance(int(model in counted))
    verdicts += [tfserving.lint_base(base, settings) for base in tracked(found.bases, "models")]
    verdicts += [tfserving.lint_unnumbered(export, settings) for export in found.exports]
    return verdicts + [tfserving.lint_file(path) for path in found.serving_files]


def _has_version(folder: str) -> bool:
    return any(name.isdecimal() for name in subfolders(folder))


def _siblings(repository: str, found: Found) -> list[str]:
    """Beside a Triton model, weaker signs than the search asks for tell another."""
    folders = map(os.path.normpath, visible_folders(repository))
    return [each for each in folders if _has_version(each) and is_model(each) and each not in found.bases]


def _holds_more(repository: str, found: Found) -> bool:
    """Whether other repositories or servers' models lie below it, so that it is no repository as it stands."""
    start = os.path.join(os.path.abspath(repository), "")
    others = {*map(parent_of, found.triton_models), *found.bases} - {repository}
    return any(os.path.abspath(each).startswith(start) for each in others)


def _lint_model(inspector: Inspector, folder: str, is_among_models: bool) -> ModelVerdict:
    """A config that names another model, with no version folder near it, is kept here and served from elsewhere."""
    subject = inspector.model(folder)
    if is_among_models or subject.config["name"] in ("", subject.name):
        return triton.verdict_of(subject)
    config = os.path.normpath(subject.file)
    return triton.lint_lone_config(inspector, config, read_text(config))


def _strays(repository: str, models: list[str]) -> list[ModelVerdict]:
    """Where most folders are models, it is probably served as it is."""
    names = [name for name in subfolders(repository) if os.path.normpath(os.path.join(repository, name)) not in models]
    names = [name for name in names if name not in (".git", ".github")]
    if not names or len(names) >= len(models):
        return []
    message = f"Triton takes every folder here for a model, also {listing(names)}, and by default exits if one fails"
    fault = file_fault("wrong-layout", os.path.join(repository, names[0]), message, triton.LEAVE_IT_OUT, Effect.ALTERED)
    return [ModelVerdict(repository, None, [fault])]
