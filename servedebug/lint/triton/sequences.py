"""The rules for a sequence batcher's control inputs and state."""

import os
from math import prod
from typing import NamedTuple

from servedebug.core import dtypes
from servedebug.core.shapes import Shape, fits
from servedebug.core.text import quote, shape_text
from servedebug.formats.proto.text_blocks import Block
from servedebug.lint.triton.dims import dims_text
from servedebug.lint.triton.layout import check_side_file
from servedebug.lint.triton.subject import Subject, dims_of

_CODE = "config-scheduling"
_SEQUENCE_ID = "CONTROL_SEQUENCE_CORRID"
_ID_TYPES = ("TYPE_UINT64", "TYPE_INT64", "TYPE_UINT32", "TYPE_INT32", "TYPE_STRING")
_FLAG_TYPES = {"int32_false_true": "TYPE_INT32", "fp32_false_true": "TYPE_FP32", "bool_false_true": "TYPE_BOOL"}


class Control(NamedTuple):
    """An input that the batcher itself feeds."""

    name: str
    data_type: str | None
    at: int | None


def controls_of(config: Block) -> list[Control]:
    found = []
    for group in config["sequence_batching"]["control_input"]:
        for control in group["control"]:
            types = [data_type for field, data_type in _FLAG_TYPES.items() if field in control]
            if control["kind"] == _SEQUENCE_ID:
                types = [control["data_type"]]
            found.append(Control(group["name"], next(iter(types), None), group.at("name")))
    return found


def check_sequences(subject: Subject) -> None:
    batcher = subject.config["sequence_batching"]
    names: set[str] = set()
    kinds: set[str] = set()
    for group in batcher["control_input"]:
        name = group["name"]
        if not name:
            subject.refuse(_CODE, group.start, "a control_input has no name", 'Add name: "...".')
        elif name in names:
            help = "Give each control_input a name of its own."
            subject.refuse(_CODE, group.at("name"), f"two control inputs are named {quote(name)}", help, name)
        names.add(name)
        for control in group["control"]:
            if not control.unknown:
                _check_control(subject, control, name, kinds)
    initialized: set[str] = set()
    for state in batcher["state"]:
        _check_state(subject, state, initialized)


def _check_control(subject: Subject, control: Block, name: str, kinds: set[str]) -> None:
    kind, at = control["kind"], control.at("kind")
    label = f"the control {quote(name)} ({kind})"
    if kind in kinds:
        subject.refuse(_CODE, at, f"{label} repeats the kind of another", "Use each kind once.", name)
    kinds.add(kind)
    lists = [field for field in _FLAG_TYPES if field in control]
    if kind == _SEQUENCE_ID:
        if lists:
            subject.refuse(_CODE, control.at(lists[0]), f"{label} can't have {lists[0]}", "Remove it.", name)
        if control["data_type"] not in _ID_TYPES:
            help = f"Write data_type: with one of {', '.join(_ID_TYPES)}."
            subject.refuse(_CODE, control.at("data_type"), f"{label} can't be {control['data_type']}", help, name)
    elif len(lists) != 1:
        message = f"{label} needs exactly one of {', '.join(_FLAG_TYPES)}"
        subject.refuse(_CODE, at, message, "Write the values for false and true, as int32_false_true: [ 0, 1 ].", name)
    elif len(control[lists[0]]) != 2:
        message = f"{label} needs exactly 2 values in {lists[0]}"
        subject.refuse(_CODE, control.at(lists[0]), message, f"Write {lists[0]}: [ 0, 1 ].", name)


def byte_size(data_type: str, dims: Shape) -> int:
    """0 for strings, whose size isn't fixed."""
    return prod(dims) * dtypes.SIZES.get(dtypes.from_spelling(data_type) or "", 0)


def _check_state(subject: Subject, state: Block, initialized: set[str]) -> None:
    name, initials = state["input_name"], state["initial_state"]
    if not initials or state.unknown or initials[0].unknown:
        return
    initial, label = initials[0], f"the initial_state of {quote(name)}"
    if len(initials) > 1 or name in initialized:
        subject.refuse(_CODE, initials[-1].start, f"{label} is given twice", "Keep one.", name)
    initialized.add(name)
    if not initial["name"]:
        subject.refuse(_CODE, initial.start, f"{label} has no name", 'Add name: "initial".', name)
    if initial["data_type"] != state["data_type"]:
        message = f"{label} is {initial['data_type']}, and the state is {state['data_type']}"
        subject.refuse(_CODE, initial.at("data_type"), message, f"Write data_type: {state['data_type']}.", name)
    dims, wanted = dims_of(initial) or (), dims_of(state) or ()
    if -1 in dims or not fits(dims, wanted):
        message = (
            f"{label} has dims {shape_text(dims)}, and needs fixed sizes that fit the state's {shape_text(wanted)}"
        )
        help = f"Write dims: {dims_text(tuple(map(abs, wanted)))}."
        subject.refuse(_CODE, initial.at("dims"), message, help, name)
    elif "data_file" in initial:
        file = os.path.join("initial_state", initial["data_file"])
        size = byte_size(initial["data_type"], dims)
        check_side_file(subject, initial.at("data_file"), file, "the initial_state file", size)
    elif "zero_data" not in initial:
        subject.refuse(_CODE, initial.start, f"{label} has no data", "Add zero_data: true, or a data_file.", name)
