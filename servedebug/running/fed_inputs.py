"""The inputs that Triton makes itself: a sequence's controls, and warm-up samples."""

from collections.abc import Iterator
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
_MOST_WARM_UP_BYTES = 1 << 30


def follow_sequence(open_sequences: set[int | str], query: Query, model: str) -> RunFailure | None:
    """Note a step's start and end. A step of a sequence that didn't start in this run can't be judged."""
    if not query.sequence_id:
        text = f"inference request to model '{model}' must specify a non-zero or non-empty correlation ID"
        return RunFailure("refused", text, text, "INVALID_ARG")
    if not (query.flags & SEQUENCE_START or query.sequence_id in open_sequences):
        text = f"the request goes on with the sequence {query.sequence_id}, which didn't start in this run"
        return RunFailure("unsupported", text, text)
    open_sequences.add(query.sequence_id)
    if query.flags & SEQUENCE_END:
        open_sequences.remove(query.sequence_id)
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
            values = _warm_up_values(subject, entry, dtype)
            if values is None:
                break
            inputs.append(RunTensor(name, dtype, values.reshape((*batch, *entry["dims"]))))
        else:
            fed = reshaped_inputs(model, inputs)
            copies = [[each._replace(data=each.data.copy()) for each in fed] for _ in range(sample["batch_size"])]
            yield sample["name"], [Query(tensors, outputs) for tensors in copies]


def _warm_up_values(subject: Subject, entry: Document, dtype: str) -> Array | None:
    """None if the sample doesn't hold what it declares, which `lint` reports."""
    count = prod(entry["dims"])
    size = count * dtypes.SIZES.get(dtype, 4)  # an empty string is its length, in four bytes
    if min(entry["dims"], default=0) < 0 or size > _MOST_WARM_UP_BYTES:
        return None
    if "input_data_file" in entry:
        data = read_bytes(subject.path("warmup", entry["input_data_file"]))
    elif entry.get("random_data") and dtype != "bytes":
        data = np.random.default_rng(0).bytes(size)  # the server's are random bytes too, not random values
    else:
        data = bytes(size)
    if dtype == "bytes":
        strings = split_strings(data)
        return object_array(strings) if strings is not None and len(strings) == count else None
    return unpack(data[:size], dtype) if len(data) >= size else None
