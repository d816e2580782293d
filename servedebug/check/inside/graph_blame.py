"""Trace a failure inside the graph back to the input at fault, and to its place in the body."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from servedebug.check.inside.failures import GENERAL_HELP, model_failed, table_text
from servedebug.check.inside.graph_facts import ID_HELP, id_fault, size_fault, too_long
from servedebug.check.settle import Proof
from servedebug.core.advice import option
from servedebug.core.facts import Facts
from servedebug.core.findings import Effect, Finding
from servedebug.core.repairs import Path
from servedebug.core.request import Request, Tensor
from servedebug.core.text import closest, listing, quote, shape_text, shorten
from servedebug.graphs.arranging import places_of
from servedebug.graphs.survey import facts_of
from servedebug.graphs.values import Failure, Origin, Size, known
from servedebug.graphs.walker import Plan, WalkResult

_ABOUT_SHAPES = ("wrong-shape", "inputs-disagree", "batch-size")
# For each kind of failure over a value, the findings that may have foreseen it.
_FORESEEN_BY = {
    "image": ("undecoded-base64", "suspect-values"),
    "feature": ("wrong-feature",),
    "value": ("non-finite",),
}
_CAUSES = {"assertion": "assertion", "number": "not-a-number", "feature": "bad-example"}


class _Culprit(NamedTuple):
    """The first value of the request that an operation fails on."""

    origin: Origin
    name: str | None  # of its tensor or feature, in findings
    label: str
    shown: str
    path: Path | None
    count: int  # type: ignore[assignment]  # of all such values
    became: str  # what the graph had made of it by then


class Blame:
    def __init__(self, request: Request, tensors: dict[str, Tensor], plan: Plan, trace: WalkResult) -> None:
        self._request, self._tensors, self._plan, self._trace = request, tensors, plan, trace

    def report(self, release: tuple[int, ...]) -> Proof:
        """Where a finding already names the fault, the graph only confirms it, and its repair stays.

        `release` is the server's, and empty if it isn't known.
        """
        confirmed: list[Finding] = []
        added: dict[tuple[str | None, str | None], Finding] = {}
        reason = ""
        for failure in self._trace.failures:
            culprit = self._culprit(failure)
            if failure.gone_since and not (release and release < failure.gone_since):
                if culprit and not release:
                    added.setdefault((culprit.name, None), _on_older_releases(failure, culprit))
                continue
            if suspects := self._suspects(failure, culprit):
                confirmed += suspects
                reason = reason or f"The graph fails on {_inputs_of(failure)} {_where(failure)}: {_clause(failure)}."
                continue
            finding = self._over_a_value(failure, culprit) if culprit else self._over_shapes(failure)
            added.setdefault((finding.tensor, finding.expected), finding)
        self._request.findings += added.values()
        return Proof(confirmed=tuple(confirmed), reason=reason)

    def report_unknown_words(self) -> None:
        """A string that a vocabulary lacks gets the id for "unknown", so the model answers without an error."""
        reported: set[str | None] = set()
        for miss in self._trace.misses:
            culprit = self._culprit(miss.failure)
            if culprit is None or culprit.name in reported:
                continue
            reported.add(culprit.name)
            word = miss.first_word()
            meant = closest(word, miss.known_words())
            self._request.warn(
                "suspect-values",
                f"{culprit.label} has {quote(word)}, which isn't in the model's vocabulary",
                f"Did you mean {quote(meant)}?" if meant else self._vocabulary_help(culprit) or GENERAL_HELP,
                hedge="The model treats it as unknown, and answers without an error.",
                cause="not-in-vocabulary",
                tensor=culprit.name,
                path=culprit.path,
                expected=meant,
                actual=word,
                count=culprit.count,
            )

    def _facts_of(self, name: str) -> Facts:
        """They take several more walks, so we ask only to word a failure."""
        return facts_of(self._plan, known(self._request.signature)).get(name, Facts())

    def _culprit(self, failure: Failure) -> _Culprit | None:
        value = failure.value
        if value is None or value.origin is None or failure.kind == "shape":
            return None
        if value.array is None and value.origin.places is None:
            return None
        origin, places = value.origin, places_of(value).reshape(-1)
        at_fault = np.ones(places.size, bool) if failure.mask is None else np.reshape(failure.mask, -1)
        indices = np.flatnonzero(at_fault & (places >= 0))
        if not indices.size:
            return None
        place, count = int(places[indices[0]]), len(np.unique(places[indices]))
        became = "a value" if value.array is None else shorten(str(value.array.reshape(-1)[indices[0]]), 30)
        tensor = self._tensors.get(origin.input)
        path: Path
        if tensor is None or tensor.values is None:  # the server made the input out of the body's examples
            name, shown, path = origin.input, "an example", ("examples", place)
            path += (origin.feature,) if origin.feature else ()
        else:
            name, shown = tensor.label, tensor.values.show(place)
            path = tensor.path_of(tensor.values.path_of(place))
        if origin.feature is None:
            return _Culprit(origin, name, quote(name), shown, path, count, became)
        shown = became if origin.scaling == (1, 0) else "a value"
        return _Culprit(origin, origin.feature, f"the feature {quote(origin.feature)}", shown, path, count, became)

    def _suspects(self, failure: Failure, culprit: _Culprit | None) -> list[Finding]:
        faults = [finding for finding in self._request.findings if finding.severity != "note"]
        if culprit is None:
            return self._about_shapes(failure, faults)
        alike = [finding for finding in faults if finding.code in _FORESEEN_BY.get(failure.kind, ())]
        if failure.kind == "feature":  # a misspelt feature is reported under the name that was sent
            errors = [finding for finding in alike if finding.severity == "error"]
            return [finding for finding in errors if finding.tensor == culprit.name] or errors
        return [finding for finding in alike if finding.path == culprit.path]

    def _about_shapes(self, failure: Failure, faults: list[Finding]) -> list[Finding]:
        about_shapes = [f for f in faults if f.code in _ABOUT_SHAPES and self._inputs_of(f) & failure.sources]
        traced = {size.input for size in failure.sizes if isinstance(size, Size)}
        return [finding for finding in about_shapes if self._inputs_of(finding) & traced] or about_shapes

    def _inputs_of(self, finding: Finding) -> set[str]:
        return {name for name, tensor in self._tensors.items() if tensor.key in finding.tensors}

    def _over_a_value(self, failure: Failure, culprit: _Culprit) -> Finding:
        origin = culprit.origin
        tensor = self._tensors.get(origin.input)
        if tensor and origin.along is not None and failure.bounds:
            first_position = int(origin.scaling[1]) if origin.scaling else 0
            limit = failure.bounds[1] + 1 - first_position
            return too_long(tensor, origin.along.axis, origin.along, limit, Effect.REFUSED)
        # A transformer asserts that its ids are in range before it looks them up.
        is_assertion = failure.kind == "assertion" and origin.feature is None
        if tensor and is_assertion and (fault := id_fault(tensor, self._facts_of(origin.input), Effect.REFUSED)):
            return fault
        cause, message, help = self._words(failure, culprit)
        return model_failed(
            f"{culprit.label} {message}",
            help,
            cause=cause,
            tensor=culprit.name,
            path=culprit.path,
            expected=failure.bounds and f"{failure.bounds[0]} to {failure.bounds[1]}",
            actual=culprit.shown,
            count=culprit.count,
        )

    def _words(self, failure: Failure, culprit: _Culprit) -> tuple[str, str, str]:
        """The cause, the message after the input's name, and the help."""
        if failure.kind == "image":
            help = f"Send the whole file, in a format that it takes. {self._request.rules.bytes_help}"
            return "bad-image", f"has {failure.text}", help.strip()
        if failure.bounds is None:
            message = f"has {culprit.shown}, which the model refuses: {failure.text}"
            return _CAUSES.get(failure.kind, "bad-value"), message, self._vocabulary_help(culprit) or GENERAL_HELP
        table = table_text(*failure.bounds)
        if culprit.origin.looked_up and culprit.became.startswith("-"):
            message = (
                f"has {culprit.shown}, which isn't in the model's vocabulary, and so becomes the id {culprit.became}"
            )
            return "not-in-vocabulary", message, self._vocabulary_help(culprit) or GENERAL_HELP
        if culprit.origin.scaling == (1, 0):
            return "id-out-of-range", f"has the id {culprit.shown}, and {table}", ID_HELP
        return "id-out-of-range", f"has {culprit.shown}, which becomes the id {culprit.became}, and {table}", ID_HELP

    def _vocabulary_help(self, culprit: _Culprit) -> str | None:
        facts = self._trace.facts.get(culprit.origin.input, Facts())
        if culprit.origin.feature is not None:
            facts = facts.of_feature(culprit.origin.feature)
        if facts.known_values is None:
            return None
        return f"Send a value from its vocabulary, which starts {facts.vocabulary_text()}. Letter case counts."

    def _over_shapes(self, failure: Failure) -> Finding:
        """Also for a failure whose values can't be traced to one input."""
        traced = [size for size in failure.sizes if isinstance(size, Size) and size.input in self._tensors]
        if len({size.input for size in traced}) == 2:
            return self._disagreement(failure, *traced)
        names = [size.input for size in traced[:1]] or sorted(failure.sources & self._tensors.keys())
        if failure.value is not None and failure.value.origin and failure.value.origin.input in names:
            names = [failure.value.origin.input]
        for name in names:
            if by_its_size := size_fault(self._tensors[name], self._facts_of(name), Effect.REFUSED):
                return by_its_size
        return self._in_general(failure, names)

    def _disagreement(self, failure: Failure, first: Size, second: Size) -> Finding:
        tensor, other = self._tensors[second.input], self._tensors[first.input]
        return Finding(
            "inputs-disagree",
            Effect.REFUSED,
            f"{quote(tensor.label)} is {second:,} long on axis {second.axis}, "
            f"and {quote(other.label)} is {first:,} long on axis {first.axis}",
            f"Give them the same size. The graph fails {_where(failure)}: {failure.text}.",
            cause="graph-sizes",
            tensor=tensor.key,
            path=tensor.field("shape"),
            expected=str(int(first)),
            actual=str(int(second)),
        )

    def _in_general(self, failure: Failure, names: list[str]) -> Finding:
        tensors = [self._tensors[name] for name in names]
        what = "this request"
        help = GENERAL_HELP
        if len(tensors) == 1 and failure.kind == "shape":
            what = f"{quote(tensors[0].label)} of shape {shape_text(tensors[0].shape)}"
        elif tensors:
            what = listing(tensor.label for tensor in tensors)
        if failure.kind == "shape":
            help = "Send the shapes that the model was trained on: its signature allows more than its graph takes."
        if len(names) == 1 and (working := self._facts_of(names[0]).working_shape):
            help = f"{help} One shape that fits is {shape_text(working)}."
        return model_failed(
            f"the graph fails on {what}, {_where(failure)}: {_clause(failure)}",
            help,
            cause=_CAUSES.get(failure.kind, "graph-error"),
            tensor=tensors[0].key if tensors else None,
            path=tensors[0].field("shape") if tensors else None,
        )


def _on_older_releases(failure: Failure, culprit: _Culprit) -> Finding:
    since = ".".join(map(str, failure.gone_since or ()))
    return Finding(
        "model-failed",
        Effect.RISKY,
        f"{culprit.label} has {failure.text} before TF Serving {since}",
        f"Send one of those, or name your server's release with {option('--server-version')}.",
        cause="older-server",
        tensor=culprit.name,
        path=culprit.path,
    )


def _inputs_of(failure: Failure) -> str:
    return listing(sorted(failure.sources), 4)


def _where(failure: Failure) -> str:
    """The end of a node's name says the most."""
    return f"at {quote('/'.join(failure.node.split('/')[-2:]))}"


def _clause(failure: Failure) -> str:
    return f"it gets {failure.text}" if failure.kind == "image" else failure.text
