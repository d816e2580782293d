"""`compare`: whether two answers agree, and if not, why."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, NamedTuple

from servedebug.compare.comparing import Question, Side, comparisons
from servedebug.compare.outputs import criteria_of
from servedebug.compare.result import Comparison
from servedebug.compare.sides import LocalSide, SavedSide, ServedSide, output_of, saved_request
from servedebug.compare.traces import of_traces
from servedebug.core.advice import switch
from servedebug.core.errors import RequestError, UsageError, unreadable
from servedebug.core.model import Model
from servedebug.core.options import Options, RequestKeywords, needs_run, options_from
from servedebug.core.result import Result
from servedebug.decode.api import decode
from servedebug.formats.images.drawing import PicturePath, drawing
from servedebug.target.two_servers import with_own, with_own_credentials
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
    old_token: str | None = None,
    new_token: str | None = None,
    old_headers: Mapping[str, str] | None = None,
    new_headers: Mapping[str, str] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    min_cosine: float | None = None,
    same_top: int | None = None,
    output: str | Sequence[str] = (),
    run: bool = False,
    python: str | os.PathLike[str] | None = None,
    pdb: bool = False,
    find_cause: bool = False,
    picture: PicturePath = None,
    ignore: Collection[str] = (),
    schema: str | os.PathLike[str] | None = None,
    no_model: bool = False,
    input_format: str | None = None,
    inputs: Sequence[str] = (),
    on_result: Callable[[Comparison], None] | None = None,
    say: Callable[[str], None] | None = None,
    **keywords: Unpack[RequestKeywords],
) -> Comparison:
    """Compare B's answer to one payload with A's, or without B, a model with itself. The result is true if they agree.

    A side is an array, a dictionary of arrays, anything that `decode` takes or returns, a saved request, a model's URL
    or name, or with `run`, the path of a model on disk. `find_cause` sends at most 50 requests.
    Two folders that `trace` saved are compared step by step. `picture` names a PNG of both sides and their difference.
    `on_result` is given each comparison as it is made, and `say` is told what is sent or written on the way.
    """
    named = {"schema": schema, "ignore": ignore, "no_model": no_model, "input_format": input_format, "inputs": inputs}
    options = options_from(keywords, RequestKeywords, model=model, python=python, pdb=pdb, **named)
    criteria = criteria_of(rtol, atol, min_cosine, same_top, output)
    subjects = _Given(a, old_version, old_token, old_headers), _Given(b, new_version, new_token, new_headers)
    outcome: Comparison | None = None
    with drawing(picture, say) as draw, ExitStack() as resources:
        if (traced := of_traces(a, b, criteria)) is not None:
            results = iter([traced])
        else:
            question = Question(*_sides_of(*subjects, options, run, resources), criteria, None, find_cause, say)
            if payload is not None or options.inputs or options.set:
                question = question._replace(read_payloads=lambda pipeline: pipeline.payloads_of(payload))
            results = comparisons(question)
        for comparison in map(draw, results):
            if on_result:
                on_result(comparison)
            if outcome is None or outcome.ok:  # of a command's several payloads, the first that differs counts
                outcome = comparison
    assert outcome is not None
    return outcome


class _Given(NamedTuple):
    """What the caller gave for one side."""

    given: Any
    version: str | int | None
    token: str | None
    headers: Mapping[str, str] | None


def _sides_of(a: _Given, b: _Given, options: Options, run: bool, resources: ExitStack) -> tuple[Side, Side | None]:
    if b.given is None and b.version is not None:  # These are two versions of one model.
        b = b._replace(given=a.given)
    ours, theirs = (_options_for(subject, options) for subject in (a, b))
    if _is_served(a.given) and _is_served(b.given):
        ours, theirs = with_own_credentials(options, (ours, theirs), (a.token, b.token), (a.headers, b.headers))
    else:  # With one server at most, no credential can reach the wrong one.
        ours, theirs = with_own(ours, a.token, a.headers), with_own(theirs, b.token, b.headers)

    sides: tuple[Side, Side | None]
    if b.given is None:
        sides = _side("the model", a.given, ours, run, resources), None
    else:
        sides = _side("A", a.given, ours, run, resources), _side("B", b.given, theirs, run, resources)
    if not run and (options.python or options.pdb):
        raise needs_run()
    if run and not any(isinstance(each, LocalSide) for each in sides):
        raise UsageError(f"{switch('--run')} is for a side that is a model on disk, and neither is. Drop it.")
    return sides


def _is_served(given: Any) -> bool:
    """Whether it is a URL or a model's name, and not an answer or a path."""
    if not isinstance(given, str) or _BODY.match(given):
        return False
    is_path = given == "-" or os.path.exists(given) or os.sep in given or given.lower().endswith(_FILE_SUFFIXES)
    return looks_like_url(given) or not is_path


def _options_for(subject: _Given, options: Options) -> Options:
    if subject.version is not None:
        options = options._replace(model_version=subject.version)
    if not _is_served(subject.given):
        return options
    if looks_like_url(subject.given):
        return options._replace(url=subject.given)
    return options._replace(model=subject.given)


def _side(name: str, given: Any, options: Options, run: bool, resources: ExitStack) -> Side:
    if isinstance(given, Model):
        raise UsageError("a Model is only a signature, and has no answers. Pass the model's name or URL.")
    if _is_served(given):
        return ServedSide(name, options._replace(python=None, pdb=False))
    if not isinstance(given, (str, os.PathLike)) or (isinstance(given, str) and _BODY.match(given)):
        return _saved_side(f"the {type(given).__name__} given", given, options)
    path = os.fspath(given)
    if os.path.isdir(path) or (os.path.isfile(path) and path.lower().endswith(".onnx")):
        if not run:
            raise UsageError(
                f"{path} is a model on disk. Pass {switch('--run')} to run it here, or give the served model's URL."
            )
        return LocalSide(name, options._replace(spec=path), resources)
    if path != "-" and not os.path.exists(path):
        raise unreadable(f"{path} doesn't exist. Check the path.")
    return _saved_side(path, given, options)


def _saved_side(label: str, answer: Any, options: Options) -> SavedSide:
    if _is_array(answer):
        return SavedSide(label, [output_of("output", _plain(answer))])
    if isinstance(answer, Mapping) and answer and all(map(_is_array, answer.values())):
        return SavedSide(label, [output_of(str(name), _plain(value)) for name, value in answer.items()])
    result = answer
    if not isinstance(result, Result):
        try:
            # A signature gives the names and types that the answer may lack.
            result = decode(answer, spec=options.spec, signature=options.signature)
        except UsageError:
            if request := saved_request(label, answer, options):
                return request
            raise
    if result.error is not None:
        raise RequestError(f"{label} holds an error, not an answer.\n\n{result}")
    # An array from the user's own code is no server's answer, and needn't have the signature's names or types.
    is_reference = label.lower().endswith((".npy", ".npz"))
    return SavedSide(label, result.outputs, mismatches=() if is_reference else tuple(result.mismatches))


def _is_array(value: Any) -> bool:
    return hasattr(value, "__array__")


def _plain(tensor: Any) -> Any:
    """PyTorch's tensors may have a gradient, or be on a GPU."""
    return tensor.detach().cpu() if hasattr(tensor, "detach") else tensor
