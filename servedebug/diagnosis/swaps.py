"""Inputs that were given each other's data."""

from servedebug.core.repairs import Change, repair
from servedebug.core.request import Request, Tensor
from servedebug.core.shapes import fits
from servedebug.core.text import listing, quote, shape_text
from servedebug.core.values import BYTES, TEXT
from servedebug.diagnosis import axes

_MOST_COMPARED = 50
_SPARE_NAME = "servedebug-swap"


def check(request: Request) -> list[Tensor]:
    """Report each ring of inputs whose data suits the next one and not their own. Returns those tensors."""
    if len(request.tensors) < 2:
        return []
    misfits = [tensor for tensor in request.tensors if _is_misfit(tensor)][:_MOST_COMPARED]
    swapped: list[Tensor] = []
    while ring := _first_ring(misfits):
        _report(request, ring)
        swapped += ring
        misfits = [tensor for tensor in misfits if all(tensor is not member for member in ring)]
    return swapped


def _is_misfit(tensor: Tensor) -> bool:
    if tensor.spec is None or tensor.name is None or tensor.shape is None or tensor.values is None:
        return False
    return not _shape_suits(tensor, tensor)


def _shape_suits(data: Tensor, place: Tensor) -> bool:
    """Whether one tensor's shape would do for another's input, but for dimensions of size 1."""
    assert data.shape is not None and place.spec is not None
    wanted = place.spec.shape
    return wanted is None or fits(data.shape, wanted) or bool(axes.unit_readings(data.shape, wanted))


def _suits(data: Tensor, place: Tensor) -> bool:
    assert data.values is not None and place.spec is not None
    is_text = bool(data.values.present & {TEXT, BYTES})
    return _shape_suits(data, place) and (place.spec.dtype is None or is_text == (place.spec.dtype == "bytes"))


def _first_ring(misfits: list[Tensor]) -> list[Tensor]:
    """Tensors of which each suits the next one's input, and the last the first's."""
    for start in misfits:
        ring = [start]
        while len(ring) == 1 or not _suits(ring[-1], start):
            outside = (tensor for tensor in misfits if all(tensor is not member for member in ring))
            following = next((tensor for tensor in outside if _suits(ring[-1], tensor)), None)
            if following is None:
                break
            ring.append(following)
        else:
            return ring
    return []


def _report(request: Request, ring: list[Tensor]) -> None:
    first, second = ring[:2]
    assert first.spec is not None and first.shape is not None
    names = [tensor.label for tensor in ring]
    if len(ring) == 2:
        message = f"{quote(first.label)} and {quote(second.label)} seem to be swapped: each has what the other takes"
        help = "Exchange the two."
    else:
        message = f"{listing(names)} seem to be swapped: each has what the next one takes"
        help = "Give each one's data to the next, and the last one's to the first."

    # Each tensor takes the next one's name. The last gets a spare name meanwhile, so that no two share one.
    renames = [Change(names[-1], "rename", (_SPARE_NAME,))]
    renames += [Change(names[place - 1], "rename", (names[place],)) for place in reversed(range(1, len(names)))]
    renames.append(Change(_SPARE_NAME, "rename", (names[0],)))

    mend = repair(f"exchanged the data of {listing(names)}", *renames, safe=False)
    # A wrong name must be repaired before the swap can be.
    is_misnamed = any(tensor.spec and tensor.name != tensor.spec.name for tensor in ring)
    request.add(
        "wrong-shape",
        request.rules.shape,
        message,
        help,
        hedge=request.rules.shape_help,
        cause="swapped",
        tensor=first.key,
        also=tuple(names[1:]),
        path=first.field("shape"),
        expected=shape_text(first.spec.shape),
        actual=shape_text(first.shape),
        repair=None if is_misnamed else mend,
    )
