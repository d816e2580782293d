"""Whether inputs agree with each other, and with the batch limit."""

import re
from collections import Counter
from math import prod

from servedebug.core.advice import command, option
from servedebug.core.findings import AboutTensor, Effect, faults_in
from servedebug.core.model import Model, TensorSpec
from servedebug.core.repairs import Change, repair
from servedebug.core.request import Request, Tensor
from servedebug.core.shapes import Shape
from servedebug.core.text import plural, quote, shape_text
from servedebug.core.values import INT
from servedebug.diagnosis import tokens

_COMPANION = re.compile(r"mask|token_type|segment|type_ids|position_ids", re.I)
_NOT_PER_ROW = re.compile(r"(offsets|nnzs|lengths|splits|values|indices|shape)$")
_MAY_BE_EMPTY = re.compile(r"^past|cache|(values|indices)$", re.I)
Sized = tuple[Tensor, TensorSpec, Shape]


def check(request: Request, model: Model) -> None:
    # A tensor of the wrong rank has no batch dimension to speak of.
    sized = [
        (tensor, tensor.spec, tensor.shape)
        for tensor in request.tensors
        if tensor.spec
        and tensor.spec.shape
        and tensor.shape
        and len(tensor.shape) == len(tensor.spec.shape)
        and tensor.spec.shape[0] == -1
        and tensor.spec.layout != "shape-tensor"
    ]
    if model.max_batch_size:
        _agree(request, sized, request.rules.shape)
        _limit(request, sized, model.max_batch_size)
    else:
        _agree(request, _per_row(sized), request.rules.unequal_rows)
    _companions(request, [item for item in sized if len(item[2]) == 2 and item[1].shape == (-1, -1)])


def check_empty(request: Request, model: Model) -> None:
    """A tensor of size 0 passes the server's checks. ONNX Runtime often fails on one, and has crashed."""
    for tensor in request.tensors:
        if tensor.shape is None or 0 not in tensor.shape or _is_usually_empty(tensor):
            continue
        if any(finding.tensor == tensor.key for finding in faults_in(request.findings)):
            continue
        help = "Look for a filter or a slice that left nothing, and send at least one value."
        effect = Effect.NOTE  # TensorFlow and Python models usually answer
        if "onnx" in (model.platform or "").lower():
            help += " ONNX Runtime often fails on an empty tensor, and can take the server down."
            effect = Effect.RISKY
        request.add(
            "suspect-values",
            effect,
            f"{quote(tensor.label)} holds no values: its shape is {shape_text(tensor.shape)}",
            help,
            cause="empty-tensor",
            tensor=tensor.key,
            path=tensor.field("shape"),
            actual=shape_text(tensor.shape),
        )


def _is_usually_empty(tensor: Tensor) -> bool:
    """A language model's cache at its first step, or the values of a ragged column whose rows are all empty."""
    is_declared_so = tensor.spec is not None and 0 in (tensor.spec.shape or ())
    return is_declared_so or _MAY_BE_EMPTY.search(tensor.label) is not None


def _per_row(sized: list[Sized]) -> list[Sized]:
    names = {spec.name for _, spec, _ in sized}
    # TensorFlow exports a ragged input `x` as `x` and `x_1`.
    parts = {name for base in names if f"{base}_1" in names for name in (base, f"{base}_1")}
    return [
        (tensor, spec, shape)
        for tensor, spec, shape in sized
        if not (spec.optional or _NOT_PER_ROW.search(spec.name) or (spec.name in parts and len(shape) == 1))
    ]


def _agree(request: Request, sized: list[Sized], effect: Effect) -> None:
    counts = Counter(shape[0] for _, _, shape in sized)
    if len(counts) < 2:
        return
    rows = max(counts, key=lambda size: (counts[size], size))
    reference = next(tensor for tensor, _, shape in sized if shape[0] == rows)
    for tensor, _, shape in sized:
        if shape[0] == rows:
            continue
        mend = None
        if shape[0] == 1 and tensor.values:
            summary = f"repeated the one row of {quote(tensor.label)} {rows} times"
            mend = repair(summary, Change(tensor.name, "repeat", (rows,)), safe=False)
        request.add(
            "inputs-disagree",
            Effect.BREAKS if effect is Effect.REFUSED and not prod(shape[1:]) else effect,
            f"{quote(tensor.label)} has {plural(shape[0], 'row')}, and {quote(reference.label)} has {rows:,}",
            "Give every input one row for each sample, repeating a value that is the same for all.",
            cause="row-count",
            tensor=tensor.key,
            path=tensor.field("shape"),
            expected=plural(rows, "row"),
            actual=plural(shape[0], "row"),
            repair=mend,
        )


def _limit(request: Request, sized: list[Sized], limit: int) -> None:
    if not sized:
        return
    tensor, _, shape = max(sized, key=lambda item: item[2][0])
    subject: AboutTensor = {"tensor": tensor.key, "path": tensor.field("shape")}
    allowed, sent = f"1 to {limit} rows", plural(shape[0], "row")
    if shape[0] > limit:
        message = f"{quote(tensor.label)} has {plural(shape[0], 'row')}, and the model takes at most {limit} a request"
        help = f"Split it, as {command('send', option('--batch-size', 'auto'))} does, or raise max_batch_size."
        request.add(
            "batch-size",
            request.rules.shape,
            message,
            help,
            cause="over-limit",
            expected=allowed,
            actual=sent,
            **subject,
        )
    elif shape[0] == 0:
        # The server then sizes the data as one sample, which is wrong unless a sample is empty too.
        sized_wrongly = any(0 not in shape[1:] and spec.reshape != () and not spec.layout for _, spec, shape in sized)
        effect = request.rules.shape if sized_wrongly else Effect.RISKY
        request.add(
            "batch-size",
            effect,
            f"{quote(tensor.label)} has no rows",
            "Send at least one.",
            cause="empty",
            expected=allowed,
            actual=sent,
            **subject,
        )


def _companions(request: Request, sequences: list[Sized]) -> None:
    """A mask or segment list that is as long as none of the sequences."""
    main = [item for item in sequences if not _COMPANION.search(item[1].name)]
    if not main:
        return
    lengths = {shape[1] for _, _, shape in main}
    ids, _, (_, length) = main[0]
    for tensor, spec, (rows, have) in sequences:
        if not _COMPANION.search(spec.name) or have in lengths:
            continue
        mend = None
        if have < length and _only_padding_from(ids, have):  # zeros would hide a real token
            change = Change(tensor.name, "resize", ((rows, length),))
            mend = repair(f"padded {quote(tensor.label)} with zeros", change, safe=False)
        request.warn(
            "inputs-disagree",
            f"{quote(tensor.label)} has {plural(have, 'value')} a row, and {quote(ids.label)} has {length:,}",
            "Pad them to the same length, in one call to the tokenizer.",
            cause="sequence-length",
            tensor=tensor.key,
            path=tensor.field("shape"),
            expected=plural(length, "value"),
            actual=plural(have, "value"),
            repair=mend,
        )


def _only_padding_from(ids: Tensor, place: int) -> bool:
    values, shape = ids.values, ids.shape
    if values is None or shape is None or values.present != {INT} or values.count != prod(shape):
        return False
    masks = tokens.mask_of(values.numbers.reshape(shape).tolist())
    return not any(any(mask[place:]) for mask in masks)
