"""Values as an array of their data type, for the forms of request that hold nothing else."""

from servedebug.core import dtypes
from servedebug.core.errors import NotConvertible
from servedebug.core.request import Feed
from servedebug.core.text import quote
from servedebug.core.values import BOOL, BYTES, FLOAT, INT, TEXT, Array, Values, first_of
from servedebug.diagnosis.values import losses
from servedebug.formats.json.literal import plain
from servedebug.formats.json.nested import gather

_HELP = "Correct the value, or send the request as JSON to the server's HTTP port."


def typed_array(feed: Feed) -> tuple[Array, str]:
    """A feed's data with its type. Raises NotConvertible where a cast would change a value."""
    if feed.dtype and hasattr(feed.data, "dtype"):
        return feed.data, feed.dtype
    values = gather(plain(feed.data))
    dtype = feed.dtype or values.natural_dtype()
    if values.ragged:
        raise NotConvertible(f"the rows of {quote(feed.name)} differ in length", "Pad them to one length.", feed.name)
    if (index := first_misfit(values, dtype)) is not None:
        raise NotConvertible(f"{quote(feed.name)} has {values.show(index)}, which is no {dtype}", _HELP, feed.name)
    return values.array(dtype).reshape(values.shape), dtype


def first_misfit(values: Values, dtype: str) -> int | None:
    """The first value that this type can't hold. A float's rounding is no misfit, as any server would round too."""
    allowed = {TEXT, BYTES} if dtype == "bytes" else {INT, FLOAT, BOOL}
    for kind in values.present - allowed:
        if found := first_of(values.kinds == kind):
            return found[0]
    for loss in losses(values, dtype):
        if loss.code == "value-out-of-range" or not dtypes.is_float(dtype):
            return loss.at
    return None
