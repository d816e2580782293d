"""The rules for a config's inputs and outputs on their own. Triton applies them after auto-completion."""

import os
from math import prod

from servedebug.core.findings import Effect
from servedebug.core.shapes import Shape
from servedebug.core.text import quote, shape_text, suggest
from servedebug.formats.proto.text_blocks import Block
from servedebug.lint.triton.dims import NO_AXIS, dims_advice, dims_text
from servedebug.lint.triton.layout import check_side_file
from servedebug.lint.triton.schema import NO_TYPE
from servedebug.lint.triton.subject import SIDES, Subject, dims_of

_CODE = "config-tensor"


def check_tensors(subject: Subject) -> None:
    for side in SIDES:
        seen = set()
        for tensor in subject.config[side]:
            _check_tensor(subject, side, tensor)
            name = tensor["name"]
            if name and name in seen:
                _report_repeat(subject, side, tensor)
            seen.add(name)
    for tensor in subject.config["output"]:
        _check_labels(subject, tensor)
    for side in SIDES:
        for entry in subject.config[f"batch_{side}"]:
            _check_batch_entry(subject, side, entry)


def _report_repeat(subject: Subject, side: str, tensor: Block) -> None:
    name = tensor["name"]
    message = f"the {side} {quote(name)} is declared twice"
    if side == "input" and not tensor["optional"]:
        message += ", so Triton loads the model and then refuses its requests"
    subject.warn(_CODE, tensor.at("name"), message, "Remove or rename one of them.", name)


def _check_tensor(subject: Subject, side: str, tensor: Block) -> None:
    name = tensor["name"]
    label = f"the {side} {quote(name)}"
    if not name and "name" not in tensor.unknown:
        label = f"an {side}"
        subject.refuse(_CODE, tensor.start, f"{label} has no name", 'Add name: "...".')
    if tensor["data_type"] == NO_TYPE and "data_type" not in tensor.unknown:
        help = f"Add its type, such as data_type: {_likely_type(subject, side, name)}."
        subject.refuse_as_written(_CODE, tensor.at("data_type"), f"{label} has no data_type", help, name)
    dims = dims_of(tensor)
    if dims == ():
        help = _advice_for_no_dims(subject, side, name)
        subject.refuse_as_written(_CODE, tensor.start, f"{label} has no dims", help, name)
    valid = _check_sizes(subject, tensor, "dims", label, name)
    if "reshape" in tensor and _check_sizes(subject, tensor["reshape"], "shape", f"the reshape of {label}", name):
        _check_reshape(subject, tensor, label, dims if valid else None)
    _check_layout(subject, side, tensor, label)


def _likely_type(subject: Subject, side: str, name: str) -> str:
    """The type that the model's file or a warm-up sample gives the tensor, as another would be a new fault."""
    port = subject.interface.side(side).get(name) if subject.interface else None
    if port and port.data_type:
        return port.data_type
    for sample in subject.config["model_warmup"] if side == "input" else ():
        entry = sample.entries("inputs").get(name)
        if entry and entry["value"]["data_type"] != NO_TYPE:
            return str(entry["value"]["data_type"])
    return "TYPE_FP32"


def _advice_for_no_dims(subject: Subject, side: str, name: str) -> str:
    port = subject.interface.side(side).get(name) if subject.interface else None
    if port and port.shape and (port.can_batch or not subject.batches):
        return dims_advice(port.shape, (), bool(subject.batches))
    return f"Give it its sizes. A single value has dims: [ 1 ], and one with no axis besides the batch has {NO_AXIS}."


def _check_sizes(subject: Subject, block: Block, field: str, label: str, name: str) -> bool:
    for index, (size, _) in enumerate(block.values.get(field, ())):
        if size is not None and size < 1 and size != -1:
            mended = tuple(each if each > 0 else -1 for each in block[field])
            help = f"A size is 1 or more, or -1 for any size: write {field}: {dims_text(mended)}."
            subject.refuse(_CODE, block.at(field, index), f"{label} has a size of {size}", help, name)
            return False
    return True


def _products_between_open_sizes(dims: Shape) -> list[int]:
    groups: list[list[int]] = [[]]
    for size in dims:
        if size == -1:
            groups.append([])
        else:
            groups[-1].append(size)
    return [prod(group) for group in groups]


def _check_reshape(subject: Subject, tensor: Block, label: str, dims: Shape | None) -> None:
    reshape, at, name = dims_of(tensor["reshape"], "shape"), tensor.at("reshape"), tensor["name"]
    if reshape == () and subject.batches is False:
        message = f"{label} has an empty reshape, which needs a max_batch_size above 0"
        help = "Remove the reshape, and keep dims: [ 1 ]."
        subject.refuse_as_written(_CODE, at, message, help, name)
    if not dims or reshape is None:
        return
    both = f"{label} has dims {shape_text(dims)} and the reshape {shape_text(reshape)}"
    if dims.count(-1) != reshape.count(-1):
        help = "Give both as many -1s, or remove the reshape."
        subject.refuse(_CODE, at, f"{both}, which differ in how many sizes are -1", help, name)
    elif _products_between_open_sizes(dims) != _products_between_open_sizes(reshape):
        help = "Make their sizes multiply to the same number, on each side of any -1; or remove the reshape."
        subject.refuse(_CODE, at, f"{both}, which hold different numbers of values", help, name)


def _check_layout(subject: Subject, side: str, tensor: Block, label: str) -> None:
    dims, name = dims_of(tensor), tensor["name"]
    if side == "input" and tensor["format"] in ("FORMAT_NHWC", "FORMAT_NCHW") and dims and len(dims) != 3:
        message = f"{label} has {tensor['format']}, which needs exactly 3 dims, and its dims are {shape_text(dims)}"
        help = "Remove the format line; it is only a hint to clients."
        subject.refuse(_CODE, tensor.at("format"), message, help, name)
    is_known = bool(subject.backend or subject.platform)
    for flag in ("is_shape_tensor", "is_non_linear_format_io"):
        if tensor[flag] and is_known and subject.platform != "tensorrt_plan":
            message = f"{label} has {flag}, which is only for TensorRT models"
            subject.refuse(_CODE, tensor.at(flag), message, f"Remove {flag}.", name)
    if tensor["is_non_linear_format_io"] and dims and len(dims) != 3:
        message = f"{label} has is_non_linear_format_io, which needs exactly 3 dims"
        subject.refuse(_CODE, tensor.at("dims"), message, "Give it 3 dims, or remove the flag.", name)


def _check_labels(subject: Subject, tensor: Block) -> None:
    filename, at = tensor["label_filename"], tensor.at("label_filename")
    if not filename or "label_filename" in tensor.unknown:
        return
    check_side_file(subject, at, filename, "the label_filename")
    if os.path.normpath(filename).startswith("..") and not subject.older_than((2, 66)):
        effect = Effect.REFUSED if subject.release else Effect.RISKY
        message = f"the label_filename {quote(filename)} is outside the model's folder, which Triton refuses from 2.66"
        subject.report(effect, "missing-file", at, message, "Copy the file beside config.pbtxt.", tensor["name"])


def _check_batch_entry(subject: Subject, side: str, entry: Block) -> None:
    what = f"batch_{side}"
    if entry.unknown:
        return
    if len(entry["source_input"]) != 1:
        message = f"a {what} needs exactly one source_input, and has {len(entry['source_input'])}"
        subject.refuse(_CODE, entry.at("source_input"), message, 'Write source_input: "NAME", with an input\'s name.')
    _check_references(subject, entry, "source_input", "input")
    if side == "input" and entry["data_type"] not in ("TYPE_INT32", "TYPE_FP32"):
        message = f"a batch_input can't be {entry['data_type']}"
        subject.refuse(_CODE, entry.at("data_type"), message, "Write data_type: TYPE_INT32 or data_type: TYPE_FP32.")
    if side == "output":
        _check_references(subject, entry, "target_name", "output")
        if len(set(entry["target_name"])) < len(entry["target_name"]):
            subject.refuse(_CODE, entry.at("target_name"), "a batch_output names a target twice", "Name each once.")


def _check_references(subject: Subject, entry: Block, field: str, side: str) -> None:
    names = [tensor["name"] for tensor in subject.config[side]]
    for index, name in enumerate(entry[field]):
        if name not in names:
            message = f"the {field} {quote(name)} is no {side} of the model"
            subject.refuse_as_written(_CODE, entry.at(field, index), message, suggest(name, names, side)[1], name)
