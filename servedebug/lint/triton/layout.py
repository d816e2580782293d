"""A model's folder: its name, its versions, and the model's file in each."""

import os
import re

from servedebug.core.findings import Effect
from servedebug.core.text import listing, quote
from servedebug.lint.folders import contents, file_fault, stand_in_fault, subfolders
from servedebug.lint.kinds import is_tfserving_file
from servedebug.lint.stand_ins import known_as
from servedebug.lint.tfserving.folders import KERAS_SUFFIXES
from servedebug.lint.triton.backends import FORMATS
from servedebug.lint.triton.subject import CONFIG, Subject

_LEADING_NUMBER = re.compile(r"\s*[+-]?[0-9]{1,18}")
_VERSION_LIKE = re.compile(r"(v|ver|version)?[-_ ]?[0-9][0-9._]*", re.I)
_MODEL_SUFFIXES = {
    "model.onnx": (".onnx",),
    "model.pt": (".pt", ".pth", ".ts", ".torchscript"),
    "model.plan": (".plan", ".engine", ".trt"),
    "model.savedmodel": (".savedmodel", "saved_model.pb"),
    "model.graphdef": (".graphdef", ".pb"),
    "model.py": (".py",),
}
WEIGHT_SUFFIXES = tuple(suffix for suffixes in _MODEL_SUFFIXES.values() for suffix in suffixes if suffix != ".py")


def version_number(name: str) -> int | None:
    """Triton reads a folder's leading number and ignores the rest, unless it has a leading zero."""
    match = _LEADING_NUMBER.match(name)
    if match is None or (len(name) > 1 and name.startswith("0")):
        return None
    return int(match[0])


def loose_model_files(folder: str) -> list[str]:
    return [name for name in contents(folder) if name == "model.py" or name.endswith(WEIGHT_SUFFIXES)]


def is_model(folder: str) -> bool:
    """Whether it is evidently one model's folder: it has a config, or a model in a version folder."""
    config = os.path.join(folder, CONFIG)
    if os.path.isfile(config) and not is_tfserving_file(config):
        return True
    versions = (name for name in subfolders(folder) if _VERSION_LIKE.fullmatch(name))
    for version in versions:
        names = [name for name in contents(os.path.join(folder, version)) if not name.endswith(KERAS_SUFFIXES)]
        if any(name.startswith("model.") or name.endswith((".onnx", ".plan", ".pt")) for name in names):
            return True
    return False


def find_versions(subject: Subject) -> None:
    numbers = {version_number(name) for name in subfolders(subject.path())}
    subject.on_disk = sorted(number for number in numbers if number is not None)
    policy = subject.config["version_policy"]
    if "specific" in policy and not policy["specific"].unknown:
        subject.served = [number for number in subject.on_disk if number in policy["specific"]["versions"]]
    elif "latest" in policy and not policy["latest"].unknown:
        newest_first = subject.on_disk[::-1]
        subject.served = sorted(newest_first[: policy["latest"]["num_versions"]])
    elif "version_policy" in subject.config and not ("latest" in policy or "specific" in policy):
        subject.served = subject.on_disk  # `all`, and also an empty policy
    else:
        subject.served = subject.on_disk[-1:]


def check_name(subject: Subject) -> None:
    written = subject.config["name"]
    if written and written != subject.name and "name" not in subject.config.unknown:
        message = f"{CONFIG} names the model {quote(written)}, and its folder is {quote(subject.name)}"
        help = f"Write name: {quote(subject.name)}, or rename the folder to {quote(written)}."
        subject.refuse("config-name", subject.config.at("name"), message, help)


def check_versions(subject: Subject) -> None:
    if not subject.on_disk:
        _refuse_no_version(subject)
        return
    if subject.served and subject.served[0] < 0:
        subject.doubt(None, f"version {subject.served[0]} is negative, on which Triton can hang", "Rename it to 1.")
    policy = subject.config["version_policy"]
    present = ", ".join(map(str, subject.on_disk))
    if "latest" in policy and not subject.served:
        help = "Write latest { num_versions: 1 }."
        subject.refuse("version-policy", policy.at("latest"), "version_policy asks for the latest 0 versions", help)
    if "specific" not in policy or policy["specific"].unknown:
        return
    absent = [str(number) for number in policy["specific"]["versions"] if number not in subject.on_disk]
    if absent or not subject.served:
        message = f"version_policy asks for version {', '.join(absent) or 'none'}, and the folders are {present}"
        help = f"Write specific {{ versions: [ {present} ] }}, or add the folder."
        effect = Effect.ALTERED if subject.served else Effect.REFUSED
        subject.report(effect, "version-policy", policy["specific"].at("versions"), message, help)


def _refuse_no_version(subject: Subject) -> None:
    folder, first = subject.path(), known_as(subject.path("1"))
    names = subfolders(folder)
    nested = [name for name in names if is_model(subject.path(name)) and not _VERSION_LIKE.fullmatch(name)]
    holders = [name for name in names if name not in nested and loose_model_files(subject.path(name))]
    misnamed = [name for name in names if _VERSION_LIKE.fullmatch(name) or name in holders]
    loose = loose_model_files(folder)
    code, problem = "wrong-layout", "the model has no version folder"
    if misnamed:
        problem += f": Triton ignores {listing(misnamed)}, and takes only a plain number without leading zeros"
        help = f"Rename {quote(misnamed[-1])} to a number, such as 1."
    elif nested:
        problem += f": the model is one level deeper, in {subject.name}/{nested[0]}"
        inner = known_as(subject.path(nested[0]))
        help = f"Move {inner} up into the repository, or serve {known_as(folder)} as the repository."
    elif loose and not subject.is_ensemble:
        problem += f": {loose[0]} lies in the model's own folder"
        help = f"Move it to {os.path.join(first, subject.filename or loose[0])}."
    elif subject.is_ensemble:
        code, help = "no-version", f"An ensemble needs one too. Create {first}, with a file in it so that Git keeps it."
    elif subject.text is None:
        code, problem = "no-version", "Triton takes this folder for a model, and it has no config and no version folder"
        help = f"Move it out of the repository, or put a model in {first}."
    else:
        code, help = "no-version", f"Put the model in {os.path.join(first, subject.filename)}."
    subject.add(file_fault(code, folder, problem, help))


def find_model_file(subject: Subject, version: int) -> str | None:
    """The file or folder that the backend will open; None, with a finding, where it isn't there."""
    folder = subject.path(str(version))
    path = os.path.join(folder, subject.filename)
    if not os.path.isdir(folder):
        actual = next(name for name in subfolders(subject.path()) if version_number(name) == version)
        message = f"Triton takes the folder {quote(actual)} for version {version}, and then looks in {version}/"
        help = f"Rename it to {version}, or to a name that starts with no digit."
        subject.add(file_fault("wrong-layout", subject.path(actual), message, help))
        return None
    if not os.path.exists(path):
        _refuse_absent_file(subject, version)
        return None
    if fault := stand_in_fault(path):
        subject.add(fault)
        return None
    return path


def _look_alikes(subject: Subject, folder: str) -> list[str]:
    """Files of the backend's kind in the version folder, one level below it, or beside the config."""
    usual = (format_.filename for format_ in FORMATS if format_.backend == subject.backend)
    suffixes = tuple(suffix for name in usual for suffix in _MODEL_SUFFIXES.get(name, ()))
    found = [os.path.join(folder, name) for name in contents(folder) if name.lower().endswith(suffixes)]
    for place in (*(os.path.join(folder, name) for name in subfolders(folder)), subject.path()):
        names = (name for name in contents(place) if name in (subject.filename, "saved_model.pb"))
        found += [os.path.join(place, name) for name in names]
    return found


def _refuse_absent_file(subject: Subject, version: int) -> None:
    folder = subject.path(str(version))
    path = os.path.join(folder, subject.filename)
    message = f"version {version} has no {subject.filename}"
    at = subject.config.at("default_model_filename")
    alikes = _look_alikes(subject, folder)
    if not alikes:
        help = f"Put the model at {known_as(path)}."
        if len(subject.on_disk) > 1:
            help = f"Put the model at {known_as(path)}, or remove the folder {version}."
        subject.add(file_fault("missing-model-file", path, message, help))
        return
    alike = alikes[0]
    message += f", and {os.path.relpath(alike, subject.path())} isn't where Triton looks"
    if alike.endswith("saved_model.pb"):
        help = f"Move saved_model.pb and its variables folder into {known_as(path)}."
    elif os.path.dirname(alike) == folder:
        help = f"Rename it to {subject.filename}, or write default_model_filename: {quote(os.path.basename(alike))}."
    else:
        help = f"Move it to {known_as(path)}."
    if at is None:
        subject.add(file_fault("wrong-layout", alike, message, help))
    else:
        subject.refuse("wrong-layout", at, message, help)


def check_side_file(subject: Subject, at: int | None, relative: str, what: str, least_size: int = 0) -> None:
    """A file that the config names, from the model's folder."""
    if subject.folder is None:
        return
    path = subject.path(relative.lstrip("/"))  # Triton joins even an absolute path to the folder
    if not os.path.exists(path):
        name = os.path.basename(relative)
        strays = [each for each in ("", *subfolders(subject.path())) if os.path.isfile(subject.path(each, name))]
        help = f"Put it at {known_as(path)}."
        if strays:
            help = f"Move {known_as(subject.path(strays[0], name))} to {known_as(path)}."
        subject.refuse("missing-file", at, f"{what} {quote(relative)} isn't in the model's folder", help)
    elif os.path.isfile(path) and (size := os.path.getsize(path)) < least_size:
        message = f"{what} {quote(relative)} has {size:,} bytes, and its type and dims need {least_size:,}"
        subject.refuse("missing-file", at, message, "Write the raw values of one sample, as with array.tofile(path).")
