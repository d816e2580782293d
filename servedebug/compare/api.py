"""`compare`: whether two answers agree, and if not, why."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import numpy as np

from servedebug.compare.comparing import Question, Side, comparisons
from servedebug.compare.differences import Limits
from servedebug.compare.outputs import Criteria
from servedebug.compare.result import Comparison
from servedebug.compare.sides import Local, Saved, Served, output_of
from servedebug.core.errors import RequestError, UsageError, unreadable
from servedebug.core.model import Model
from servedebug.core.options import Options, RequestKeywords, options_from
from servedebug.core.result import Result
from servedebug.decode.api import decode
from servedebug.transport.address import looks_like_url

if TYPE_CHECKING:
    from typing_extensions import Unpack

_FILE_SUFFIXES = (".npy", ".npz", ".json", ".onnx")
_BODY = re.compile(r"\s*([{\[]\s*[\"{\[\d-]|data:|HTTP/)")


def compare(
    a: Any,
    b: Any = None,
    *,
    payload: Any = None,
    model: str | None = None,
    old_version: str | int | None = None,
    new_version: str | int | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    output: str | Sequence[str] = (),
    run: bool = False,
    find_cause: bool = False,
    ignore: Collection[str] = (),
    input_format: str | None = None,
    **keywords: Unpack[RequestKeywords],
) -> Comparison:
    """Compare B's answer to one payload with A's, or without B, a model with itself.

    A side is an array, a dictionary of arrays, anything that `decode` takes or returns, a model's URL or name, or with
    `run`, the path of an ONNX file or a SavedModel. `find_cause` sends at most 50 requests.
    """
    options = options_from(keywords, RequestKeywords, model=model, ignore=ignore, input_format=input_format)
    criteria = criteria_of(rtol, atol, output)
    with ExitStack() as resources:
        sides = sides_of((a, b), (old_version, new_version), options, run, resources)
        question = Question(*sides, criteria, None, find_cause)
        if payload is not None or options.set:
            question = question._replace(read_payloads=lambda pipeline: iter([pipeline.payload_of(payload)]))
        return next(comparisons(question))


def criteria_of(rtol: float | None, atol: float | None, output: str | Sequence[str]) -> Criteria:
    for name, value in (("rtol", rtol), ("atol", atol)):
        if value is not None and not (isinstance(value, (int, float, np.floating)) and 0 <= value < math.inf):
            raise UsageError(f"--{name} must be a number from 0 up, such as 1e-3.")
    names = (output,) if isinstance(output, str) else tuple(output)
    return Criteria(Limits(rtol, atol), names)


def sides_of(
    subjects: tuple[Any, Any],
    versions: tuple[str | int | None, str | int | None],
    options: Options,
    run: bool,
    resources: ExitStack,
) -> tuple[Side, Side | None]:
    a, b = subjects
    if b is None and versions[1] is not None:  # two versions of one model
        b = a
    names = ("the model", "") if b is None else ("A", "B")

    def side(place: int, subject: Any) -> Side:
        version = options.model_version if versions[place] is None else versions[place]
        return _side(names[place], subject, options._replace(model_version=version), run, resources)

    sides = side(0, a), None if b is None else side(1, b)
    if run and not any(isinstance(each, Local) for each in sides):
        raise UsageError("--run is for a side that is an ONNX file or a SavedModel's folder, and neither is. Drop it.")
    return sides


def _side(name: str, subject: Any, options: Options, run: bool, resources: ExitStack) -> Side:
    """A URL; a path, if it exists; otherwise a model's name."""
    if isinstance(subject, Model):
        raise UsageError("a Model is only a signature, and has no answers. Pass the model's name or URL.")
    if not isinstance(subject, (str, os.PathLike)) or (isinstance(subject, str) and _BODY.match(subject)):
        return _saved(f"the {type(subject).__name__} given", subject, options)
    text = os.fspath(subject)
    if isinstance(subject, str) and looks_like_url(text):
        return Served(name, options._replace(url=text))
    if os.path.isdir(text) or (os.path.isfile(text) and text.lower().endswith(".onnx")):
        if not run:
            raise UsageError(
                f"{text} is a model on disk. Pass --run to run it here, or name the served model by its URL."
            )
        return Local(name, options._replace(spec=text), resources)
    if text == "-" or os.path.exists(text):
        return _saved(text, subject, options)
    if not isinstance(subject, str) or os.sep in text or text.lower().endswith(_FILE_SUFFIXES):
        raise unreadable(f"{text} doesn't exist. Check the path.")
    return Served(name, options._replace(model=text))


def _saved(label: str, answer: Any, options: Options) -> Saved:
    if _is_array(answer):
        return Saved(label, [output_of("output", _plain(answer))])
    if isinstance(answer, Mapping) and answer and all(map(_is_array, answer.values())):
        return Saved(label, [output_of(str(name), _plain(value)) for name, value in answer.items()])
    result = answer
    if not isinstance(result, Result):
        result = decode(answer, spec=options.spec, signature=options.signature)  # for names and types that it lacks
    if not result.ok:
        raise RequestError(f"{label} holds an error, not an answer.\n\n{result}")
    return Saved(label, result.outputs)


def _is_array(value: Any) -> bool:
    return hasattr(value, "__array__")


def _plain(tensor: Any) -> Any:
    """PyTorch's tensors may have a gradient, or be on a GPU."""
    return tensor.detach().cpu() if hasattr(tensor, "detach") else tensor
