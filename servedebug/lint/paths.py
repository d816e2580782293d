"""Which rules apply to each path that `lint` is given."""

import os
from collections.abc import Sequence
from dataclasses import replace

from servedebug.core.findings import Effect, faults_in
from servedebug.formats.files import read_text
from servedebug.lint.folders import TFSERVING, ModelVerdict, contents, file_fault, own_name, subfolders
from servedebug.lint.kinds import Kind, is_checkpoint, kind_of, needs_export, not_read, other_servers_file
from servedebug.lint.launch import linting as launch
from servedebug.lint.projects import lint_found
from servedebug.lint.scan import Found, is_project, scan
from servedebug.lint.settings import LintSettings
from servedebug.lint.stand_ins import StandInFolders, at_known_places
from servedebug.lint.tfserving import linting as tfserving
from servedebug.lint.tfserving.folders import FILES, KERAS_SUFFIXES
from servedebug.lint.triton import linting as triton
from servedebug.lint.triton.inspection import Inspector, parent_of
from servedebug.lint.triton.layout import WEIGHT_SUFFIXES
from servedebug.lint.triton.subject import CONFIG


def lint_paths(paths: Sequence[str], settings: LintSettings) -> list[ModelVerdict]:
    """The folders that are named may be repositories of one server, so an ensemble's steps are sought in them all."""
    inspector = Inspector.of(settings, [path for path in paths if os.path.isdir(path) and not triton.owner_of(path)])
    verdicts = []
    for path in paths:
        lint = _lint_folder if os.path.isdir(path) else _lint_file
        verdicts += lint(path, inspector, settings)
    return verdicts


def _lint_file(path: str, inspector: Inspector, settings: LintSettings) -> list[ModelVerdict]:
    kind, name = kind_of(path), os.path.basename(path)
    if kind in (Kind.MODEL_LIST, Kind.BATCHING):
        return [tfserving.lint_file(path)]
    if kind is Kind.ARCHIVE and not name.endswith(WEIGHT_SUFFIXES) and not triton.owner_of(path):
        return _lint_archive(path, settings)
    if marker := other_servers_file([name]):
        raise not_read(path, marker)
    is_of_a_model = kind is not None or name.endswith((*WEIGHT_SUFFIXES, ".pbtxt"))
    if not is_of_a_model and (verdicts := launch.lint_file(path, settings)):
        return verdicts
    if triton.owner_of(path):
        return [triton.lint_model(inspector, path)]
    if name in FILES and kind is not Kind.TRITON_CONFIG:
        return tfserving.lint_folder(parent_of(path), settings)
    if kind in (Kind.FROZEN_GRAPH, Kind.CHECKPOINT):
        return [ModelVerdict(path, name, [needs_export(path, kind)], TFSERVING)]
    if name.endswith(KERAS_SUFFIXES):
        return [tfserving.lint_keras_file(path)]
    if kind is Kind.TRITON_CONFIG:
        return [triton.lint_lone_config(inspector, path, read_text(path))]
    if name.endswith(WEIGHT_SUFFIXES) and not name.endswith((".pb", ".ts")):
        return [triton.lint_loose_file(path)]
    raise not_read(path)


def _lint_folder(path: str, inspector: Inspector, settings: LintSettings) -> list[ModelVerdict]:
    """A folder that is evidently served as it is gets that server's rules. Any other is searched."""
    names = contents(path)
    marker = other_servers_file(names) if CONFIG not in names else None
    if marker and not is_project(path):
        raise not_read(path, marker)
    has_versions = any(name.isdecimal() for name in subfolders(path))
    if triton.owner_of(path) and (has_versions or not is_project(path)):
        return [triton.lint_model(inspector, path)]
    found = scan(path)
    if not is_project(path) or _holds_only_models(path, found):
        verdicts = _lint_as_served(path, found, inspector, settings)
        if verdicts:
            verdicts += [tfserving.lint_file(file) for file in found.serving_files]
            return verdicts + _worth_saying(launch.lint_project(found.files, settings))
    launches = launch.lint_project(found.files, settings)
    verdicts = _note_of_level(path, found) + lint_found(found, settings) + _worth_saying(launches)
    if not (verdicts or found.checkpoints):
        verdicts = launches  # the project serves models that it doesn't hold
    return verdicts or _lint_without_models(path, found)


def _worth_saying(launches: list[ModelVerdict]) -> list[ModelVerdict]:
    """Notes on each command that we can't follow would bury the project's faults."""
    return [each for each in launches if each.model or faults_in(each.findings)]


def _note_of_level(path: str, found: Found) -> list[ModelVerdict]:
    """The path may be the one that Triton is given, which wouldn't find these models."""
    repositories = set(map(parent_of, found.triton_models))
    if is_project(path) or len(repositories) != 1 or path in repositories:
        return []
    help = f"Give Triton the folder that holds the models: {repositories.pop()}."
    note = file_fault(
        "wrong-layout", path, "this is above the repository, so Triton can't be given it", help, Effect.NOTE
    )
    return [ModelVerdict(path, None, [note], what="project")]


def _holds_only_models(path: str, found: Found) -> bool:
    """A repository stays one with a README in it, or when it is a checkout of its own."""
    visible = {os.path.normpath(os.path.join(path, name)) for name in subfolders(path) if not name.startswith(".")}
    return bool(visible) and visible == set(found.triton_models)


def _lint_as_served(path: str, found: Found, inspector: Inspector, settings: LintSettings) -> list[ModelVerdict]:
    """Nothing if the models lie deeper than a server would look."""
    if found.triton_models:
        return triton.lint_repository(inspector, path) if _is_one_repository(path, found, inspector) else []
    if found.foreign:
        return []
    if not found.has_models and triton.is_repository(path):
        return triton.lint_repository(inspector, path)
    are_near = all(path in (each, parent_of(each)) for each in found.bases + found.exports)
    if (found.has_models and are_near) or tfserving.is_one_model(path):
        return tfserving.lint_folder(path, settings)
    if not (found.has_models or found.checkpoints) and triton.is_model_without_config(path):
        return [triton.verdict_of(inspector.model(path))]
    return []


def _is_one_repository(path: str, found: Found, inspector: Inspector) -> bool:
    deeper = [each for each in found.triton_models if parent_of(each) != path]
    are_misplaced = all(
        parent_of(parent_of(each)) == path and triton.is_nested_in_itself(inspector, each) for each in deeper
    )
    return are_misplaced and all(parent_of(base) == path for base in found.bases)


def _lint_without_models(path: str, found: Found) -> list[ModelVerdict]:
    checkpoints = found.checkpoints or ([path] if is_checkpoint(contents(path)) else [])
    if checkpoints:
        return [
            ModelVerdict(each, own_name(each), [needs_export(each, Kind.CHECKPOINT)], TFSERVING) for each in checkpoints
        ]
    if found.foreign:
        raise not_read(*found.foreign[0])
    visible = [os.path.join(path, name) for name in contents(path) if not name.startswith(".")]
    for file in visible:
        if file.endswith(".pb") and kind_of(file) is Kind.FROZEN_GRAPH:
            return [ModelVerdict(path, own_name(path), [needs_export(file, Kind.FROZEN_GRAPH)], TFSERVING)]
    if visible and not all(map(os.path.isdir, visible)):
        raise not_read(path)
    help = f"A repository has a folder for each model, with {CONFIG} and a version folder: MODEL/1/model.onnx."
    return [ModelVerdict(path, None, [file_fault("wrong-layout", path, "there is no model in this folder", help)])]


def _lint_archive(path: str, settings: LintSettings) -> list[ModelVerdict]:
    """As SageMaker serves it: Triton in explicit mode, or TF Serving on each numbered SavedModel."""
    from servedebug.lint.archives import unpack

    with StandInFolders() as stand_ins:
        folder = stand_ins.new_path(os.path.basename(path))
        stand_ins.make_folder(folder, path)
        unpack(path, folder)
        found = scan(folder)
        if folder in found.triton_models:
            verdicts = [_lint_model_at_top(folder, settings)]
        elif found.has_models:
            verdicts = lint_found(replace(found, exports=[]), settings, warns_of_strays=False)
            verdicts += [] if verdicts else [tfserving.lint_base(export, settings) for export in found.exports]
        elif found.checkpoints:
            verdicts = _lint_without_models(folder, found)
        else:
            raise not_read(path, found.foreign[0][1] if found.foreign else None)
        return list(map(at_known_places, verdicts))


def _lint_model_at_top(folder: str, settings: LintSettings) -> ModelVerdict:
    verdict = triton.verdict_of(Inspector.of(settings).model(folder))
    message = "the model's files are at the top of the archive, which only a multi-model endpoint takes"
    fault = file_fault("wrong-layout", folder, message, "Pack the model's folder, not what is in it.", Effect.RISKY)
    return verdict._replace(findings=[fault, *(each for each in verdict.findings if each.code != "config-name")])
