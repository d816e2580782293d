"""Hold a request against the facts about its inputs, which a snapshot carries in place of the graph."""

from servedebug.check.settle import Proof
from servedebug.core.facts import BASE64, Facts, scaling_text
from servedebug.core.findings import Effect, Finding
from servedebug.core.request import Request, Tensor
from servedebug.core.text import plural, quote, shape_text
from servedebug.core.values import FLOAT, first_of

ID_HELP = "Use the vocabulary or tokenizer that the model was trained with, and check that inputs aren't swapped."
_PIXEL_SCALES = (1 / 300, 1 / 50)  # dividing by 255, by 127.5, or by a standard deviation of pixels
_LARGEST_SCALED_PIXEL = 3  # ImageNet's normalisation reaches 2.64
_CHANNELS = (1, 3, 4)


def check_snapshot(request: Request, tensors: dict[str, Tensor]) -> dict[str, Facts]:
    """Facts are a summary of the graph, so these findings are never certain. Returns the facts by input."""
    by_input = {name: tensor.spec.facts for name, tensor in tensors.items() if tensor.spec and tensor.spec.facts}
    for name, facts in by_input.items():
        faults = (id_fault(tensors[name], facts, Effect.BREAKS), size_fault(tensors[name], facts, Effect.BREAKS))
        request.findings += [fault for fault in faults if fault]
    return by_input


def check_meaning(request: Request, tensors: dict[str, Tensor], by_input: dict[str, Facts]) -> Proof:
    """What the graph does with an input shows whether its values are what was meant.

    The warning about base64 text can't tell whether the model decodes it, and the graph can.
    """
    refuted: list[Finding] = []
    borne_out: list[Finding] = []
    for name in sorted(by_input.keys() & tensors.keys()):
        tensor, facts = tensors[name], by_input[name]
        _check_scaling(request, tensor, facts)
        warnings = [each for each in request.findings if each.code == "undecoded-base64" and each.tensor == tensor.key]
        if facts.parsed_as == BASE64:
            refuted += warnings
        elif facts.image_formats:
            borne_out += warnings
    return Proof(refuted=tuple(refuted), borne_out=tuple(borne_out))


def bears_on_values(facts: Facts) -> bool:
    """Whether a fact may make some values suspect."""
    return _scales_pixels(facts) or any((facts.id_range, facts.known_values, facts.parsed_as, facts.features))


def _scales_pixels(facts: Facts) -> bool:
    return facts.scaling is not None and _PIXEL_SCALES[0] <= facts.scaling[0] <= _PIXEL_SCALES[1]


def id_fault(tensor: Tensor, facts: Facts, effect: Effect) -> Finding | None:
    """An id that is too large. Whether a negative one fails, or counts from the end, only the graph says."""
    values = tensor.values
    if facts.id_range is None or values is None or values.extent is None:
        return None
    first, last = facts.id_range
    found = first_of(values.numbers >= last + 1)
    if found is None:
        return None
    index, count = found
    return Finding(
        "model-failed",
        effect,
        f"{quote(tensor.label)} has the id {values.show(index)}, and the model's table has ids from {first} to {last}",
        ID_HELP,
        cause="id-out-of-range",
        tensor=tensor.key,
        path=tensor.path_of(values.path_of(index)),
        element=index,
        expected=f"{first} to {last}",
        actual=values.show(index),
        count=count,
    )


def size_fault(tensor: Tensor, facts: Facts, effect: Effect) -> Finding | None:
    """A size that the signature leaves open, and the graph doesn't."""
    shape, spec = tensor.shape, tensor.spec
    if shape is None or spec is None or spec.shape is None or len(shape) != len(spec.shape):
        return None
    for axis, (size, limit) in enumerate(zip(shape, facts.max_shape or ())):
        if limit != -1 and size > limit:
            return too_long(tensor, axis, size, limit, effect)
    needed = facts.needed_shape or ()
    if all(declared != -1 or want in (-1, size) for size, want, declared in zip(shape, needed, spec.shape)):
        return None
    return Finding(
        "model-failed",
        effect,
        f"{quote(tensor.label)} has shape {shape_text(shape)}, and the graph needs {shape_text(needed)}",
        f"Send {shape_text(needed)}: the signature's {shape_text(spec.shape)} allows more than the model takes.",
        cause="fixed-size",
        tensor=tensor.key,
        path=tensor.field("shape"),
        expected=shape_text(needed),
        actual=shape_text(shape),
    )


def too_long(tensor: Tensor, axis: int, size: int, limit: int, effect: Effect) -> Finding:
    return Finding(
        "model-failed",
        effect,
        f"{quote(tensor.label)} is {size:,} long on axis {axis}, and the model has {plural(limit, 'position')}",
        f"Cut it to {limit:,}, as a tokenizer does with truncation=True, max_length={limit}, or send it in pieces.",
        cause="too-long",
        tensor=tensor.key,
        path=tensor.field("shape"),
        expected=f"at most {limit}",
        actual=str(size),
    )


def _check_scaling(request: Request, tensor: Tensor, facts: Facts) -> None:
    """Pixels that are small fractions already, for a graph that scales them down itself."""
    values, shape = tensor.values, tensor.shape
    if facts.scaling is None or not _scales_pixels(facts):
        return
    if values is None or values.extent is None or shape is None or FLOAT not in values.present:
        return
    is_picture = len(shape) >= 3 and (len(shape) == 3 or shape[-1] in _CHANNELS or shape[-3] in _CHANNELS)
    is_flat_picture = round(1 / facts.scaling[0], 1) in (255, 127.5) and values.count >= 16
    low, high = values.extent
    if not (is_picture or is_flat_picture) or not max(-low, high) <= _LARGEST_SCALED_PIXEL:
        return
    if (values.numbers % 1 == 0).all():  # a black picture, or a stand-in of ones
        return
    request.warn(
        "suspect-values",
        f"{quote(tensor.label)} has values from {low:.3g} to {high:.3g}, and the graph scales them again: "
        f"{scaling_text(facts.scaling)}",
        "Send the pixels as they are, from 0 to 255. Scaled twice, every picture looks nearly black to the model.",
        cause="scaled-twice",
        tensor=tensor.key,
        path=tensor.data,
        expected="0 to 255",
        actual=f"{low:.3g} to {high:.3g}",
    )
