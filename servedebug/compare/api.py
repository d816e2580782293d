"""`compare`: whether two answers agree, and if not, why."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, NamedTuple

from servedebug.compare.outputs import Criteria, criteria_of, of_answers
from servedebug.compare.result import Comparison
from servedebug.compare.saved_side import SavedSide, saved_answer
from servedebug.compare.traces import of_traces
from servedebug.core.advice import switch
from servedebug.core.errors import UsageError, unreadable
from servedebug.core.model import Model
from servedebug.core.options import Options, RequestKeywords, needs_run, options_from
from servedebug.formats.images.drawing import PicturePath, drawing
from servedebug.target.two_servers import with_own, with_own_credentials
from servedebug.transport.address import looks_like_url

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from servedebug.compare.comparing import Side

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
            ours, theirs = _sides_of(*subjects, options, run, resources)
            results = _comparisons(ours, theirs, payload, options, criteria, find_cause, say)
        for comparison in map(draw, results):
            if on_result:
                on_result(comparison)
            if outcome is None or outcome.ok:  # of a command's several payloads, the first that differs counts
                outcome = comparison
    assert outcome is not None
    return outcome


def _comparisons(
    a: Side,
    b: Side | None,
    payload: Any,
    options: Options,
    criteria: Criteria,
    find_cause: bool,
    say: Callable[[str], None] | None,
) -> Iterator[Comparison]:
    has_payload = payload is not None or options.inputs or options.set
    if isinstance(a, SavedSide) and isinstance(b, SavedSide) and not (has_payload or find_cause):
        return iter([of_answers(a, b, None, criteria)])
    from servedebug.compare.comparing import Question, comparisons

    question = Question(a, b, criteria, None, find_cause, say)
    if has_payload:
        question = question._replace(read_payloads=lambda pipeline: pipeline.payloads_of(payload))
    return comparisons(question)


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
    if run and not any(map(_is_model_on_disk, (a.given, b.given))):
        raise UsageError(f"{switch('--run')} is for a side that is a model on disk, and neither is. Drop it.")
    return sides


def _is_served(given: Any) -> bool:
    """Whether it is a URL or a model's name, and not an answer or a path."""
    if not isinstance(given, str) or _BODY.match(given):
        return False
    is_path = given == "-" or os.path.exists(given) or os.sep in given or given.lower().endswith(_FILE_SUFFIXES)
    return looks_like_url(given) or not is_path


def _is_model_on_disk(given: Any) -> bool:
    if not isinstance(given, (str, os.PathLike)):
        return False
    return os.path.isdir(given) or (os.path.isfile(given) and os.fspath(given).lower().endswith(".onnx"))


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
        from servedebug.compare.sides import ServedSide

        return ServedSide(name, options._replace(python=None, pdb=False))
    if not isinstance(given, (str, os.PathLike)) or (isinstance(given, str) and _BODY.match(given)):
        return _saved_side(f"the {type(given).__name__} given", given, options)
    path = os.fspath(given)
    if _is_model_on_disk(path):
        if not run:
            raise UsageError(
                f"{path} is a model on disk. Pass {switch('--run')} to run it here, or give the served model's URL."
            )
        from servedebug.compare.sides import LocalSide

        return LocalSide(name, options._replace(spec=path), resources)
    if path != "-" and not os.path.exists(path):
        raise unreadable(f"{path} doesn't exist. Check the path.")
    return _saved_side(path, given, options)


def _saved_side(label: str, given: Any, options: Options) -> SavedSide:
    """An answer, or else a request."""
    try:
        return saved_answer(label, given, options)
    except UsageError:
        from servedebug.compare.sides import saved_request

        if request := saved_request(label, given, options):
            return request
        raise
