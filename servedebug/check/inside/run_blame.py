"""Trace a failed run to the input at fault, where following the graph didn't foresee it."""

import re
from collections.abc import Callable, Iterable

import numpy as np

from servedebug.check.inside.failures import GENERAL_HELP, model_failed, table_text
from servedebug.check.inside.graph_facts import ID_HELP, too_long
from servedebug.check.settle import Proof
from servedebug.core.binary import as_bytes, image_format
from servedebug.core.catalogue import Stage
from servedebug.core.findings import Effect, Finding, faults_in
from servedebug.core.request import Request, Tensor
from servedebug.core.text import quote
from servedebug.core.values import Array
from servedebug.explain.causes import causes_of
from servedebug.running.findings import runtime_words
from servedebug.running.runner import RunOutcome

Feeds = dict[str, Array]

# An id and the number of rows in its table, as TensorFlow and ONNX Runtime word them.
_BAD_ID = re.compile(
    r"indices(?:\[[0-9,]*\])? = (-?[0-9]+) is not in \[0, ([0-9]+)\)"
    r"|idx=(-?[0-9]+) must be within the inclusive range \[-([0-9]+),"
)
_BAD_IMAGE = re.compile(r"image file format|Invalid (PNG|JPEG|GIF)|jpeg::")
_MAY_BREAK_A_GRAPH = ("inputs-disagree", "undecoded-base64", "suspect-values")


def _bad_id(error: str) -> tuple[int, int] | None:
    match = _BAD_ID.search(error)
    if match is None:
        return None
    found, rows = (int(number) for number in match.groups() if number is not None)
    return found, rows


class Reruns:
    """An error names an id, and not where it came from. So we test each guess: change that, and run again."""

    def __init__(self, request: Request, feeds: Feeds, run: Callable[[Feeds], RunOutcome]) -> None:
        self._request, self._feeds, self._run = request, feeds, run
        self._tensors = {t.spec.name: t for t in request.tensors if t.spec and t.spec.name in feeds}

    def report(self, error: str) -> Proof:
        """Add a finding for the failure, or confirm those that already name the fault."""
        said = runtime_words(error)
        finding = self._outside_a_table(error) or self._undecodable_image(said)
        suspects = self._suspects()
        if finding and not any(suspect.tensor == finding.tensor for suspect in suspects):
            self._request.findings.append(finding)
        elif suspects:
            return Proof(confirmed=tuple(suspects), reason=f"Run here, the model fails: {said}")
        else:
            self._request.findings.append(self._in_general(error, said))
        return Proof()

    def _suspects(self) -> list[Finding]:
        findings = faults_in(self._request.findings)
        breaking = [
            finding for finding in findings if finding.effect is Effect.BREAKS and finding.stage >= Stage.TENSOR
        ]
        return breaking or [finding for finding in findings if finding.code in _MAY_BREAK_A_GRAPH]

    def _outside_a_table(self, error: str) -> Finding | None:
        bad = _bad_id(error)
        if bad is None:
            return None
        return self._wrong_id(*bad) or self._too_long(rows=bad[1])

    def _misses_the_table(self, feeds: Feeds, rows: int) -> bool:
        bad = _bad_id(self._run(feeds).error)
        return bad is not None and bad[1] == rows

    def _wrong_id(self, found: int, rows: int) -> Finding | None:
        numeric = {name: array for name, array in self._feeds.items() if array.dtype.kind in "iuf"}
        holders = [name for name in self._tensors if name in numeric and (numeric[name] == found).any()]
        if not holders or self._misses_the_table(self._within(rows, holders), rows):
            return None  # the id is made inside the graph, such as a position that happens to equal a token
        for name in holders:
            others = [other for other in holders if other != name]
            if not others or self._misses_the_table(self._within(rows, others), rows):
                array = numeric[name].reshape(-1)
                count = np.count_nonzero((array == found) | (array >= rows))
                message = f"has the id {found}, and {table_text(0, rows - 1)}"
                first = int(np.argmax(array == found))
                return _at(self._tensors[name], first, int(count), "id-out-of-range", message, ID_HELP)
        return None

    def _within(self, rows: int, names: Iterable[str]) -> Feeds:
        """The feeds, with 0 for each value of these inputs that a table of so many rows lacks."""
        changed = dict(self._feeds)
        for name in names:
            array = changed[name]
            changed[name] = np.where((array < 0) | (array >= rows), 0, array).astype(array.dtype)
        return changed

    def _too_long(self, rows: int) -> Finding | None:
        """The ids are positions, if the run gets further once every input is cut to the table's length."""
        for name, tensor in self._tensors.items():
            shape = self._feeds[name].shape
            if shape != tensor.shape or len(shape) < 2 or shape[1] <= rows:
                continue
            alike = {other: array for other, array in self._feeds.items() if array.shape[1:2] == shape[1:2]}
            cut = self._feeds | {other: array[:, :rows] for other, array in alike.items()}
            if not self._misses_the_table(cut, rows) and self._still_fails_with_zeros(rows):
                return too_long(tensor, 1, shape[1], rows, Effect.REFUSED)
        return None

    def _still_fails_with_zeros(self, rows: int) -> bool:
        """Cutting also drops values, so make sure that those weren't the cause."""
        zeros = {name: np.zeros_like(array) for name, array in self._feeds.items() if array.dtype != object}
        return self._misses_the_table(self._feeds | zeros, rows)

    def _undecodable_image(self, said: str) -> Finding | None:
        encoded = [tensor for name, tensor in self._tensors.items() if self._feeds[name].dtype == object]
        if not encoded or encoded[0].values is None or not _BAD_IMAGE.search(said):
            return None
        odd = [index for index, value in encoded[0].values.others.items() if not image_format(as_bytes(value))]
        message = f"has an image that the model can't decode: {said}"
        help = f"Send the whole file. {self._request.rules.bytes_help}"
        return _at(encoded[0], odd[0] if odd else 0, len(odd) or 1, "bad-image", message, help)

    def _in_general(self, error: str, said: str) -> Finding:
        known = causes_of(error)
        help = known[0].help if known else GENERAL_HELP
        tensors = list(self._tensors.values())
        named = [tensor for tensor in tensors if re.search(rf"\b{re.escape(tensor.label)}\b", said)] or tensors
        tensor = named[0] if len(named) == 1 else None
        return model_failed(
            f"the model fails on this request: {said}",
            help,
            cause="graph-error",
            tensor=tensor.key if tensor else None,
            path=tensor.data if tensor else None,
        )


def _at(tensor: Tensor, index: int, count: int, cause: str, message: str, help: str) -> Finding:
    assert tensor.values is not None
    return model_failed(
        f"{quote(tensor.label)} {message}",
        help,
        cause=cause,
        tensor=tensor.key,
        path=tensor.path_of(tensor.values.path_of(index)),
        count=count,
    )
