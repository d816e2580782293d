"""Inputs that `compare` makes up: an example where there is no payload, and a second sample beside one."""

import re

import numpy as np

from servedebug.compare.preprocessing import Inputs
from servedebug.compare.sides import ServedSide, inputs_of
from servedebug.core.advice import marked, option
from servedebug.core.errors import UsageError
from servedebug.core.model import Signature
from servedebug.core.payload import Data, Payload
from servedebug.core.values import Array
from servedebug.diagnosis.tokens import is_companion, is_token_ids
from servedebug.example.building import example_case

SEED = 0
_ROWS = 4
_OPEN_SIZE = 8
_OPEN_SIDE = 32  # of a picture, which a network halves several times
_ANY_IDS = re.compile(r"ids?(__values)?$", re.I)
_ROW_MARKS = re.compile(r"offset|nnz|split|indices", re.I)
_SMALL_IDS = (4, 30)  # past the special tokens, and inside even a vocabulary of letters


def example(side: ServedSide, as_printed: bool) -> Payload:
    """`as_printed` is the very request that `servedebug example` prints. Otherwise it has rows that differ."""
    side.pipeline.resolver.resolve().require_model()
    try:
        case = example_case(side.pipeline, 1, None, SEED)
    except UsageError as error:
        raise UsageError(f"{marked(error)} Or pass a request as {option('--payload')}.", error.code) from None
    if not as_printed:
        model = case.target.require_model()
        sizes = _open_sizes(model.signature(case.target.route.signature))
        try:
            case = example_case(side.pipeline, min(_ROWS, model.max_batch_size or _ROWS), sizes, SEED)
        except UsageError:  # it takes no batch
            case = example_case(side.pipeline, 1, sizes, SEED)
    inputs = inputs_of(case)
    if not inputs:
        return Payload("example", wire=case.wire, url=case.path, start=None)
    if not as_printed:
        random = np.random.default_rng(SEED)
        inputs = {name: _filled(name, array, random) for name, array in inputs.items()}
    return Payload("example", "data", data=Data(dict(inputs.items())), start=None)


def _open_sizes(signature: Signature | None) -> dict[str | None, int]:
    sizes: dict[str | None, int] = {None: _OPEN_SIZE}
    for spec in signature.inputs if signature else ():
        if spec.shape and len(spec.shape) == 4 and spec.shape[1:].count(-1) == 2 and not spec.optional:
            sizes[spec.name] = _OPEN_SIDE
    return sizes


def _filled(name: str, array: Array, random: np.random.Generator) -> Array:
    """An example's integers are all one value, so its rows would get one answer. Sizes and settings stay."""
    if array.dtype.kind not in "iu" or not array.size or np.ptp(array) or is_companion(name):
        return array
    if is_token_ids(name):
        return random.integers(*_SMALL_IDS, array.shape).astype(array.dtype)
    if array.dtype == np.uint8 and array.ndim >= 3:
        return random.integers(0, 256, array.shape, np.uint8)
    if _ANY_IDS.search(name) or not (array.any() or _ROW_MARKS.search(name)):
        return random.integers(0, 2, array.shape).astype(array.dtype)
    return array


def another_sample(inputs: Inputs) -> dict[str, Array] | None:
    """Inputs of the same shapes and ranges, with other values. None if none can safely be changed."""
    random = np.random.default_rng(SEED)
    other = dict(inputs)
    for name, array in inputs.items():
        if not array.size:
            continue
        if array.dtype.kind == "f" and "mask" not in name.lower() and np.isfinite(array).all():
            low, high = float(array.min()), float(array.max())
            if low == high:
                high = low + max(abs(low), 1.0) / 2
            share = random.random(array.shape)
            other[name] = np.asarray(low * (1 - share) + high * share).astype(array.dtype)
        elif is_token_ids(name) or (array.dtype == np.uint8 and array.ndim >= 3):
            other[name] = np.asarray(random.choice(array.reshape(-1), array.shape))
    if all(np.array_equal(other[name], array) for name, array in inputs.items()):
        return None
    return other
