"""The inputs that Triton makes itself: a sequence's controls and states, and warm-up samples."""

import os
from collections.abc import Container, Iterator
from math import prod

import numpy as np

from servedebug.core import dtypes
from servedebug.core.binary import split_strings, unpack
from servedebug.core.values import Array, object_array
from servedebug.formats.files import read_bytes
from servedebug.lint.triton.subject import Subject
from servedebug.running.configs import Document
from servedebug.running.messages import SEQUENCE_END, SEQUENCE_START, Query, RunFailure, RunTensor
from servedebug.running.scheduling import reshaped_inputs
from servedebug.servers.triton.signature import from_config

_FLAG_TYPES = {"int32_false_true": "int32", "fp32_false_true": "float32", "bool_false_true": "bool"}
_MOST_BYTES = 1 << 30


def unknown_sequence(open_sequences: Container[int | str], query: Query, model: str) -> RunFailure | None:
    """A step of a sequence that didn't start in this run can't be judged."""
    if not query.sequence_id:
        text = f"inference request to model '{model}' must specify a non-zero or non-empty correlation ID"
        return RunFailure("refused", text, text, "INVALID_ARG")
    if not (query.flags & SEQUENCE_START or query.sequence_id in open_sequences):
        text = f"the request goes on with the sequence {query.sequence_id}, which didn't start in this run"
        return RunFailure("unsupported", text, text)
    return None


def controls(config: Document, query: Query) -> Iterator[RunTensor]:
    is_set = {
        "CONTROL_SEQUENCE_START": bool(query.flags & SEQUENCE_START),
        "CONTROL_SEQUENCE_END": bool(query.flags & SEQUENCE_END),
        "CONTROL_SEQUENCE_READY": True,
    }
    shape = (1, 1) if config["max_batch_size"] else (1,)
    for group in config["sequence_batching"]["control_input"]:
        for control in group["control"]:
            if control["kind"] not in is_set:
                dtype = dtypes.from_spelling(control["data_type"]) or "uint64"
                yield RunTensor(group["name"], dtype, _sequence_id(query.sequence_id, dtype).reshape(shape))
                continue
            for field, dtype in _FLAG_TYPES.items():
                if control[field]:
                    yield RunTensor(
                        group["name"], dtype, np.full(shape, control[field][is_set[control["kind"]]], dtype)
                    )


def first_states(config: Document, folder: str) -> dict[str, RunTensor]:
    """By input name. Without an `initial_state` the server's values are arbitrary, and these are zeros."""
    batch = (1,) if config["max_batch_size"] else ()
    states = {}
    for state in config["sequence_batching"]["state"]:
        name, dtype = state["input_name"], dtypes.from_spelling(state["data_type"]) or "bytes"
        zeros = {"dims": [max(size, 1) for size in state["dims"]]}
        entry: Document = next(iter(state["initial_state"]), zeros)
        file = entry.get("data_file") and os.path.join(folder, "initial_state", entry["data_file"])
        if (values := _values(entry, dtype, file)) is not None:
            states[name] = RunTensor(name, dtype, values.reshape((*batch, *entry["dims"])).copy())
    return states


def _sequence_id(given: int | str, dtype: str) -> Array:
    if dtype == "bytes":
        return object_array([str(given).encode()])
    return np.array([given if isinstance(given, int) else 0], np.uint64).astype(dtype)


def warm_up_batches(subject: Subject, config: Document) -> Iterator[tuple[str, list[Query]]]:
    """Each sample's name and requests. A sample of N rows is N requests of one row, in one call."""
    model = from_config(config)
    outputs = [spec.name for spec in model.signatures[0].outputs]
    batch = (1,) if model.max_batch_size else ()
    for sample in config["model_warmup"]:
        if not sample["batch_size"]:
            continue
        inputs = []
        for name, entry in sample["inputs"].items():
            dtype = dtypes.from_spelling(entry["data_type"]) or "bytes"
            file = entry.get("input_data_file") and subject.path("warmup", entry["input_data_file"])
            values = _values(entry, dtype, file)
            if values is None:
                break
            inputs.append(RunTensor(name, dtype, values.reshape((*batch, *entry["dims"]))))
        else:
            fed = reshaped_inputs(model, inputs)
            copies = [[each._replace(data=each.data.copy()) for each in fed] for _ in range(sample["batch_size"])]
            yield sample["name"], [Query(tensors, outputs) for tensors in copies]


def _values(entry: Document, dtype: str, file: str | None) -> Array | None:
    """None if a sample or a state doesn't hold what it declares, which `lint` reports."""
    count = prod(entry["dims"])
    size = count * dtypes.SIZES.get(dtype, 4)  # an empty string is its length, in four bytes
    if min(entry["dims"], default=0) < 0 or size > _MOST_BYTES:
        return None
    if file:
        data = read_bytes(file)
    elif entry.get("random_data") and dtype != "bytes":
        data = np.random.default_rng(0).bytes(size)  # the server's are random bytes too, not random values
    else:
        data = bytes(size)
    if dtype == "bytes":
        strings = split_strings(data)
        return object_array(strings) if strings is not None and len(strings) == count else None
    return unpack(data[:size], dtype) if len(data) >= size else None
