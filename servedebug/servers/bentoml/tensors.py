"""A tensor parameter, which BentoML builds with numpy.array(value, dtype).reshape(shape)."""

import re
from typing import Any

import numpy as np

from servedebug.core import dtypes
from servedebug.core.findings import Effect
from servedebug.core.repairs import Path
from servedebug.core.request import Request, Rules, Tensor
from servedebug.core.schemas import Schema
from servedebug.core.shapes import solve
from servedebug.core.text import quote, shape_text
from servedebug.core.values import NULL, OBJECT, TEXT, Values, first_of
from servedebug.diagnosis import shapes
from servedebug.diagnosis.values import describe_loss, losses
from servedebug.formats.json.nested import gather
from servedebug.servers.bentoml.faults import Faults
from servedebug.servers.bentoml.signature import spec_of


def check(request: Request, tensor: Tensor, value: Any, schema: Schema) -> None:
    assert tensor.spec is not None
    values = tensor.values = gather(value)
    dtype = tensor.spec.dtype
    descriptor = request.signature.descriptor if request.signature else None
    is_numpy = schema.get("format") == "numpy-array"
    # Other frameworks' constructors have rules of their own, and 1.1 tries again without the type.
    refusal = Effect.REFUSED if is_numpy and not descriptor else Effect.BREAKS
    if values.ragged:
        shapes.report_ragged(request, tensor, refusal if dtype else Effect.BREAKS)
        return
    tensor.shape = values.shape
    if not _report_non_numbers(request, tensor, values, is_numpy, refusal) and dtype:
        _report_changes(request, tensor, values, dtype)

    enforced = descriptor and (descriptor.get("args") or {}).get("enforce_shape")
    reshaped = solve(tensor.spec.shape or (), values.count)
    if enforced:
        effect, remark = Effect.REFUSED, ""
    elif reshaped is None:
        effect, remark = refusal, ""
    else:
        effect = Effect.ALTERED
        remark = (
            f"BentoML reshapes it to {shape_text(reshaped)} without a word, "
            "which is wrong unless the values are already in that order."
        )
    request.rules = request.rules._replace(shape=effect, shape_help=remark)
    shapes.check(request, tensor)


def check_nested(faults: Faults, value: Any, schema: Schema, path: Path) -> None:
    """A tensor inside a model, a list or a form. The repairs of tensors don't reach there."""
    label = ".".join(map(str, path))
    if value is None:
        message = f"{quote(label)} is null, and takes an array unless it is optional"
        faults.add("wrong-value-type", Effect.RISKY, message, "Send a list of numbers.", path, cause="null")
        return
    try:
        spec = spec_of(label, schema, {})
    except (TypeError, ValueError, AttributeError, OverflowError):
        faults.unchecked(f"the schema of {quote(label)} can't be read", path)
        return
    apart = Request(Rules("BentoML"))
    check(apart, Tensor(label, None, None, path, path, spec=spec), value, schema)
    for found in apart.findings:
        place = found.path or path
        faults.add(found.code, found.effect, found.message, found.help, place, cause=found.cause, count=found.count)


def _unreadable(text: str, dtype: str | None) -> bool:
    try:
        float(text)
    except ValueError:
        return True
    return dtypes.is_int(dtype) and not re.fullmatch(r"\s*[-+]?[\d_]+\s*", text)


def _report_non_numbers(request: Request, tensor: Tensor, values: Values, is_numpy: bool, refusal: Effect) -> bool:
    assert tensor.spec is not None
    dtype = tensor.spec.dtype
    wrong = values.kinds == OBJECT
    if not is_numpy:
        wrong |= (values.kinds == NULL) | (values.kinds == TEXT)
    elif dtype == "bool":
        wrong, refusal = wrong | (values.kinds == NULL) | (values.kinds == TEXT), Effect.BREAKS  # "false" is true
    elif not (dtypes.is_int(dtype) or dtypes.is_float(dtype)):
        return True  # NumPy keeps any value in an array without a type
    if dtypes.is_int(dtype):
        wrong |= (values.kinds == NULL) | ~np.isfinite(values.numbers)
    for index, value in values.others.items():
        wrong[index] |= values.kinds[index] == TEXT and _unreadable(value, dtype)
    first = first_of(wrong)
    if first is None:
        return False
    index, count = first
    message = f"{quote(tensor.label)} takes {dtype or 'numbers'}, and has {values.show(index)}"
    path = tensor.path_of(values.path_of(index))
    request.add(
        "wrong-value-type",
        refusal,
        message,
        "Send numbers.",
        cause="not-a-number",
        tensor=tensor.key,
        path=path,
        count=count,
    )
    return True


def _report_changes(request: Request, tensor: Tensor, values: Values, dtype: str) -> None:
    """Values that NumPy takes, and that aren't the same afterwards."""
    name = quote(tensor.label)

    def report(code: str, effect: Effect, message: str, help: str, cause: str, index: int, count: int) -> None:
        path = tensor.path_of(values.path_of(index))
        request.add(code, effect, message, help, cause=cause, tensor=tensor.key, path=path, count=count)

    if first := first_of((values.kinds == NULL) | ~np.isfinite(values.numbers)):
        message = f"{name} has {values.show(first[0])}"
        if values.kinds[first[0]] == NULL:
            message += ", which BentoML turns into NaN"
        report("non-finite", Effect.ALTERED, message, "Fill in missing values before sending.", "missing-value", *first)
    if first := first_of(values.kinds == TEXT):
        message = f"{name} has {values.show(first[0])}, which BentoML converts to {dtype}"
        report("wrong-value-type", Effect.RISKY, message, "Send numbers without quotes.", "quoted-number", *first)
    for loss in losses(values, dtype):
        effect = Effect.ALTERED
        message, help = describe_loss(tensor.label, values, dtype, loss)
        if loss.code == "value-out-of-range" and dtypes.is_int(dtype):
            effect = Effect.BREAKS
            message = (
                f"{name} has {values.show(loss.at)}, which doesn't fit {dtype}: BentoML answers 500, "
                "or with NumPy 1 wraps it"
            )
        report(loss.code, effect, message, help, loss.cause, loss.at, loss.total)
