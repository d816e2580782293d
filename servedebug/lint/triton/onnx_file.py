"""What the ONNX Runtime backend makes of a model file."""

import os

from servedebug.core.advice import option
from servedebug.core.errors import UsageError
from servedebug.core.findings import Effect
from servedebug.core.text import listing, quote
from servedebug.formats.onnx.model import BadOnnx, OnnxModel, read_onnx
from servedebug.formats.onnx.parts import DeclaredValue
from servedebug.graphs.onnx.inferred_shapes import output_shapes
from servedebug.graphs.onnx.plan import OnnxGraph
from servedebug.lint.folders import file_fault, stand_in_fault
from servedebug.lint.stand_ins import known_as
from servedebug.lint.triton.interface import Interface, Port
from servedebug.lint.triton.subject import ASK_THE_SERVER, Subject, refused_if
from servedebug.servers.releases import NEWEST_LISTED, OnnxLimits, first_tag_for, onnx_limits, release_title
from servedebug.servers.triton.versions import BASELINE

_UNCHECKED_BEFORE = (2, 5)  # until then, ONNX Runtime let some higher numbers pass
_BUILT_IN_DOMAINS = ("", "ai.onnx.ml", "com.microsoft", "com.microsoft.nchwc")


def read_interface(subject: Subject, path: str, label: str) -> Interface | None:
    """None, with a finding, for a file that the backend can't open."""
    if os.path.isdir(path):  # a folder with the model and its weights
        path = os.path.join(path, "model.onnx")
        if not os.path.exists(path):
            subject.add(file_fault("missing-model-file", path, f"{label} is a folder without a model.onnx", "Add it."))
            return None
    model = _read(subject, path, label)
    if model is None:
        return None
    _check_weights(subject, model, path)
    _check_runtime(subject, model, path, label)
    for side, values in (("input", model.inputs), ("output", model.outputs)):
        for value in values:
            _check_kind(subject, side, value, path, label)
    listed = {tensor["name"] for tensor in subject.config["output"]}
    no_tensors = [value for value in (*model.inputs, *model.outputs) if value.kind != "tensor"]
    if any(value.name in listed or value in model.inputs for value in no_tensors):
        return None
    return interface_of(model, label)._replace(file=path, graph=OnnxGraph(path, model))


def interface_of(model: OnnxModel, label: str) -> Interface:
    inferred = output_shapes(model)
    outputs = {}
    for value in model.outputs:
        found = inferred.get(value.name)
        if found is None:  # no tensor
            continue
        unsure = frozenset(axis for axis, is_sure in enumerate(found.sure) if not is_sure)
        shape = found.shape or ()
        outputs[value.name] = Port(
            value.name, value.dtype, shape, unsure, not found.rank_sure, found.ruled_out, value.size_names
        )
    return Interface(label, _ports(model.inputs), outputs, _ports(model.overridable_inputs))


def _ports(values: tuple[DeclaredValue, ...]) -> dict[str, Port]:
    return {each.name: Port(each.name, each.dtype, each.shape or (), size_names=each.size_names) for each in values}


def _read(subject: Subject, path: str, label: str) -> OnnxModel | None:
    if path.endswith(".ort"):
        subject.add(file_fault("load-unchecked", path, "we don't read the .ort format", ASK_THE_SERVER, Effect.UNKNOWN))
        return None
    try:
        return read_onnx(path)
    except BadOnnx as bad:
        subject.add(stand_in_fault(path) or file_fault("bad-model-file", path, f"{label} {bad.problem}", bad.help))
    except UsageError as error:
        subject.add(file_fault("load-unchecked", path, str(error), ASK_THE_SERVER, Effect.UNKNOWN))
    return None


def _check_weights(subject: Subject, model: OnnxModel, path: str) -> None:
    for location, least_size in model.external_files().items():
        file = os.path.join(os.path.dirname(path), location)
        if not os.path.isfile(file):
            message = f"the model keeps weights in {quote(location)}, which isn't beside it"
            help = f"Copy it to {known_as(file)}. The model stores that name, so the file can't be renamed."
            subject.add(file_fault("missing-model-file", file, message, help))
        elif least_size and (fault := stand_in_fault(file)):
            subject.add(fault)
        elif (size := os.path.getsize(file)) < least_size:
            message = f"{quote(location)} is cut off: it has {size:,} bytes, and the weights need {least_size:,}"
            subject.add(file_fault("bad-model-file", file, message, "Copy or download it again."))


def _check_runtime(subject: Subject, model: OnnxModel, path: str, label: str) -> None:
    """What hangs on the release of ONNX Runtime, and on its plug-ins."""
    _check_limits(subject, model, path, label)
    operators = {(node.domain, node.op) for node in model.graph.nodes if node.domain not in _BUILT_IN_DOMAINS}
    if custom := sorted(f"{domain}:{op}" for domain, op in operators - model.functions):
        message = f"{label} uses operators that ONNX Runtime has only with a plug-in: {listing(custom)}"
        help = "Name their library in model_operations { op_library_filename: ... }, or export without them."
        subject.add(file_fault("load-unchecked", path, message, help, Effect.RISKY))


def _check_limits(subject: Subject, model: OnnxModel, path: str, label: str) -> None:
    needed = OnnxLimits(model.ir_version, model.opsets.get("", 0), model.opsets.get("ai.onnx.ml", 0))
    release = subject.release or BASELINE
    limits = onnx_limits(release)
    if limits.takes(needed):
        return
    over = [row for row in zip(("IR version", "opset", "ai.onnx.ml opset"), needed, limits) if row[1] > row[2]]
    has = " and ".join(f"{name} {number}" for name, number, _ in over)
    most = " and ".join(f"{name} {limit}" for name, _, limit in over)
    tag = first_tag_for(*needed)
    if subject.release is None:
        message = f"{label} has {has}, which needs " + (
            f"Triton {tag} or later" if tag else "a newer Triton than we know"
        )
        help = f"Pass {option('--server-version')} with your server's tag."
        subject.add(file_fault("load-unchecked", path, message, help, Effect.UNKNOWN))
        return
    message = f"{label} has {has}, and {release_title(release)} takes at most {most}"
    help = f"Use the image {tag} or later, or export it with {most}." if tag else f"Export it with {most}."
    if release > NEWEST_LISTED:
        message = f"{label} has {has}, and we don't know the limits of {release_title(release)}"
        subject.add(file_fault("load-unchecked", path, message, ASK_THE_SERVER, Effect.UNKNOWN))
    else:
        subject.add(file_fault("bad-model-file", path, message, help, refused_if(release >= _UNCHECKED_BEFORE)))


def _check_kind(subject: Subject, side: str, value: DeclaredValue, path: str, label: str) -> None:
    if value.kind == "tensor":
        return
    if value.kind is None:
        message = f"{label} declares no type for the {side} {quote(value.name)}"
        subject.add(file_fault("load-unchecked", path, message, ASK_THE_SERVER, Effect.UNKNOWN))
        return
    message = (
        f"the {side} {quote(value.name)} of {label} is a {value.type_text}, and Triton takes only tensors, "
        "even where the config leaves it out"
    )
    help = "Export the model with plain tensors."
    if value.type_text.startswith("sequence(map"):
        help = 'Export it without the ZipMap: in skl2onnx, pass options={"zipmap": False}.'
    subject.add(file_fault("bad-model-file", path, message, help))
