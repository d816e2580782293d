"""Run a request through a model on disk, and turn what happens into findings."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from math import prod

import numpy as np

from servedebug.check.inside import graph
from servedebug.check.inside.run_blame import Reruns
from servedebug.check.settle import Proof
from servedebug.core.advice import option, switch
from servedebug.core.binary import as_bytes
from servedebug.core.catalogue import Stage
from servedebug.core.dtypes import is_known
from servedebug.core.errors import UsageError
from servedebug.core.findings import Effect
from servedebug.core.model import Model, TensorSpec
from servedebug.core.request import Request, Tensor
from servedebug.core.text import quote
from servedebug.core.values import Array, object_array
from servedebug.formats.proto.tf_example import write_example
from servedebug.graphs.survey import shape_in_graph
from servedebug.running import CannotRun, Outcome, Runner, open_runner
from servedebug.target.target import Target


def runner_for(model: Model | None, seconds: float) -> Runner:
    if model is None or model.file is None:
        raise UsageError(
            f"{switch('--run')} needs a SavedModel on disk, or an ONNX file. "
            f"Pass it, or its model's folder, as {option('--spec')}."
        )
    return open_runner(model.file, seconds)


class Runs(AbstractContextManager["Runs"]):
    """Keeps each model running between requests."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._runners: dict[str | None, Runner] = {}

    def __exit__(self, *_: object) -> None:
        for runner in self._runners.values():
            runner.close()

    def review(self, request: Request, target: Target) -> Proof:
        """The runtime gives the verdict. Following the graph only helps to say why, and adds its warnings."""
        file = target.model.file if target.model else None
        if file not in self._runners:
            self._runners[file] = runner_for(target.model, self._seconds)
        runner = self._runners[file]

        feeds = feeds_of(request)
        if request.signature is None or feeds is None:
            _not_run(
                request,
                "the request wasn't run, as its tensors can't all be built",
                "Correct the other findings first.",
            )
            return graph.review(request, target.model)
        signature, asked = request.signature, [output["name"] for output in request.outputs]
        wanted = [spec.name for spec in signature.outputs if spec.name in asked]
        try:
            outcome = runner.run(signature, feeds, wanted)
        except CannotRun as error:
            _not_run(request, str(error).removesuffix("."), "Only the server can run this request. Use `send`.")
            return graph.review(request, target.model)

        if outcome.status == "timeout":
            message = f"the model didn't finish within {runner.seconds:g} s"
            request.add(
                "model-failed", Effect.BREAKS, message, f"Send less, or raise {option('--timeout')}.", cause="timeout"
            )
            return Proof()
        if outcome.status == "crashed":
            message = f"the request crashed {runner.runtime.title} ({outcome.error}), and could take a server down"
            help = "Don't send it. Give every input the signature's shape."
            request.refuse("model-failed", message, help, cause="crash")
            return Proof()

        known_before = len(request.findings)
        foreseen = graph.review(request, target.model)
        predicted = [finding for finding in request.findings[known_before:] if finding.effect is Effect.REFUSED]
        if outcome.status == "ran":
            request.findings[:] = [finding for finding in request.findings if finding not in predicted]
            return _after_running(request, outcome)
        if foreseen.confirmed or predicted:
            return foreseen
        return Reruns(request, feeds, lambda changed: runner.run(signature, changed, wanted)).report(outcome.error)


def feeds_of(request: Request) -> dict[str, Array] | None:
    """The arrays that the server would hand to the model, by input name. None if one can't be built."""
    signature = request.signature
    if signature is None:
        return None
    if request.examples is not None:
        serialized = object_array([write_example(example) for example in request.examples])
        return {spec.name: serialized for spec in signature.inputs[:1]}
    feeds = {}
    for spec in signature.inputs:
        tensor = next((t for t in request.tensors if t.spec is spec and t.name in (None, spec.name)), None)
        if tensor is None and spec.optional:
            continue
        array = _array(tensor, spec) if tensor else None
        if array is None:
            return None
        feeds[spec.name] = array
    return feeds


def _array(tensor: Tensor, spec: TensorSpec) -> Array | None:
    if tensor.shape is None or spec.dtype is None or not is_known(spec.dtype):
        return None
    shape = shape_in_graph(spec, tensor.shape)
    if 0 in shape:
        return np.empty(shape, object if spec.dtype == "bytes" else np.float32)  # the runner casts it
    if tensor.values is None:
        return None
    flat = tensor.values.array(spec.dtype)
    if spec.dtype == "bytes":
        flat = object_array([as_bytes(item) for item in flat])
    return flat.reshape(shape) if flat.size == prod(shape) else None


def _not_run(request: Request, message: str, help: str) -> None:
    request.add("unchecked", Effect.UNKNOWN, message, help, cause="not-run")


def _after_running(request: Request, outcome: Outcome) -> Proof:
    row_counts = {array.shape[:1] for array in outcome.outputs.values()}
    if request.form == "rows" and (len(row_counts) > 1 or () in row_counts):
        _refuse_rows(request, outcome.outputs)
        return Proof()
    # Where the server makes its own checks before the model, a run can't settle those.
    open_before_the_model = (f for f in request.findings if f.outcome == "uncertain" and f.stage < Stage.MODEL)
    if request.rules.shape is Effect.REFUSED and any(open_before_the_model):
        return Proof()
    return Proof(runs=True)


def _refuse_rows(request: Request, outputs: Mapping[str, Array]) -> None:
    """An answer in rows needs outputs that all have the same number of them."""
    sizes = ", ".join(f"{quote(name)} is {list(array.shape)}" for name, array in outputs.items())
    request.findings[:] = [finding for finding in request.findings if finding.code != "unwritable-output"]
    request.refuse(
        "unwritable-output",
        f'the outputs can\'t be split into "predictions": {sizes}',
        'Send the request under "inputs".',
        cause="not-per-row",
        path=("instances",),
    )
