"""Each served version's model file: finding it, completing the config from it, and holding the config to it."""

from servedebug.core.findings import Effect
from servedebug.formats.proto.text_blocks import Block
from servedebug.lint.folders import file_fault
from servedebug.lint.triton.completion import complete_as_onnx_runtime, complete_as_tensorflow
from servedebug.lint.triton.layout import find_model_file
from servedebug.lint.triton.matching import check_against
from servedebug.lint.triton.python.model import check_python
from servedebug.lint.triton.schema import NO_TYPE
from servedebug.lint.triton.subject import ASK_THE_SERVER, SIDES, Subject

_BACKENDS_WITH_A_FILE = ("onnxruntime", "tensorflow", "tensorrt", "pytorch", "python")


def files_are_made_elsewhere(subject: Subject) -> bool:
    """A repository agent may fetch or decrypt the files; the checksum agent only reads them."""
    return any(agent["name"] != "checksum" for agent in subject.config["model_repository_agents"]["agents"])


def check_model_file(subject: Subject, version: int | None) -> None:
    """Without a version, applies what holds whatever the file is."""
    path = None
    if version is not None and _has_usual_file(subject):
        path = find_model_file(subject, version)
    subject.interface = None
    label = subject.filename if len(subject.served) < 2 else f"{version}/{subject.filename}"
    if not _read(subject, path, label):
        _allow_for_completion(subject)


def _has_usual_file(subject: Subject) -> bool:
    config = subject.config
    if not subject.backend:
        return False
    if subject.backend not in _BACKENDS_WITH_A_FILE:
        subject.doubt(
            config.at("backend"), f"the host must have the {subject.backend} backend, whose files we don't read"
        )
    elif config["runtime"] and not config["runtime"].startswith(f"libtriton_{subject.backend}."):
        subject.doubt(config.at("runtime"), f"the runtime {config['runtime']} decides what files the model needs")
    elif "cc_model_filenames" in config:
        subject.doubt(config.at("cc_model_filenames"), "which file is loaded hangs on the host's GPU")
    elif subject.backend == "python" and subject.platform.startswith("tensorflow_"):
        subject.doubt(config.at("platform"), "the Python backend must have a handler for this platform")
    else:
        return not files_are_made_elsewhere(subject)
    return False


def _read(subject: Subject, path: str | None, label: str) -> bool:
    """Whether the config is now as auto-completion leaves it. Each format's reader is imported on first use."""
    if subject.backend == "python":
        if path:
            (subject.run_python or check_python)(subject, path)
        return bool(path)
    if subject.platform == "pytorch_libtorch" and not subject.config["runtime"].endswith(".py"):
        from servedebug.lint.triton.torch_file import check_torchscript

        check_torchscript(subject, path, label)
        return True
    if path is None:
        return False
    if subject.backend == "onnxruntime":
        from servedebug.lint.triton.onnx_file import read_interface

        interface, complete = read_interface(subject, path, label), complete_as_onnx_runtime
    elif subject.platform == "tensorflow_savedmodel":
        from servedebug.lint.triton import saved_model_file

        interface, complete = saved_model_file.read_interface(subject, path, label), complete_as_tensorflow
    else:
        message = f"we don't read {label}"
        if subject.backend == "tensorrt":
            message += ", which loads only on the kind of GPU and the TensorRT release that it was built for"
        subject.add(file_fault("load-unchecked", path, message, ASK_THE_SERVER, Effect.UNKNOWN))
        return False
    if interface is None:
        return False
    subject.interface = interface
    complete(subject, interface)
    check_against(subject, interface)
    return True


def _starts_with_batch(tensor: Block) -> bool:
    dims = tensor["dims"]
    return len(dims) > 1 and dims[0] in (-1, 1)


def _allow_for_completion(subject: Subject) -> None:
    """Notes what the backend may still fill in, from a file that we haven't read."""
    config = subject.config
    has_both_sides = all(config[side] for side in SIDES)
    tensors = config["input"] + config["output"]
    is_complete = has_both_sides and all(each["dims"] and each["data_type"] != NO_TYPE for each in tensors)
    if subject.backend == "onnxruntime":
        may_change = not has_both_sides
    elif subject.platform == "tensorflow_graphdef":
        may_change = False
    elif subject.backend in ("tensorflow", "tensorrt"):
        # These turn batching on where the dims leave out the model's first size.
        may_batch = subject.batches is False and not all(map(_starts_with_batch, config["input"]))
        may_change = may_batch or not is_complete
    else:
        may_change = subject.backend == "vllm" or not is_complete
    if may_change:
        subject.completes_unseen = True
        subject.provisional = subject.provisional or "Triton completes the config from a model that we can't read here"
