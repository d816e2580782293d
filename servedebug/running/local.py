"""A model on disk in the place of a server: it takes a parsed request, and gives what `send` would decode."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from math import prod

import numpy as np

from servedebug.core.advice import marked, option, switch
from servedebug.core.catalogue import Stage
from servedebug.core.cause import Cause
from servedebug.core.dtypes import HALVES
from servedebug.core.errors import ModelError, UsageError
from servedebug.core.findings import Effect, Finding
from servedebug.core.model import Model
from servedebug.core.options import Options
from servedebug.core.output import Output, Ranked
from servedebug.core.request import Request
from servedebug.core.result import Result
from servedebug.core.text import quote
from servedebug.core.values import object_array
from servedebug.running import findings
from servedebug.running.conversion import feeds_of, output_of, query_of
from servedebug.running.host import Host, HostedModel, model_folder, needs_a_model_on_disk, version_in
from servedebug.running.messages import Answer, Query, RunFailure, RunTensor, dtype_of
from servedebug.running.runner import CannotRun
from servedebug.running.scheduling import refusal
from servedebug.servers.registry import Server
from servedebug.target.choice import Choice
from servedebug.target.resolver import Resolver
from servedebug.target.target import Target

STATUSES = {"INTERNAL": 500, "NOT_FOUND": 404, "UNAVAILABLE": 503, "UNSUPPORTED": 501}  # any other code is a 400


class LocalResolver(Resolver):
    """Gives each target a `local`, which answers in the server's place, and the signature that running it shows."""

    def __init__(self, options: Options, picks_among_several: bool, host: Host) -> None:
        if options.url and options.spec is not None and not options.only_checks:
            raise UsageError(
                f"{switch('--run')} runs the model here, and {option('--url')} names a server. Leave one out."
            )
        super().__init__(options, picks_among_several)
        self._host = host
        self._turn = threading.Lock()

    def _look_up(self, named: Target, by_body: Server | None, choice: Choice) -> Target:
        if named.spec is None or self.options.no_model:
            raise needs_a_model_on_disk()
        folder = self._folder(named)
        if folder is None:
            # Choosing among a repository's models only reads them, so that no code runs but the chosen one's.
            target = super()._look_up(named, by_body, choice)
            if target.model is None:
                return target
            named = named._replace(route=target.route)
            folder = self._folder(named)
        if folder is None:
            if target.model is None or target.model.file is None:
                raise needs_a_model_on_disk()
            return target._replace(local=LocalModel(self._host, self._turn, target.model, None))

        try:
            served = self._host.top_model(folder, named.route.version or version_in(named.spec))
        except ModelError as error:
            return named._replace(error=error)
        model = replace(served.model, source=folder)
        if model.file is None:
            model = replace(model, load_failure=None)  # running it reports that, with the file and the line
        target = super()._look_up(named._replace(spec=model), by_body, choice)
        return target._replace(local=LocalModel(self._host, self._turn, model, served))

    def _folder(self, named: Target) -> str | None:
        name = named.route.model
        return self.memo.once(("folder", str(named.spec), name), lambda: model_folder(named.spec, name))


class LocalModel:
    def __init__(self, host: Host, turn: threading.Lock, model: Model, served: HostedModel | None) -> None:
        """Without `served`, the model is a bare ONNX file or SavedModel. Requests take turns, also from threads."""
        self.host, self.model, self.served = host, model, served
        self._turn = turn

    def answer(self, request: Request, review: Callable[[Result], list[Finding]]) -> Result:
        """`review` holds the result against the signature. Raises CannotRun where only a real server could answer."""
        with self._turn:
            if self.model.file and not self.model.load_failure:
                self.host.runner(self.model.file).load()  # loading doesn't count towards the answer's time
            started = time.perf_counter()
            answer = self._run(request)
            seconds = time.perf_counter() - started
        failure = answer.failure or _unwritable(request, answer)
        result = self._result(request, answer) if self.model.decoupled or not failure else Result()
        result.seconds = seconds
        if failure:
            result = self._failed(result, failure)
            if result.status and request.verb == "generate_stream":
                result.status = 200 if answer.responses else 400  # it is sent with the stream's first event
            return result
        result.status = 200
        result.notes += self._notes()
        result.findings += findings.with_places(review(result), answer) + findings.of_answer(answer)
        return result

    def _failed(self, result: Result, failure: RunFailure) -> Result:
        found = self.host.findings_of(failure)
        if failure.kind == "unsupported":
            raise cannot_run(found[0])
        result.error = failure.text
        result.findings += found
        result.causes = [_as_cause(finding, failure.model) for finding in found]
        if failure.kind not in ("no-answer", "timeout"):
            result.status = STATUSES.get(failure.code, 400) if self.model.server == "triton" else 400
        return result

    def load_failure(self) -> Result | None:
        with self._turn:
            failure = self.host.load_failure(self.served) if self.served else None
        if failure is None or failure.kind == "unsupported":
            return None
        found = self.host.findings_of(failure)
        return Result(error=failure.text, findings=found, causes=[_as_cause(each, failure.model) for each in found])

    def _run(self, request: Request) -> Answer:
        if self.served and (failure := self.host.load_failure(self.served)):
            return Answer(failure=failure)
        query = query_of(request) if self.served else _query_for_graph(request)
        # Such a request gets here only if it is forced past its errors.
        for finding in request.findings:
            if finding.effect is Effect.REFUSED and finding.stage < Stage.MODEL:
                in_tritons_words = refusal(self.model, query) if query and self.served else None
                return Answer(failure=in_tritons_words or _refused(finding.message))
        if query is None or request.signature is None:
            reason = "the request's tensors can't all be built from what it holds"
            return Answer(failure=RunFailure("unsupported", reason, reason))
        if self.served:
            return self.host.infer(self.served, query)
        assert self.model.file is not None
        return self.host.run_graph(self.model.file, request.signature, query.inputs, query.outputs)

    def _result(self, request: Request, answer: Answer) -> Result:
        if self.model.decoupled or request.form == "generate":
            return _as_stream(answer, flat=request.form == "generate")
        outputs = [output_of(tensor) for tensor in answer.outputs]
        if self.model.server != "triton":
            outputs.sort(key=lambda output: output.name)
        for asked in request.outputs:
            count = (asked.get("parameters") or {}).get("classification")
            for place, output in enumerate(outputs):
                if count and output.name == asked["name"]:
                    outputs[place] = _classes(output, count, self.model)
        return Result(outputs)

    def _notes(self) -> list[str]:
        version = self.model.version
        if self.served is None or version is None or int(version) in self.served.subject.served:
            return []
        return [f"the config's version_policy doesn't serve version {version}, so a server wouldn't find it"]


def _as_stream(answer: Answer, flat: bool) -> Result:
    """A row for each response. /generate writes each output as a `flat` list under its name."""
    from servedebug.servers.triton.streams import as_rows

    results = []
    for response in answer.responses:
        tensors = [tensor._replace(data=tensor.data.reshape(-1)) if flat else tensor for tensor in response]
        results.append(Result(list({tensor.name: output_of(tensor) for tensor in tensors}.values())))
    return as_rows(results)


def cannot_run(finding: Finding) -> CannotRun:
    place = f" ({finding.file}:{finding.line})" if finding.line else ""
    return CannotRun(f"{finding.message}{place}. {marked(finding.help)}", findings=[finding])


def _as_cause(finding: Finding, model: str | None) -> Cause:
    excerpt = finding.excerpt[0] if finding.excerpt else None
    cause = Cause(finding.code, finding.cause, finding.message, finding.help, finding.tensor, model)
    return replace(cause, file=finding.file, line=finding.line, column=finding.column, excerpt=excerpt)


def _refused(text: str) -> RunFailure:
    return RunFailure("refused", text, text, "INVALID_ARG")


def _query_for_graph(request: Request) -> Query | None:
    feeds = feeds_of(request)
    if feeds is None:
        return None
    inputs = [RunTensor(name, dtype_of(array), array) for name, array in feeds.items()]
    return Query(inputs, [output["name"] for output in request.outputs])


def _unwritable(request: Request, answer: Answer) -> RunFailure | None:
    """The model answered, and the server can't put that in the form that the request asks for."""
    row_counts = {tensor.data.shape[:1] for tensor in answer.outputs}
    if request.form == "rows" and (len(row_counts) > 1 or () in row_counts):
        text = 'the outputs differ in their first size, so they can\'t be split into "predictions"'
        return _refused(text)
    if request.verb == "generate" and len(answer.responses) != 1:
        return _refused(
            "generate expects model to produce exactly 1 response, use generate stream for model that "
            "generates various number of responses"
        )
    if request.rules.server != "Triton" or not request.over_http:
        return None
    asked = {output["name"]: output.get("parameters") or {} for output in request.outputs}
    for tensor in answer.outputs:
        own = asked.get(tensor.name, {"binary_data": request.parameters.get("binary_data_output")})
        if tensor.dtype in HALVES and not own.get("binary_data"):
            name = "FP16" if tensor.dtype == "float16" else "BF16"
            text = f"sending {name} data via JSON is not supported. Please use the binary data format for output"
            summary = f"{quote(tensor.name)} is {tensor.dtype}, which Triton can't send as JSON"
            return RunFailure(
                "contract", text, summary, "INVALID_ARG", frames=[tensor.built_at] if tensor.built_at else []
            )
        if own.get("classification") and tensor.dtype in ("bytes", "bool", *HALVES):
            text = f"class result not available for output due to unsupported type '{tensor.dtype}'"
            return RunFailure("contract", text, text, "INVALID_ARG")
    return None


def _classes(output: Output, count: int, model: Model) -> Output:
    """Triton's classification extension: each sample's best values, as `score:index:label`."""
    spec = model.signatures[0].output(output.name)
    labels = _labels(spec.label_file) if spec and spec.label_file else []
    batch = output.shape[:1] if model.max_batch_size else ()
    top, texts = [], []
    for row in output.data.reshape(prod(batch), -1) if output.data.size else ():
        best = np.argsort(-row.astype(np.float64), kind="stable")[:count].tolist()
        scores = [f"{row[at]:f}" if row.dtype.kind == "f" else str(row[at]) for at in best]
        top.append(
            [Ranked(at, labels[at] if at < len(labels) else None, float(score)) for at, score in zip(best, scores)]
        )
        for score, entry in zip(scores, top[-1]):
            texts.append(f"{score}:{entry.position}" + (f":{entry.label}" if entry.label else ""))
    width = len(top[0]) if top else 0
    return Output(output.name, "bytes", object_array(texts).reshape(*batch, width), top=top)


def _labels(path: str) -> Sequence[str]:
    from servedebug.formats.files import read_text

    return read_text(path).splitlines()
