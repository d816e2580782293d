"""`lint` for TF Serving: which models a path stands for, and their layout."""

import os

from servedebug.core.findings import Effect, Finding
from servedebug.core.text import listing
from servedebug.formats.proto.text_blocks import Block
from servedebug.lint.folders import TFSERVING, ModelVerdict, contents, excused, file_fault, own_name, visible_folders
from servedebug.lint.kinds import Kind, is_checkpoint, kind_of, needs_export
from servedebug.lint.settings import LintSettings
from servedebug.lint.stand_ins import known_as
from servedebug.lint.tfserving.folders import KERAS_SUFFIXES, model_file, version_folders

_DEEPEST_SEARCH = 4


def _is_export(folder: str) -> bool:
    """A SavedModel, or what was meant as one."""
    has_parts = any(name == "variables" or name.endswith(KERAS_SUFFIXES) for name in contents(folder))
    return has_parts or model_file(folder) is not None


def _exports_below(path: str) -> list[str]:
    """Those at the first level that has any."""
    level = [path]
    for _ in range(_DEEPEST_SEARCH):
        if exports := list(filter(_is_export, level)):
            return exports
        level = [child for folder in level for child in visible_folders(folder)]
    return []


def is_one_model(path: str) -> bool:
    versions = (os.path.join(path, name) for name in version_folders(path).values())
    return _is_export(path) or any(_exports_below(each) or _needs_export(each) for each in versions)


def lint_folder(path: str, settings: LintSettings) -> list[ModelVerdict]:
    """A version, a model, or a folder of models."""
    if _is_export(path) and own_name(path).isdecimal():
        name = own_name(os.path.join(path, os.pardir))
        return [ModelVerdict(path, name, _check_version(path, settings), TFSERVING)]
    children = visible_folders(path)
    holds_models = any(version_folders(child) for child in children if not own_name(child).isdecimal())
    if _is_export(path) or version_folders(path) or not holds_models:
        return [lint_base(path, settings)]
    return [lint_base(child, settings) for child in children if _exports_below(child)]


def lint_base(base: str, settings: LintSettings) -> ModelVerdict:
    return ModelVerdict(base, own_name(base), check_base(base, settings), TFSERVING)


def lint_unnumbered(folder: str, settings: LintSettings) -> ModelVerdict:
    """A SavedModel that a search found. It may well be mounted or copied into a version folder."""
    message = "the SavedModel is in no numbered folder, which TF Serving needs"
    note = file_fault("load-unchecked", folder, message, "Mount or copy it as MODEL/1.", Effect.UNKNOWN)
    return ModelVerdict(folder, own_name(folder), [note, *_check_version(folder, settings)], TFSERVING)


def lint_keras_file(path: str) -> ModelVerdict:
    help = 'Load it in Keras, and call model.export("MODEL/1").'
    fault = file_fault("wrong-layout", path, "this is a Keras file, and not a SavedModel", help)
    return ModelVerdict(path, os.path.basename(path), [fault], TFSERVING)


def lint_file(path: str) -> ModelVerdict:
    """A model config or a batching file on its own, whose paths are those that the server sees."""
    from servedebug.lint.tfserving.batching import check_batching_file
    from servedebug.lint.tfserving.model_config import read_model_config

    if kind_of(path) is Kind.BATCHING:
        return ModelVerdict(path, None, check_batching_file(path), TFSERVING, what="batching file")
    config = read_model_config(path)
    for entry in [entry for entry in config.entries if entry.labels][:1]:
        message = "a version label stops the server at its start, unless it allows labels for unavailable models"
        help = "Start it with --allow_version_labels_for_unavailable_models."
        config.report(Effect.NOTE, "version-policy", entry.block.at("version_labels"), message, help)
    return ModelVerdict(path, None, config.findings, TFSERVING, what="model config")


def check_base(base: str, settings: LintSettings, policy: Block | None = None) -> list[Finding]:
    """`policy` is a model_version_policy. Without one, the server loads the highest version alone."""
    if versions := version_folders(base):
        served = _served(list(versions), policy)
        faults = [each for number in served for each in _check_version(os.path.join(base, versions[number]), settings)]
        return _policy_faults(base, list(versions), policy, settings) + faults
    exports = _exports_below(base)
    first = known_as(os.path.join(base, "1"))
    if not exports:
        fault = file_fault("no-version", base, "the model has no numbered version folder", f"Export it to {first}.")
        return _needs_export(base) or [excused(fault) if settings.no_weights else fault]
    if exports == [base]:
        message = "the model has no version folder: its files lie in the model's own folder"
        help = f"Move them into {first}."
    else:
        names = listing(os.path.relpath(export, base) for export in exports)
        message = f"the model has no version folder: TF Serving takes only a plain number, and ignores {names}"
        last = known_as(exports[-1])
        help = f"Rename {last} to {first}; or, if these are separate models, give each a version folder."
    return [file_fault("wrong-layout", base, message, help), *_check_version(exports[-1], settings)]


def _served(versions: list[int], policy: Block | None) -> list[int]:
    if policy and "all" in policy:
        return versions
    if policy and "specific" in policy:
        return [number for number in versions if number in policy["specific"]["versions"]]
    count = policy["latest"]["num_versions"] if policy else 1
    return versions[-max(count, 1) :]


def _policy_faults(base: str, versions: list[int], policy: Block | None, settings: LintSettings) -> list[Finding]:
    if policy is None or "specific" not in policy or policy["specific"].unknown:
        return []
    absent = [number for number in policy["specific"]["versions"] if number not in versions]
    is_served = bool(_served(versions, policy))
    if is_served and not absent:
        return []
    present = ", ".join(map(str, versions))
    message = f"the policy asks for version {', '.join(map(str, absent)) or 'none'}, and the folders are {present}"
    help = f"Write specific {{ versions: [ {present} ] }}, or add the folder."
    fault = file_fault("version-policy", base, message, help, Effect.ALTERED if is_served else Effect.REFUSED)
    return [excused(fault) if settings.no_weights and absent else fault]


def _needs_export(folder: str) -> list[Finding]:
    """For a frozen graph or a checkpoint where a SavedModel should be."""
    names = contents(folder)
    for path in [model_file(folder)] if model_file(folder) else [os.path.join(folder, name) for name in names]:
        if path and path.endswith((".pb", ".pbtxt")) and kind_of(path) is Kind.FROZEN_GRAPH:
            return [needs_export(path, Kind.FROZEN_GRAPH)]
    if is_checkpoint(names) and not model_file(folder):
        return [needs_export(folder, Kind.CHECKPOINT)]
    return []


def _check_version(folder: str, settings: LintSettings) -> list[Finding]:
    from servedebug.lint.tfserving.exports import check_export  # protobuf, which Triton's models don't need

    findings = _needs_export(folder) or check_export(folder)
    return list(map(excused, findings)) if settings.no_weights else findings
