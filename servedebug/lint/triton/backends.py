"""Which backend runs a model, and under what name it looks for the model's file."""

import os
from typing import NamedTuple

from servedebug.core.findings import Effect
from servedebug.core.text import bare, closest, quote
from servedebug.lint.folders import contents, file_fault, subfolders
from servedebug.lint.stand_ins import known_as
from servedebug.lint.triton.subject import CONFIG, Subject
from servedebug.servers.releases import LAST_WITH_TENSORFLOW, release_title, tag_with

ENSEMBLE = "ensemble"


class ModelFormat(NamedTuple):
    backend: str
    platform: str
    filename: str


# In the order in which Triton tries them.
FORMATS = (
    ModelFormat("tensorflow", "tensorflow_savedmodel", "model.savedmodel"),
    ModelFormat("tensorflow", "tensorflow_graphdef", "model.graphdef"),
    ModelFormat("tensorrt", "tensorrt_plan", "model.plan"),
    ModelFormat("onnxruntime", "onnxruntime_onnx", "model.onnx"),
    ModelFormat("openvino", "", "model.xml"),
    ModelFormat("pytorch", "pytorch_libtorch", "model.pt"),
    ModelFormat("pytorch", "torch_aoti", "model.pt2"),
    ModelFormat("python", "", "model.py"),
)
_OTHER_BACKENDS = ("dali", "fil", "vllm", "tensorrtllm", "identity", "repeat", "square")
_KNOWN_BACKENDS = {*(format_.backend for format_ in FORMATS), *_OTHER_BACKENDS}
# What people write for a backend, and no server has.
_MISNOMERS = {
    **{bare(format_.platform): format_.backend for format_ in FORMATS if format_.platform},
    **{bare(backend): backend for backend in _KNOWN_BACKENDS},
    **dict.fromkeys(("onnx", "ort"), "onnxruntime"),
    **dict.fromkeys(("torch", "torchscript", "libtorch"), "pytorch"),
    **dict.fromkeys(("tf", "savedmodel", "keras"), "tensorflow"),
    **dict.fromkeys(("trt", "plan"), "tensorrt"),
    **dict.fromkeys(("py", "python3"), "python"),
}


def settle_backend(subject: Subject) -> None:
    """Fills in the subject's backend, platform and file name as Triton does, and reports what stops that."""
    config = subject.config
    if config.unknown & {"backend", "platform", "default_model_filename"}:
        subject.completes_unseen = True
        return
    subject.backend, subject.platform = config["backend"], config["platform"]
    subject.filename = config["default_model_filename"]
    if subject.platform == ENSEMBLE or subject.is_ensemble:
        _check_ensemble(subject)
        return
    format_ = _format_of(subject)
    if format_:
        subject.backend = subject.backend or format_.backend
        subject.platform = subject.platform or format_.platform
        subject.filename = subject.filename or format_.filename
    if subject.backend:
        _check_pair(subject)
        _check_installed(subject)
    elif subject.platform:
        _refuse_platform(subject)
    else:
        _guess_from_name(subject)


def _first_folder(subject: Subject) -> str | None:
    """Where Triton looks for a tell-tale file: the first in sort order, whatever its name."""
    names = subfolders(subject.folder) if subject.folder else []
    return names[0] if names else None


def _format_of(subject: Subject) -> ModelFormat | None:
    candidates = [format_ for format_ in FORMATS if subject.backend in ("", format_.backend)]
    if subject.platform:
        named = [format_ for format_ in candidates if format_.platform == subject.platform]
        if named or not subject.backend:
            return next(iter(named), None)
    if subject.backend and subject.backend != "tensorflow":  # its two formats are told apart by the file alone
        return next(iter(candidates), None)
    filenames = [subject.filename]
    if not subject.filename and (first := _first_folder(subject)):
        filenames = contents(subject.path(first))
    return next((format_ for format_ in candidates if format_.filename in filenames), None)


def _check_ensemble(subject: Subject) -> None:
    config = subject.config
    if not subject.is_ensemble:
        help = "Add ensemble_scheduling { step [ ... ] }, or name the backend that runs this model."
        subject.refuse("config-backend", config.at("platform"), "the ensemble has no ensemble_scheduling", help)
    elif subject.platform != ENSEMBLE:
        wrong = next((name for name in ("platform", "backend") if config[name]), "ensemble_scheduling")
        message = 'a model with ensemble_scheduling needs the platform "ensemble", and no backend'
        subject.refuse("config-backend", config.at(wrong), message, 'Write platform: "ensemble" alone.')
    elif subject.backend:
        help = 'Remove backend, and keep platform: "ensemble".'
        subject.refuse("config-backend", config.at("backend"), "an ensemble can't have a backend", help)
    subject.backend = subject.filename = ""


def _check_pair(subject: Subject) -> None:
    platforms = [format_.platform for format_ in FORMATS if format_.backend == subject.backend and format_.platform]
    if not platforms or subject.platform in platforms:
        return
    help = f"Write platform: {quote(platforms[0])}."
    if subject.platform:
        message = f"the platform {quote(subject.platform)} doesn't go with the backend {quote(subject.backend)}"
        subject.refuse("config-backend", subject.config.at("platform"), message, help)
    elif _holds_a_model(subject):
        message = "the tensorflow backend needs a platform, and Triton finds no model.savedmodel to tell it by"
        subject.refuse("config-backend", subject.config.at("backend"), message, help)
    else:
        subject.platform, subject.filename = platforms[0], subject.filename or FORMATS[0].filename


def _holds_a_model(subject: Subject) -> bool:
    """Whether a version folder has any file that isn't hidden; a checkout without weights has none."""
    names = (name for version in subject.on_disk for name in contents(subject.path(str(version))))
    return any(not name.startswith(".") for name in names)


def _brings_own_backend(subject: Subject, backend: str) -> bool:
    folders = ["", *map(str, subject.on_disk)]
    library = f"libtriton_{backend}.so"
    return bool(subject.config["runtime"]) or any(os.path.exists(subject.path(each, library)) for each in folders)


def _check_shipped(subject: Subject) -> None:
    """Whether NVIDIA's image has the backend. An image whose backends aren't established may have any."""
    backend, release, image = subject.backend, subject.release, subject.image
    at = subject.config.at("backend" if "backend" in subject.config else "platform")
    if release is None:
        if backend == "tensorflow":
            message = "Triton's images since 25.03 lack the TensorFlow backend"
            subject.report(Effect.NOTE, "config-backend", at, message, "Use 25.02 or earlier, or export to ONNX.")
        return
    tag = tag_with(backend, release)
    if tag is None or _brings_own_backend(subject, backend):
        return
    is_dropped = backend == "tensorflow" and release > LAST_WITH_TENSORFLOW
    help = f"Use the image {tag}, which has it."
    if is_dropped:
        help = f"Use the image {tag}, the last that has it, or export the model to ONNX."
    if image and image.backends is not None:
        if backend not in image.backends:
            subject.refuse("config-backend", at, f"the image {image.tag} has no {backend} backend", help)
    elif is_dropped and image:
        subject.doubt(at, "the server must have a TensorFlow backend, which Triton's images lack since 25.03", help)
    elif is_dropped:
        subject.refuse("config-backend", at, f"{release_title(release)} has no {backend} backend", help)


def _check_installed(subject: Subject) -> None:
    backend, at = subject.backend, subject.config.at("backend")
    if backend in _KNOWN_BACKENDS:
        _check_shipped(subject)
        return
    meant = _MISNOMERS.get(bare(backend)) or closest(backend, _KNOWN_BACKENDS, 0.88)
    # A backend with a suffix, such as python2 or onnxruntime_gpu, may well be someone's own build.
    is_variant = meant and backend.startswith(meant) and bare(backend) not in _MISNOMERS
    if backend == ENSEMBLE:
        help = 'Name the backend that runs it. An ensemble has platform: "ensemble" and an ensemble_scheduling.'
        subject.refuse("config-backend", at, 'there is no backend "ensemble"', help)
    elif meant and not is_variant and not _brings_own_backend(subject, backend):
        message = f"Triton has no backend {quote(backend)}"
        subject.refuse("config-backend", at, message, f"Write backend: {quote(meant)}.")
        subject.backend, subject.filename = meant, subject.config["default_model_filename"]
        if format_ := _format_of(subject):  # so that the rest is checked as it was meant
            subject.platform, subject.filename = format_.platform, subject.filename or format_.filename


def _refuse_platform(subject: Subject) -> None:
    if subject.platform == "libtorch":  # recent releases take it for pytorch_libtorch
        subject.doubt(subject.config.at("platform"), 'few releases know "libtorch"', 'Write backend: "pytorch".')
        return
    meant = _MISNOMERS.get(bare(subject.platform))
    platform = closest(subject.platform, [format_.platform for format_ in FORMATS] + [ENSEMBLE])
    if meant and meant != "tensorflow":
        help = f"Write backend: {quote(meant)} in its place."
    elif meant or platform:
        help = f"Write platform: {quote(platform or FORMATS[0].platform)}."
    else:
        help = 'Name the backend, such as backend: "python" or backend: "onnxruntime".'
    message = f"Triton has no platform {quote(subject.platform)}, and the config names no backend"
    subject.refuse("config-backend", subject.config.at("platform"), message, help)


def _refuse_empty(subject: Subject) -> None:
    """The absent files are the fault: with them, Triton could tell the backend."""
    for version in subject.served[-1:]:
        folder = subject.path(str(version))
        message = f"version {version} holds no model, and no backend is named"
        help = f"Put the model in {known_as(folder)}, such as model.onnx."
        subject.add(file_fault("missing-model-file", folder, message, help))


def _guess_from_name(subject: Subject) -> None:
    """As a last resort, Triton takes what follows the first dot of the model's name for the backend."""
    suffix = subject.name.partition(".")[2]
    if not subject.filename and (suffix in _KNOWN_BACKENDS or (suffix and _brings_own_backend(subject, suffix))):
        subject.backend, subject.filename = suffix, f"model.{suffix}"
        _check_pair(subject)
        return
    subject.completes_unseen = True
    if not _holds_a_model(subject):
        _refuse_empty(subject)
        return
    first = _first_folder(subject)
    found = [name for name in contents(subject.path(first or "")) if not name.startswith(".")]
    usual = ", ".join(format_.filename for format_ in FORMATS if format_.platform != "torch_aoti")
    if subject.filename:
        message = f"the config names no backend, and Triton can't tell one from the name {quote(subject.filename)}"
        help = 'Name the backend, such as backend: "onnxruntime".'
    elif first not in [str(version) for version in subject.on_disk]:
        message = f"no backend is named, so Triton looks for the model in the first folder, which is {quote(first)}"
        help = f'Remove that folder, or write the backend in {CONFIG}, such as backend: "onnxruntime".'
    else:
        message = f"no backend is named, and Triton can't tell one from what {first}/ holds: {', '.join(found[:5])}"
        help = f"Rename the model to one of {usual}; or write backend and default_model_filename in {CONFIG}."
    subject.refuse("config-backend", subject.config.at("default_model_filename"), message, help)
