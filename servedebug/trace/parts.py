"""The models of an ensemble, on a live server or on disk, behind one interface."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, Protocol

from servedebug.check.case import Case
from servedebug.check.encode import for_the_port
from servedebug.core.advice import marked, option
from servedebug.core.binary import as_bytes
from servedebug.core.errors import ServerError
from servedebug.core.findings import Effect, Finding
from servedebug.core.model import EnsembleStep, Model
from servedebug.core.output import Output
from servedebug.core.request import Call, Feed
from servedebug.core.result import Result
from servedebug.core.text import one_line, quote
from servedebug.core.values import object_array
from servedebug.core.wire import Route
from servedebug.running.messages import Answer, Query, RunFailure, RunTensor
from servedebug.send.answering import answer_to
from servedebug.send.exchange import Delivery
from servedebug.servers.protocols import Identity

if TYPE_CHECKING:
    from servedebug.running.host import Host, HostedModel

# With these errors the server was reached, and it is the step that gave no usable answer.
_OF_THE_STEP = {"timeout": "timeout", "unavailable": "returned", "bad-response": "contract"}
_RAISED = "Failed to process the request(s)"


class Called(NamedTuple):
    answer: Answer
    seconds: float
    findings: Sequence[Finding] = ()  # why it failed


class TracedModel(Protocol):
    @property
    def model(self) -> Model: ...

    def part(self, step: EnsembleStep) -> TracedModel:
        """The model of one of this ensemble's steps."""

    def call(self, query: Query) -> Called: ...


class OnDisk(NamedTuple):
    host: Host
    served: HostedModel

    @property
    def model(self) -> Model:
        return self.served.model

    def part(self, step: EnsembleStep) -> OnDisk:
        return OnDisk(self.host, self.host.step(self.served, step))

    def call(self, query: Query) -> Called:
        if self.model.file:
            self.host.runner(self.model.file).load()  # loading doesn't count towards the step's time
        started = time.perf_counter()
        answer = self.host.infer(self.served, query)
        seconds = time.perf_counter() - started
        return Called(answer, seconds, self.host.findings_of(answer.failure) if answer.failure else ())


class Live:
    """Each step is a model that the server lets a client call directly."""

    def __init__(self, whole: Case, route: Route, model: Model | None, known: dict[Route, Live]) -> None:
        """`whole` is the request to the ensemble, whose connection the steps share. Without `model`, it is fetched."""
        target = whole.target
        assert target.server is not None and target.link is not None
        identity = target.identity or Identity(target.server.kind)
        self.model = model or target.server.metadata.describe(target.link, identity, route)
        self._whole = whole
        self._target = target._replace(route=route, path=None, model=self.model)
        self._known = known

    @classmethod
    def of(cls, whole: Case) -> Live:
        """The server's own wiring counts, and not that of a --spec."""
        target = whole.target
        fetched = target.model if target.spec is None else None
        return cls(whole, target.route._replace(verb=None), fetched, {})

    def part(self, step: EnsembleStep) -> Live:
        route = Route(step.model, step.version)
        if route not in self._known:
            # The ensemble was fetched with one version of each step's model.
            versions = {each.version for each in self.model.steps if each.model == step.model}
            fetched = self.model.parts.get(step.model) if len(versions) == 1 else None
            self._known[route] = Live(self._whole, route, fetched, self._known)
        return self._known[route]

    def call(self, query: Query) -> Called:
        case = Case(self._whole.payload, self._target, [], for_the_port(self._call(query), self._target), encoded=True)
        started = time.perf_counter()
        try:
            _, result = answer_to(case, Delivery(retries=0))
        except ServerError as error:
            if error.code not in _OF_THE_STEP:
                raise
            return self._no_answer(error, time.perf_counter() - started)
        seconds = result.seconds or time.perf_counter() - started
        if result.error is None:
            return Called(Answer([[_tensor(output) for output in result.outputs]]), seconds)
        # Some releases answer 400 to an exception too, which is no refusal of the values.
        code = "INVALID_ARG" if result.status == 400 and _RAISED not in result.error else "INTERNAL"
        failure = RunFailure("returned", result.error, result.error, code, self.model.name)
        return Called(Answer(failure=failure), seconds, [_failure_finding(quote(self.model.name), result)])

    def _call(self, query: Query) -> Call:
        """Outputs come as binary data, which keeps every bit of them."""
        feeds = [Feed(tensor.name, tensor.data, tensor.dtype) for tensor in query.inputs]
        names = query.outputs or [spec.name for spec in self.model.signatures[0].outputs]
        own = {} if self._target.grpc else {"parameters": {"binary_data": True}}
        parameters = dict(query.parameters)
        if query.timeout:
            parameters["timeout"] = query.timeout
        outputs = tuple({"name": name, **own} for name in names)
        return Call(feeds, self.model.signatures[0], outputs, parameters, id=query.id or None)

    def _no_answer(self, error: ServerError, seconds: float) -> Called:
        kind = _OF_THE_STEP[error.code]
        problem = error.problem
        help = "Look at this step's code, and at the server's log."
        if kind == "timeout":
            help = f"If it is only slow, raise {option('--timeout')}. Otherwise see that execute returns its responses."
        message = f"{quote(self.model.name)} gives no usable answer: {problem}"
        finding = Finding("model-failed", Effect.BREAKS, message, help, cause=error.code)
        return Called(Answer(failure=RunFailure(kind, problem, problem, model=self.model.name)), seconds, [finding])


def _failure_finding(who: str, result: Result) -> Finding:
    """A server's error, at the line of model.py if its traceback has one."""
    words = (result.error or "").rpartition("', message: ")[2].partition(" At: ")[0]
    help = "The text is the model's own. Look for it in that model's code."
    finding = Finding(
        "model-failed", Effect.REFUSED, f"{who} fails: {one_line(words, 300)}", help, cause="server-error"
    )
    # A model may answer 404 or 501 itself, and then what that status usually means doesn't apply.
    if not result.causes or (result.status in (404, 501) and _RAISED not in (result.error or "")):
        return finding
    cause = result.causes[0]
    return replace(finding, help=marked(cause.help) or help, file=cause.file, line=cause.line, column=cause.column)


def _tensor(output: Output) -> RunTensor:
    data = output.data
    if output.dtype == "bytes":
        data = object_array([as_bytes(item) for item in data.flat]).reshape(data.shape)
    return RunTensor(output.name, output.dtype, data)
