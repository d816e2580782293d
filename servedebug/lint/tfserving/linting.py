"""`lint` for TF Serving: which models a path stands for, and their layout."""

import os
from collections.abc import Sequence

from servedebug.core.findings import Finding
from servedebug.core.text import listing, quote
from servedebug.lint.folders import (
    Verdict,
    contents,
    file_fault,
    own_name,
    visible_folders,
)
from servedebug.lint.tfserving.folders import FILES, KERAS_SUFFIXES, version_folders

_DEEPEST_SEARCH = 4


def _is_export(folder: str) -> bool:
    """A SavedModel, or what was meant as one."""
    return any(name in (*FILES, "variables") or name.endswith(KERAS_SUFFIXES) for name in contents(folder))


def _exports_below(path: str) -> list[str]:
    """Those at the first level that has any."""
    level = [path]
    for _ in range(_DEEPEST_SEARCH):
        if exports := list(filter(_is_export, level)):
            return exports
        level = [child for folder in level for child in visible_folders(folder)]
    return []


def claims(path: str) -> bool:
    return os.path.basename(path) in FILES or bool(_exports_below(path))


def lint(paths: Sequence[str], server_version: str | None) -> list[Verdict]:
    """These rules are the same in every release."""
    return [verdict for path in paths for verdict in _lint(path)]


def _lint(path: str) -> list[Verdict]:
    if not os.path.isdir(path):
        path = os.path.dirname(path) or os.curdir
    if _is_export(path) and own_name(path).isdecimal():
        return [Verdict(path, own_name(os.path.join(path, os.pardir)), _check_version(path))]
    children = visible_folders(path)
    holds_exports = [child for child in children if _is_export(child)]
    holds_models = any(version_folders(child) for child in children if not own_name(child).isdecimal())
    if _is_export(path) or version_folders(path) or (holds_exports and not holds_models):
        return [Verdict(path, own_name(path), _check_base(path))]
    if holds_models:
        return [Verdict(child, own_name(child), _check_base(child)) for child in children if _exports_below(child)]
    example = os.path.relpath(_exports_below(path)[0], path)
    message = f"no folder here is a model with a version folder; the nearest SavedModel is {quote(example, 200)}"
    help = "Name the folder that holds the models, each as MODEL/1/saved_model.pb."
    return [Verdict(path, None, [file_fault("wrong-layout", path, message, help)])]


def _check_base(base: str) -> list[Finding]:
    """By default the server loads the highest version alone."""
    if versions := version_folders(base):
        return _check_version(os.path.join(base, versions[max(versions)]))
    exports = _exports_below(base)
    first = os.path.join(base, "1")
    if exports == [base]:
        message = "the model has no version folder: its files lie in the model's own folder"
        help = f"Move them into {first}."
    else:
        names = listing(os.path.relpath(export, base) for export in exports)
        message = f"the model has no version folder: TF Serving takes only a plain number, and ignores {names}"
        help = f"Rename {exports[-1]} to {first}; or, if these are separate models, give each a version folder."
    faults = [file_fault("wrong-layout", base, message, help)]
    return faults + _check_version(exports[-1])


def _check_version(folder: str) -> list[Finding]:
    from servedebug.lint.tfserving.exports import check_export  # protobuf, which Triton's models don't need

    return check_export(folder)
