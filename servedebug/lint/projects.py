"""The verdicts on what a search of a checkout found. Each Triton repository is linted alone."""

import os

from servedebug.core.findings import Effect
from servedebug.core.progress import tracked
from servedebug.core.text import listing
from servedebug.formats.files import read_text
from servedebug.lint.folders import Verdict, file_fault, own_name, subfolders, visible_folders
from servedebug.lint.scan import Found
from servedebug.lint.settings import Settings
from servedebug.lint.tfserving import linting as tfserving
from servedebug.lint.triton import linting as triton
from servedebug.lint.triton.inspection import Inspector, parent_of
from servedebug.lint.triton.layout import is_model
from servedebug.lint.triton.subject import CONFIG


def lint_found(found: Found, settings: Settings, warns_of_strays: bool = True) -> list[Verdict]:
    repositories: dict[str, list[str]] = {}
    for model in found.triton_models:
        repositories.setdefault(parent_of(model), []).append(model)
    # One server can be given several repositories, so a step that isn't beside its ensemble may be in another.
    inspector = Inspector.of(settings)
    inspector.elsewhere = list(repositories)
    verdicts = []
    for repository, models in repositories.items():
        if models != [os.curdir]:
            models = [
                each
                for each in map(os.path.normpath, visible_folders(repository))
                if each in models or _is_sibling(each, found)
            ]
        if warns_of_strays:
            verdicts += _strays(repository, models)
        verdicts += [_lint_model(inspector, model) for model in tracked(models, "models")]
    verdicts += [tfserving.lint_base(base, settings) for base in tracked(found.bases, "models")]
    verdicts += [tfserving.lint_unnumbered(export, settings) for export in found.exports]
    return verdicts + [tfserving.lint_file(path) for path in found.serving_files]


def _is_sibling(folder: str, found: Found) -> bool:
    """Beside a Triton model, weaker signs than the search asks for tell another."""
    has_version = any(name.isdecimal() for name in subfolders(folder))
    return has_version and is_model(folder) and folder not in found.bases


def _lint_model(inspector: Inspector, folder: str) -> Verdict:
    config = os.path.normpath(os.path.join(folder, CONFIG))
    subject = inspector.model(folder)
    is_kept_elsewhere = not subject.on_disk and subject.config["name"] not in ("", own_name(folder))
    if is_kept_elsewhere and not any(map(is_model, set(visible_folders(parent_of(folder))) - {folder})):
        return triton.lint_lone_config(inspector, config, read_text(config))
    return triton.verdict_of(subject)


def _strays(repository: str, models: list[str]) -> list[Verdict]:
    """Where most folders are models, it is probably served as it is."""
    names = [name for name in subfolders(repository) if os.path.normpath(os.path.join(repository, name)) not in models]
    names = [name for name in names if name not in (".git", ".github")]
    if not names or len(names) >= len(models):
        return []
    message = f"Triton takes every folder here for a model, also {listing(names)}, and by default exits if one fails"
    fault = file_fault("wrong-layout", os.path.join(repository, names[0]), message, triton.LEAVE_IT_OUT, Effect.ALTERED)
    return [Verdict(repository, None, [fault])]
