"""Warm-up samples, which Triton checks as requests and runs while it loads the model."""

import math
import os
from pathlib import Path

from servedebug.core import dtypes
from servedebug.core.findings import Effect
from servedebug.core.limits import MIB
from servedebug.core.shapes import fits
from servedebug.core.text import listing, plural, quote, shape_text
from servedebug.formats.proto.text_blocks import Block
from servedebug.lint.triton.dims import dims_text
from servedebug.lint.triton.layout import check_side_file
from servedebug.lint.triton.schema import NO_TYPE
from servedebug.lint.triton.sequences import byte_size, controls_of
from servedebug.lint.triton.subject import Subject, dims_of, meant_among, refused_if

_CODE = "config-warmup"
_MOST_BYTES = 64 * MIB
_SOURCES = ("zero_data", "random_data", "input_data_file")


def check_warmup(subject: Subject) -> None:
    for sample in subject.config["model_warmup"]:
        label = f"the model_warmup sample {quote(sample['name'])}"
        if sample.unknown:
            continue
        if sample["batch_size"] == 0:
            subject.warn(_CODE, sample.start, f"{label} has no batch_size, so Triton skips it", "Add batch_size: 1.")
            continue
        _check_batch_size(subject, sample, label)
        _check_names(subject, sample, label)
        for name, entry in sample.entries("inputs").items():
            if not (entry.unknown or entry["value"].unknown):
                _check_input(subject, name, entry["value"], f"the input {quote(name)} of {label}")
        if subject.backend == "python" and subject.run_python is None:
            subject.doubt(sample.start, f"{label} runs the model's Python code")


def _check_batch_size(subject: Subject, sample: Block, label: str) -> None:
    size, limit = sample["batch_size"], subject.config["max_batch_size"]
    if size <= max(limit, 1) or subject.batches is None:
        return
    # Triton leaves this limit to the backend. These hold to it, and others may.
    certain = subject.backend in ("onnxruntime", "python") and not subject.completes_unseen
    message = f"{label} has a batch_size of {size}, and the max_batch_size is {limit}"
    subject.report(refused_if(certain), _CODE, sample.at("batch_size"), message, f"Write batch_size: {max(limit, 1)}.")


def _check_names(subject: Subject, sample: Block, label: str) -> None:
    config, given = subject.config, sample.entries("inputs")
    declared = [tensor["name"] for tensor in config["input"]]
    fed = [control.name for control in controls_of(config)]
    fed += [state["input_name"] for state in config["sequence_batching"]["state"]]
    fed += [name for entry in config["batch_input"] for name in entry["target_name"]]
    strangers = [name for name in given if name not in declared + fed]
    for tensor in config["input"]:
        name = tensor["name"]
        if name in given or tensor["optional"]:
            continue
        if misspelt := meant_among(name, strangers):
            strangers.remove(misspelt)
            at, help = given[misspelt].at("key"), f"Write key: {quote(name)}."
        else:
            value = f"data_type: {tensor['data_type']} dims: {dims_text(tuple(map(abs, tensor['dims'])))}"
            at, help = sample.start, f"Add inputs {{ key: {quote(name)} value {{ {value} zero_data: true }} }}."
        subject.refuse(_CODE, at, f"{label} lacks the input {quote(name)}", help, name)
    if unfed := [name for name in fed if name not in given]:
        message = f"{label} lacks {listing(unfed)}, which Triton feeds to a request and not to a warm-up"
        subject.report(Effect.RISKY, _CODE, sample.start, message, "Add an input for each.")
    for name in strangers if declared else ():
        message = f"{label} has {quote(name)}, which is no input of the model"
        help = f"Remove it, or use one of {listing(declared)}."
        subject.report(Effect.RISKY, _CODE, given[name].at("key"), message, help, name)


def _check_input(subject: Subject, name: str, given: Block, label: str) -> None:
    dims = dims_of(given) or ()
    tensor = next((tensor for tensor in subject.config["input"] if tensor["name"] == name), None)
    if tensor:
        _check_against_config(subject, tensor, given, label)
    if -1 in dims:
        wanted = (tensor and dims_of(tensor)) or dims
        help = f"Write fixed sizes, such as dims: {dims_text(tuple(map(abs, wanted)))}."
        subject.refuse(_CODE, given.at("dims"), f"{label} has a size of -1", help, name)
    elif "input_data_file" in given:
        file, size = os.path.join("warmup", given["input_data_file"]), byte_size(given["data_type"], dims)
        check_side_file(subject, given.at("input_data_file"), file, "the model_warmup file", size)
        if given["data_type"] == "TYPE_STRING" and subject.folder is not None:
            _check_strings(subject, name, given, file, math.prod(dims))
    if not any(source in given for source in _SOURCES):
        subject.refuse(_CODE, given.start, f"{label} has no data", "Add zero_data: true.", name)
    if "random_data" in given and dtypes.is_int(dtypes.from_spelling(given["data_type"])):
        message = f"{label} is random integers, which fail the load if the model takes them as ids or sizes"
        subject.report(Effect.RISKY, _CODE, given.at("random_data"), message, "Write zero_data: true.", name)


def _check_strings(subject: Subject, name: str, given: Block, file: str, count: int) -> None:
    """Triton sends the whole file as one sample, in which each string follows its length."""
    from servedebug.core.binary import split_strings  # brings NumPy

    path = subject.path(file)
    if not os.path.isfile(path) or not os.access(path, os.R_OK) or not 0 < os.path.getsize(path) <= _MOST_BYTES:
        return
    strings = split_strings(Path(path).read_bytes())
    if strings is not None and len(strings) == count:
        return
    if strings is None:
        problem = "has a length that doesn't match the bytes after it"
    else:
        problem = f"holds {plural(len(strings), 'string')}, and its dims need {count:,}"
    help = 'Write each string as struct.pack("<I", len(data)) + data, with data = text.encode(): a length counts bytes.'
    # Before 2.47 only the backend looks at the lengths.
    effect = refused_if(not subject.older_than((2, 47)))
    subject.report(
        effect, _CODE, given.at("input_data_file"), f"the model_warmup file {quote(file)} {problem}", help, name
    )


def _check_against_config(subject: Subject, tensor: Block, given: Block, label: str) -> None:
    name, data_type = tensor["name"], tensor["data_type"]
    if data_type not in (NO_TYPE, given["data_type"]):
        message = f"{label} is {given['data_type']}, and the model takes {data_type}"
        subject.refuse(_CODE, given.at("data_type"), message, f"Write data_type: {data_type}.", name)
    dims, wanted = tuple(given["dims"]), dims_of(tensor)
    if wanted and -1 not in dims and not fits(dims, wanted) and not tensor["is_shape_tensor"]:
        message = f"{label} has dims {shape_text(dims)}, and the model takes {shape_text(wanted)}"
        help = f"Write dims: {dims_text(tuple(map(abs, wanted)))}; the batch is given by batch_size alone."
        subject.refuse(_CODE, given.at("dims"), message, help, name)
