"""Whether TF Serving can write a signature's outputs."""

from math import prod

from servedebug.core.findings import Effect
from servedebug.core.model import Signature, TensorSpec
from servedebug.core.repairs import Reencode, repair
from servedebug.core.request import Request
from servedebug.core.text import quote
from servedebug.diagnosis.features import report_unseen, takes_examples
from servedebug.servers.tfserving.datatypes import OVER_REST

_COLUMNAR = 'Send the request under "inputs", whose answer needs no rows.'


def rows_unwritable(signature: Signature) -> bool:
    """Whether an answer in rows is, or may be, impossible."""
    firsts = {spec.shape[:1] for spec in signature.outputs if spec.shape is not None}
    return () in firsts or len(firsts) > 1


def review(request: Request) -> None:
    signature = request.signature
    if signature is None or request.form not in ("rows", "columns", "message") or not request.complete:
        return
    for tensor in request.tensors:
        if tensor.spec and takes_examples(tensor.spec) and not tensor.spec.features:
            report_unseen(request, tensor.spec)
    asked = {output["name"] for output in request.outputs}
    for spec in signature.outputs:
        if spec.layout and (not asked or spec.name in asked):
            message = f"the output {quote(spec.name)} is a {spec.layout} tensor, which TF Serving can't return"
            help = "Export a signature that returns dense tensors."
            request.refuse("unwritable-output", message, help, cause=spec.layout, tensor=spec.name)
        elif request.over_http:
            _check_type(request, spec)
    # With a wrong input shape, the outputs' shapes are anyone's guess.
    answers_in_rows = request.form == "rows" and request.over_http
    if answers_in_rows and rows_unwritable(signature) and not _has(request, "wrong-shape"):
        _report_rows(request, signature)


def _has(request: Request, code: str) -> bool:
    return any(finding.code == code for finding in request.findings)


def _check_type(request: Request, spec: TensorSpec) -> None:
    if not spec.dtype or spec.dtype in OVER_REST or _has(request, "unsupported-dtype"):
        return
    # An empty tensor has no value to fail on.
    certain = all(tensor.shape is None or prod(tensor.shape) for tensor in request.tensors)
    request.add(
        "unwritable-output",
        Effect.REFUSED if certain else Effect.RISKY,
        f"the output {quote(spec.name)} is {spec.dtype}, which TF Serving can't write as JSON",
        "Use gRPC, or cast the output to float32 or int32 when exporting.",
        cause="needs-grpc",
        tensor=spec.name,
    )


def _report_rows(request: Request, signature: Signature) -> None:
    mend = repair('moved the request from "instances" to "inputs"', Reencode(columnar=True), safe=True)
    scalar = next((spec for spec in signature.outputs if spec.shape == ()), None)
    fixed = {spec.shape[0]: spec for spec in signature.outputs if spec.shape and spec.shape[0] >= 0}
    spec = scalar or next(iter(fixed.values()))
    problem = "is a scalar" if scalar else f"always has {next(iter(fixed))} rows, unlike the other outputs"
    request.add(
        "unwritable-output",
        Effect.REFUSED if scalar or len(fixed) > 1 else Effect.RISKY,
        f'the output {quote(spec.name)} {problem}, so the answer can\'t be split into "predictions"',
        _COLUMNAR,
        cause="not-per-row",
        tensor=spec.name,
        path=("instances",),
        at_key=True,
        repair=mend,
    )
