"""Why a shape differs from the signature's."""

from collections import Counter
from math import prod
from typing import NamedTuple

from servedebug.core.findings import Effect
from servedebug.core.model import TensorSpec
from servedebug.core.repairs import Change, Repair, repair
from servedebug.core.request import Request, Tensor
from servedebug.core.shapes import Shape, fits, solve, squeezed, unravel
from servedebug.core.text import plural, quote, shape_text
from servedebug.core.values import Values
from servedebug.diagnosis import axes
from servedebug.diagnosis.conversions import is_encoded_list, unquoting
from servedebug.diagnosis.sequences import is_sequence

_MAX_RANK = 32  # NumPy's
_LACKS_LAST_AXIS = ("missing-axis", "lacks a last dimension of 1", "Add it, as array[..., None] does.")


class ShapeGuess(NamedTuple):
    """What probably happened, and the operation that undoes it."""

    cause: str | None
    remark: str
    help: str
    operation: str | None = None
    argument: Shape = ()
    safe: bool = False


def check(request: Request, tensor: Tensor) -> None:
    spec, actual = tensor.spec, tensor.shape
    if spec is None or spec.shape is None or actual is None or fits(actual, spec.shape):
        return
    if request.form == "lifted" and not tensor.declared and fits((1, *actual), spec.shape):
        return  # one sample without an envelope is the one fault
    effect, remark = request.rules.shape, request.rules.shape_help
    reading = _reading_of(request, tensor, spec, actual)
    mend = _repair(tensor, reading) if len(actual) <= _MAX_RANK else None
    if tensor.values and tensor.values.count == 1 and is_encoded_list(tensor.values.at(0)):
        reading = ShapeGuess("stringified", "is one string that holds a list", "Put the list itself in the body.")
        mend = None if tensor.declared else unquoting(tensor, tensor.values, safe=False)
    elif effect is Effect.BREAKS and _is_flat_column(actual, spec.shape):
        effect = Effect.RISKY
        remark = f"{request.rules.server} passes it on, and a model that works value by value answers rightly."
    elif tensor.declared and reading.operation == "reshape":
        reading = reading._replace(help=f'Write "shape": {shape_text(reading.argument)}; the data can stay as it is.')
    request.add(
        "wrong-shape",
        effect,
        f"{quote(tensor.label)} {reading.remark}: it is {shape_text(actual)}, "
        f"and the model takes {shape_text(spec.shape)}",
        reading.help,
        hedge=remark,
        cause=reading.cause,
        tensor=tensor.key,
        path=tensor.field("shape"),
        expected=shape_text(spec.shape),
        actual=shape_text(actual),
        repair=mend,
    )


def _is_flat_column(actual: Shape, expected: Shape) -> bool:
    """A list of single values, which is how TF Serving's own quick start calls its model."""
    return len(actual) == 1 and actual[0] > 0 and expected in ((-1, 1), (1,))


def _is_in_rows(request: Request, tensor: Tensor) -> bool:
    return None in tensor.data or request.form == "rows"


def _reading_of(request: Request, tensor: Tensor, spec: TensorSpec, actual: Shape) -> ShapeGuess:
    if not spec.shape and _is_in_rows(request, tensor):
        remark = "is a scalar, and a list of rows gives every input a batch dimension"
        operation = "reshape" if prod(actual) == 1 else None
        help = 'Send the request under "inputs", which adds none.'
        return ShapeGuess("scalar-in-rows", remark, help, operation, (), safe=True)
    if _is_in_rows(request, tensor) and actual[:1] == (1,) and fits((*actual, 1), spec.shape):
        # The list of rows is the batch dimension, however many rows it has.
        return ShapeGuess(*_LACKS_LAST_AXIS, "reshape", (*actual, 1), safe=True)
    rows = None
    if len(axes.unit_readings(actual, spec.shape or ())) > 1:
        rows = axes.rows_of_others(request, tensor)
    return read_difference(actual, spec, tensor.values, rows)


def _repair(tensor: Tensor, reading: ShapeGuess) -> Repair | None:
    name, argument = quote(tensor.label), reading.argument
    if reading.operation is None or (reading.operation != "reshape" and tensor.values is None):
        return None
    if reading.operation == "resize":
        shrinks = any(new < old for new, old in zip(argument, tensor.shape or ()))
        summary = f"{'truncated' if shrinks else 'padded'} {name} to {shape_text(argument)}"
    elif reading.operation == "repeat_channels":
        summary = f"repeated the grey values of {name} in each channel"
    elif reading.operation == "transpose":
        summary = f"transposed {name} ({reading.cause}, axes {shape_text(argument)})"
    else:
        summary = f"reshaped {name} to {shape_text(argument)} ({reading.cause})"
    return repair(summary, Change(tensor.name, reading.operation, (argument,)), safe=reading.safe)


def read_difference(
    actual: Shape, spec: TensorSpec, values: Values | None = None, rows: int | None = None
) -> ShapeGuess:
    """`rows` is the number of samples, where other inputs show it."""
    expected = spec.shape
    assert expected is not None
    reading = _unit_axes(actual, expected, rows) or _axis_order(actual, expected) or _flatness(actual, expected)
    if reading:
        return reading
    if len(actual) == len(expected):
        return _sizes(actual, expected, spec, values)
    if len(actual) == len(expected) - 1 and len(expected) == 4 and fits((*actual, expected[-1]), expected):
        help, target = f"Convert the image to {expected[-1]} channels.", (*actual, expected[-1])
        return ShapeGuess(
            "channel-count", "has no channel axis", help, "repeat_channels" if target[-1] == 3 else None, target
        )
    if len(actual) == len(expected) - 1 and expected[0] in (-1, 1) and actual and 0 not in actual:
        help = "Wrap the sample in one more list, and give it the model's sizes."
        return ShapeGuess("missing-batch-dim", "has no batch dimension, and other sizes", help, "reshape", (1, *actual))
    if len(actual) == len(expected) + 1 and actual[0] == 1:
        help = "Remove the outer list, and give it the model's sizes."
        return ShapeGuess("extra-batch-dim", "has a dimension too many, and other sizes", help, "reshape", actual[1:])
    return ShapeGuess("wrong-rank", "has the wrong number of dimensions", f"Send {plural(len(expected), 'dimension')}.")


def _unit_axes(actual: Shape, expected: Shape, rows: int | None) -> ShapeGuess | None:
    """Dimensions of size one, which move no value."""
    readings = axes.unit_readings(actual, expected)
    if not readings:
        return None
    shape = next((each for each in readings if each[:1] == (rows,)), readings[0])
    surplus = len(actual) - len(shape)
    if surplus < 0 and axes.has_channels_for_width(shape, expected):
        return ShapeGuess("channel-count", f"has {plural(actual[-1], 'channel')}", "Convert the image to 1 channel.")
    if surplus == -1 and shape == (1, *actual):
        words = ("missing-batch-dim", "has no batch dimension", "Wrap it in one more list, as array[None] does.")
    elif surplus == -1 and shape == (*actual, 1):
        words = _LACKS_LAST_AXIS
    elif surplus < -1 and shape[0] == 1:
        words = ("missing-batch-dim", "has no batch dimension", f"Reshape it to {shape_text(shape)}.")
    elif surplus < 0:
        words = ("missing-axis", "lacks a dimension of 1", f"Reshape it to {shape_text(shape)}.")
    elif surplus == 1 and (shape == actual[1:] or (len(actual) > 2 and shape == (actual[0], *actual[2:]))):
        words = ("extra-batch-dim", "has a batch dimension too many", "Remove one level of lists, as array[0] does.")
    elif shape == actual[surplus:]:
        words = ("extra-batch-dim", "has batch dimensions too many", "Remove the outer lists.")
    else:
        words = ("extra-axis", "has an extra dimension of 1", f"Reshape it to {shape_text(shape)}.")
    return ShapeGuess(*words, "reshape", shape, safe=True)


def _axis_order(actual: Shape, expected: Shape) -> ShapeGuess | None:
    rank = len(actual)
    if rank < 2 or 0 in actual or len(expected) - rank not in (0, 1):
        return None
    every, batch = tuple(range(rank)), (1,) * (len(expected) - rank)
    options = []
    if rank >= 3:
        options.append(("channels-last", "has its channels last", (*every[:-3], every[-1], *every[-3:-1])))
        options.append(("channels-first", "has its channels first", (*every[:-3], *every[-2:], every[-3])))
        options = [option for option, channels in zip(options, (actual[-1], actual[-3])) if channels <= 4]
    options.append(("transposed", "is transposed", (*every[:-2], every[-1], every[-2])))
    if rank >= 4:
        options.append(
            ("transposed", "has its height and width swapped", (*every[:-3], every[-2], every[-3], every[-1]))
        )
    for cause, remark, order in options:
        if fits(batch + tuple(actual[axis] for axis in order), expected):
            help = f"Use array.transpose{order}{'[None]' if batch else ''}. A reshape would scramble the values."
            return ShapeGuess(cause, remark, help, "transpose", order)
    return None


def _flatness(actual: Shape, expected: Shape) -> ShapeGuess | None:
    if len(actual) == len(expected) or not prod(actual):
        return None
    flat, wants_flat = len(actual) <= 2 and len(actual) < len(expected), len(expected) <= 2
    if not (flat or (wants_flat and len(actual) > len(expected))):
        return None
    keeps_rows = len(actual) > 1 and len(expected) > 1 and expected[0] == -1
    shape = solve((actual[0], *expected[1:]), prod(actual)) if keeps_rows else None
    if shape is None and (len(expected) > 1 or expected != (-1,) or len(squeezed(actual)) <= 1):
        shape = solve(expected, prod(actual))
        if shape and keeps_rows and shape[0] != 1:
            shape = None  # would cut across the samples
    if shape is None:
        return None
    cause, remark = ("flattened", "is flattened") if flat else ("not-flattened", "isn't flattened")
    return ShapeGuess(cause, remark, f"Reshape it to {shape_text(shape)}.", "reshape", shape)


def _sizes(actual: Shape, expected: Shape, spec: TensorSpec, values: Values | None) -> ShapeGuess:
    wrong = [axis for axis, (have, want) in enumerate(zip(actual, expected)) if want not in (-1, have)]
    target = tuple(have if want == -1 else want for have, want in zip(actual, expected))
    axis, rank = wrong[0], len(actual)
    have, want = actual[axis], expected[axis]
    if wrong == [0] and rank > 1:
        return ShapeGuess("fixed-batch", f"has {plural(have, 'row')}", f"Send exactly {plural(want, 'row')} a request.")
    if rank == 4 and len(wrong) == 1 and axis in (1, 3) and want in (1, 3, 4):
        return _channels(have, want, axis, target)
    if rank >= 4:
        return ShapeGuess(
            "not-resized", "has the wrong height or width", "Resize the image as the model's training did."
        )
    if len(wrong) > 1:
        return ShapeGuess(None, "has the wrong sizes", "Check that this data is meant for this input.")
    remark = f"has {plural(have, 'value')}{' a row' if rank > 1 else ''}"
    if is_sequence(spec, values, have, want):
        operation = "resize" if prod(actual) else None
        if have > want:
            return ShapeGuess("too-long", remark, f"Cut each row to {want}.", operation, target)
        return ShapeGuess("unpadded", remark, f"Pad each row to {want}.", operation, target)
    # Which feature is surplus or lacking can't be told, so there is no repair.
    if expected == (1,):
        return ShapeGuess("too-long" if have else "too-short", remark, "Send one value a request.")
    if have > want:
        return ShapeGuess(
            "too-long", remark, f"Send {plural(want, 'value')} a row; look for an id or a label among them."
        )
    return ShapeGuess("too-short", remark, f"Send {plural(want, 'value')} a row; a feature may be missing.")


def _channels(have: int, want: int, axis: int, target: Shape) -> ShapeGuess:
    remark = f"has {plural(have, 'channel')}"
    if (have, want) == (4, 3):
        return ShapeGuess("channel-count", remark, 'Drop the alpha channel: image.convert("RGB").', "resize", target)
    operation = "repeat_channels" if (have, want, axis) == (1, 3, 3) else None
    return ShapeGuess("channel-count", remark, f"Convert the image to {plural(want, 'channel')}.", operation, target)


def report_ragged(request: Request, tensor: Tensor, effect: Effect | None = None) -> None:
    assert tensor.values is not None and tensor.values.ragged is not None
    outer, lengths, bounds, _ = tensor.values.ragged
    if any(found.code == "ragged-rows" and found.tensor == tensor.key for found in request.findings):
        return
    if tensor.declared and tensor.shape is not None and not prod(tensor.shape):
        return  # the data of an empty tensor isn't read
    wanted = _wanted_if_of_rank(tensor, len(bounds or ()))
    usual = wanted[len(outer)] if wanted and wanted[len(outer)] > 0 else Counter(lengths).most_common(1)[0][0]
    odd = [index for index, length in enumerate(lengths) if length != usual]
    row = unravel(odd[0], outer)
    have, want = (plural(length, "value") if length >= 0 else "a single value" for length in (lengths[odd[0]], usual))
    if bounds and len(bounds) <= _MAX_RANK:
        cause, help, mend = _uneven_lengths(tensor, wanted, bounds, len(outer), usual)
    else:
        cause, help, mend = "uneven-nesting", "Nest every row in the same way.", None if bounds else _renesting(tensor)
    effect = effect or request.rules.ragged
    if effect is Effect.ALTERED:
        help += f" {request.rules.server} flattens the lists, so values move into other rows."
    request.add(
        "ragged-rows",
        effect,
        f"the rows of {quote(tensor.label)} differ: row {', '.join(map(str, row))} has {have}, not {want}",
        help,
        cause=cause,
        tensor=tensor.key,
        path=tensor.path_of(row),
        expected=want,
        actual=have,
        count=len(odd),
        repair=mend,
    )


def _wanted_if_of_rank(tensor: Tensor, rank: int) -> Shape | None:
    wanted = tensor.spec.shape if tensor.spec else None
    return wanted if wanted and len(wanted) == rank else None


def _uneven_lengths(
    tensor: Tensor, wanted: Shape | None, bounds: Shape, axis: int, usual: int
) -> tuple[str, str, Repair | None]:
    """The cause, the help and the repair for rows that are nested alike. `bounds` are the largest sizes sent."""
    if len(bounds) >= 4:
        return "mixed-sizes", "Give every sample the same size and layout.", None
    is_fixed = wanted is not None and wanted[axis] > 0
    if is_fixed and tensor.spec and not is_sequence(tensor.spec, tensor.values, None, usual):
        return "unpadded", f"Give every row all of its {plural(usual, 'value')}, and no more.", None
    target = tuple(size if size > 0 else bound for size, bound in zip(wanted or bounds, bounds))
    summary = f"padded or cut the rows of {quote(tensor.label)} to {shape_text(target)}"
    mend = repair(summary, Change(tensor.name, "resize", (target,)), safe=False)
    return "unpadded", f"Pad the rows to one length, {target[axis]}, or send them one at a time.", mend


def _renesting(tensor: Tensor) -> Repair | None:
    if tensor.values is None or tensor.spec is None or not tensor.spec.shape:
        return None
    even = solve(tensor.spec.shape, tensor.values.count)
    if not even:
        return None
    summary = f"nested the values of {quote(tensor.label)} as {shape_text(even)}, in their order"
    return repair(summary, Change(tensor.name, "renest", (even,)), safe=False)
