"""Finding the models in a checkout, and the files that say how they are served."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field

from servedebug.core.progress import progress
from servedebug.lint.folders import contents, first_bytes
from servedebug.lint.kinds import Kind, is_checkpoint, is_tfserving_file, kind_of, other_servers_file
from servedebug.lint.tfserving.folders import FILES, model_file
from servedebug.lint.triton.layout import WEIGHT_SUFFIXES
from servedebug.lint.triton.subject import CONFIG

_PASSED_OVER = ("node_modules", "__pycache__", "site-packages", "dist-packages")
_PROJECT_FILES = re.compile(
    r"\.git|\.github|\.gitignore|(README|Dockerfile|Makefile|LICENSE).*|pyproject\.toml|setup\.py|requirements.*\.txt"
    r"|(docker-)?compose.*\.ya?ml",
    re.I,
)
# Without a config, only these tell a Triton model. A model.pt in a numbered folder is as often a training run's.
_TRITON_FILES = {"model.onnx", "model.plan", "model.savedmodel", "model.graphdef"}
_EXPORT_FILES = {*FILES, "keras_metadata.pb", "fingerprint.pb"}
_RESULT_ENDS = (".log", ".txt", ".csv", ".json", ".yaml", ".png")
_SERVING_FILE = re.compile(r".*(\.conf(ig)?|(config|batch|model)[^.]*(\.(txt|pbtxt|cfg))?)", re.I)
_SERVING_ENDS = (".config", ".conf", ".txt", ".pbtxt", ".cfg", "config", "parameters")


@dataclass
class Found:
    root: str
    triton_models: list[str] = field(default_factory=list)
    bases: list[str] = field(default_factory=list)  # of TF Serving, each with numbered SavedModels
    exports: list[str] = field(default_factory=list)  # SavedModels in no numbered folder
    serving_files: list[str] = field(default_factory=list)  # TF Serving's model configs and batching files
    checkpoints: list[str] = field(default_factory=list)
    foreign: list[tuple[str, str]] = field(default_factory=list)  # another server's folder, and the file that tells
    files: list[tuple[str, list[str]]] = field(default_factory=list)  # each folder outside the models, and its files

    @property
    def has_models(self) -> bool:
        return bool(self.triton_models or self.bases or self.exports)


def is_project(folder: str) -> bool:
    """Whether it has the files of a checkout's root, which a folder that is only served seldom has."""
    return any(map(_PROJECT_FILES.fullmatch, contents(folder)))


def scan(root: str) -> Found:
    """A linked folder may be a model, and isn't searched further. Nor are hidden folders and installed packages."""
    found, waiting = Found(root), [(root, False)]
    with progress("folders") as advance:
        while waiting:
            folder, is_link = waiting.pop()
            links, files = _listing(folder)
            folders = sorted(name for name in links if not name.startswith(".") and name not in _PASSED_OVER)
            if _visit(found, folder, folders, files) and not is_link:
                start = "" if folder == os.curdir else folder
                waiting += [(os.path.join(start, name), links[name]) for name in reversed(folders)]
            advance(1)
    return found


def _listing(folder: str) -> tuple[dict[str, bool], list[str]]:
    """Each folder in it with whether it is a link, and its files. One that can't be listed has neither."""
    folders, files = {}, []
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            # Asking a link that leads in a circle would raise.
            is_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
            if is_folder:
                folders[entry.name] = entry.is_symlink()
            else:
                files.append(entry.name)
    return folders, files


def _visit(found: Found, folder: str, folders: list[str], files: list[str]) -> bool:
    """Notes what the folder is, and says whether to search below it."""
    if "pyvenv.cfg" in files or "conda-meta" in folders:
        return False
    versions = {name: contents(os.path.join(folder, name)) for name in folders if name.isdecimal()}
    marker = other_servers_file(files)
    if marker and CONFIG not in files:
        found.foreign.append((folder, marker))
        if not is_project(folder):
            return False
    models = _list_for(found, folder, versions, files)
    if models is not None:
        models.append(folder)
        folders[:] = [name for name in folders if name not in versions]
    found.files.append((folder, files))
    found.serving_files += _serving_files(folder, files)
    return True


def _list_for(found: Found, folder: str, versions: dict[str, list[str]], files: list[str]) -> list[str] | None:
    """The list of models that the folder belongs in, if any. `versions` has the contents of each numbered folder."""
    if CONFIG in files:
        kind = kind_of(os.path.join(folder, CONFIG))
        if kind is Kind.TRITON_CONFIG or (versions and kind is None):
            return found.triton_models
    has_a_model = any(_holds_triton_model(folder, version, names) for version, names in versions.items())
    if has_a_model and not any(map(_is_only_a_run, versions.values())):
        return found.triton_models
    if any(_holds_export(os.path.join(folder, version), names) for version, names in versions.items()):
        return found.bases
    if any(name in files for name in FILES) and model_file(folder) and not folder.endswith("model.savedmodel"):
        return found.exports
    if "checkpoint" in files and is_checkpoint(files):
        return found.checkpoints
    return None


def _is_only_a_run(names: list[str]) -> bool:
    """Training runs are numbered too, and leave logs or metrics in folders that have no model."""
    has_results = any(name.endswith(_RESULT_ENDS) for name in names)
    return has_results and not any(name.endswith((*WEIGHT_SUFFIXES, ".py", CONFIG)) for name in names)


def _holds_export(folder: str, names: list[str]) -> bool:
    weights = contents(os.path.join(folder, "variables")) if "variables" in names else []
    return any(name.startswith("variables.") for name in weights) or not _EXPORT_FILES.isdisjoint(names)


def _holds_triton_model(folder: str, version: str, names: list[str]) -> bool:
    if _holds_export(os.path.join(folder, version), names) or other_servers_file(names):
        return False
    if CONFIG in names and not any(name.isdecimal() for name in names):  # it strayed into the version folder
        return kind_of(os.path.join(folder, version, CONFIG)) is Kind.TRITON_CONFIG
    if "model.py" in names:
        return b"TritonPythonModel" in (first_bytes(os.path.join(folder, version, "model.py"), 1 << 20) or b"")
    return not _TRITON_FILES.isdisjoint(names)


def _serving_files(folder: str, files: list[str]) -> list[str]:
    """Only a file with a likely name is opened."""
    names = sorted(name for name in files if name.endswith(_SERVING_ENDS) and _SERVING_FILE.fullmatch(name))
    paths = (os.path.normpath(os.path.join(folder, name)) for name in names)
    return [path for path in paths if is_tfserving_file(path)]
