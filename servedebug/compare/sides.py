"""A side of a comparison that is a model, which is asked on a server or here."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np

from servedebug.check.case import Case, report_of
from servedebug.check.encode import call_of, for_the_port
from servedebug.check.pipeline import Pipeline
from servedebug.compare.preprocessing import Inputs
from servedebug.compare.saved_side import SavedSide, output_of
from servedebug.core.errors import RequestError, ServedebugError, UsageError
from servedebug.core.findings import Effect, Finding, has_errors
from servedebug.core.model import Signature
from servedebug.core.options import Options
from servedebug.core.output import Output
from servedebug.core.payload import Data, Payload
from servedebug.core.result import Result
from servedebug.core.shapes import fits
from servedebug.core.shown import quoted_in_error
from servedebug.core.text import quote
from servedebug.core.values import Array
from servedebug.core.wire import Wire
from servedebug.send.batches import CURED_BY_SPLITTING
from servedebug.send.exchange import Delivery
from servedebug.send.sending import Sending, send_case
from servedebug.target.target import Target


class BrokenAnswer(RequestError):
    """An answer that has no outputs, or lacks one that was asked for. Its side's `mismatches` say which."""


class ServedSide:
    """A model on a server. `name` is what messages call it, such as "B"."""

    def __init__(self, name: str, options: Options) -> None:
        self.name = name
        self.pipeline = Pipeline(options, picks_among_several=False)
        self.mismatches: list[Finding] = []  # between the signature and the answers to the present payload

    def case(self, payload: Payload) -> Case:
        """The payload as this side takes it. Raises RequestError if it has errors."""
        case = self.pipeline.case(payload)
        if case.target.error:
            raise case.target.error
        if self._has_errors(case) and (converted := _converted(payload, case.target)):
            attempt = self.pipeline.case(converted)
            if not self._has_errors(attempt):
                return attempt
        if self._has_errors(case):
            report = report_of(case, self.pipeline.ignored)
            raise RequestError(f"the payload doesn't fit {self.name}, so nothing was compared.\n\n{report}")
        return case

    def _has_errors(self, case: Case) -> bool:
        return case.wire is None or has_errors(self.findings(case))

    def findings(self, case: Case) -> list[Finding]:
        """Those that still stand when the request goes."""
        dropped = {*self.pipeline.ignored, *CURED_BY_SPLITTING, "unchecked"}  # an answer settles what wasn't checked
        return [finding for finding in case.findings if finding.code not in dropped]

    def with_inputs(self, case: Case, inputs: Inputs) -> Case:
        """The same request with other values."""
        assert case.request is not None
        call = call_of(case.request)
        feeds = [feed._replace(data=inputs.get(feed.name, feed.data)) for feed in call.feeds]
        return self.with_wire(case, for_the_port(call._replace(feeds=feeds), case.target))

    def with_wire(self, case: Case, wire: Wire) -> Case:
        return self.pipeline.judge(case.payload, case.target, wire, encoded=True)

    def answer(self, case: Case, may_split: bool = True, retries: int | None = None) -> Result:
        """A request with errors isn't sent, and its result is an error too."""
        if case.payload.unsendable:
            raise UsageError(case.payload.unsendable)
        how = Sending(batch_size="auto" if may_split and needs_splitting(case) else None, delivery=Delivery(retries))
        return send_case(self.pipeline, case, how).result

    def ask(self, case: Case, retries: int | None = None) -> list[Output]:
        """Raises RequestError if there is no answer to compare."""
        result = self.answer(case, retries=retries)
        known = {(finding.tensor, finding.cause) for finding in self.mismatches}
        self.mismatches += [finding for finding in result.mismatches if (finding.tensor, finding.cause) not in known]
        if not result.ok:
            failure = BrokenAnswer if result.error is None else RequestError
            raise failure(f"{self.name} gave no answer to {case.payload.label}.\n\n{quoted_in_error(result)}")
        return result.outputs

    def label(self, case: Case) -> str:
        target = case.target
        version = target.route.version or (target.model and target.model.version)
        parts = [target.route.model, version and f"version {version}", target.source and f"from {target.source}"]
        return ", ".join(part for part in parts if part)


class LocalSide(ServedSide):
    """A model on disk, run in child processes that live as long as `resources`."""

    def __init__(self, name: str, options: Options, resources: ExitStack) -> None:
        super().__init__(name, options._replace(url=None, server=None, run=True))
        resources.enter_context(self.pipeline)

    def case(self, payload: Payload) -> Case:
        return super().case(replace(payload, url=None, curl=None))

    def label(self, case: Case) -> str:
        return f"{case.target.source}, run here"


def needs_splitting(case: Case) -> bool:
    return any(finding.code in CURED_BY_SPLITTING for finding in case.findings)


def saved_request(label: str, request: Any, options: Options) -> SavedSide | None:
    """The tensors of a request, such as one that `watch` saved. None if it is no request whose body shows them."""
    try:
        payload = Pipeline(Options(no_model=True, charset=options.charset)).payload_of(request)
        data = _as_data(payload).data if payload.wire else None
    except ServedebugError:
        return None
    if data is None:
        return None
    return SavedSide(
        label, [output_of(name or "input", array) for name, array in data.columns.items()], is_request=True
    )


def inputs_of(case: Case) -> dict[str, Array]:
    """The request's tensors; none if it holds something else, such as tf.Examples."""
    try:
        feeds = call_of(case.request).feeds if case.request else []
    except UsageError:
        return {}
    if not all(isinstance(feed.data, np.ndarray) for feed in feeds):
        return {}
    return {feed.name: feed.data for feed in feeds}


def _converted(payload: Payload, target: Target) -> Payload | None:
    """A payload written for another server or another export of the model, as data under this side's names."""
    signature = target.model.signature(target.route.signature) if target.model else None
    if payload.wire:
        payload = _as_data(payload)
    if signature is None or payload.data is None:
        return None
    names = _new_names(payload.data.columns, signature)
    notes = [_note(f"the payload's {quote(old)} was given to the input {quote(new)}") for old, new in names.items()]
    columns = {names.get(name, name): value for name, value in payload.data.columns.items()}
    return replace(payload, data=payload.data._replace(columns=columns), findings=payload.findings + notes)


def _as_data(payload: Payload) -> Payload:
    """A body's tensors, read by the rules of the server that it was written for. Unchanged if they can't be."""
    bare = replace(payload, url=None, curl=None)
    case = Pipeline(Options(no_model=True)).as_written(bare)
    request = case.request
    if request is None or not request.tensors or has_errors(case.findings):
        return payload
    columns: dict[str | None, Any] = {}
    for tensor in request.tensors:
        if tensor.values is None or tensor.shape is None:
            return payload
        columns[tensor.name] = tensor.values.array(tensor.dtype or tensor.values.natural_dtype()).reshape(tensor.shape)
    parameters = {key: value for key, value in request.parameters.items() if key != "binary_data_output"}
    notes = [*payload.findings, _note("the request's tensors were written anew for a side that doesn't take its body")]
    return replace(bare, wire=None, data=Data(columns), parameters=parameters, findings=notes, start=None)


def _new_names(columns: dict[str | None, Any], signature: Signature) -> dict[str | None, str]:
    """For each name that the model lacks, the one unfilled input that its shape fits."""
    strangers = [name for name in columns if name is not None and not signature.input(name)]
    unfilled = [spec for spec in signature.inputs if spec.name not in columns and not spec.optional]
    if len(strangers) == len(unfilled) == 1:
        return {strangers[0]: unfilled[0].name}
    names: dict[str | None, str] = {}
    for name in strangers:
        fitting = [spec for spec in unfilled if fits(getattr(columns[name], "shape", ()), spec.shape)]
        if len(fitting) != 1 or fitting[0].name in names.values():
            return {}
        names[name] = fitting[0].name
    return names


def _note(message: str) -> Finding:
    return Finding("converted", Effect.NOTE, message, "A client of that side has to do the same.", cause="other-side")
