"""A side of a comparison that is only read. Two of them need none of the code that checks or sends a request."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from servedebug.core.errors import RequestError
from servedebug.core.findings import Finding
from servedebug.core.options import Options
from servedebug.core.output import Output
from servedebug.core.result import Result
from servedebug.core.shown import quoted_in_error
from servedebug.decode.api import decode


class SavedSide(NamedTuple):
    label: str
    outputs: list[Output]
    is_request: bool = False  # its tensors are a model's inputs
    mismatches: tuple[Finding, ...] = ()  # where it differs from a signature that was given


def output_of(name: str, value: Any) -> Output:
    array = np.asarray(value)
    if array.dtype.kind in "biufc":
        return Output(name, array.dtype.name, array)
    return Output(name, "bytes", array.astype(object))


def saved_answer(label: str, answer: Any, options: Options) -> SavedSide:
    if _is_array(answer):
        return SavedSide(label, [output_of("output", _plain(answer))])
    if isinstance(answer, Mapping) and answer and all(map(_is_array, answer.values())):
        return SavedSide(label, [output_of(str(name), _plain(value)) for name, value in answer.items()])
    result = answer
    if not isinstance(result, Result):
        # A signature gives the names and types that the answer may lack.
        result = decode(answer, spec=options.spec, signature=options.signature)
    if result.error is not None:
        raise RequestError(f"{label} holds an error, not an answer.\n\n{quoted_in_error(result)}")
    # An array from the user's own code is no server's answer, and needn't have the signature's names or types.
    is_reference = label.lower().endswith((".npy", ".npz"))
    return SavedSide(label, result.outputs, mismatches=() if is_reference else tuple(result.mismatches))


def _is_array(value: Any) -> bool:
    return hasattr(value, "__array__")


def _plain(tensor: Any) -> Any:
    """PyTorch's tensors may have a gradient, or be on a GPU."""
    return tensor.detach().cpu() if hasattr(tensor, "detach") else tensor
