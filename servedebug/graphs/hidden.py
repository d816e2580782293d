"""Where it matters that a live server doesn't show its model's graph."""

import re
from collections.abc import Iterable

from servedebug.core.advice import option
from servedebug.core.dtypes import is_int
from servedebug.core.model import Model, TensorSpec

_IMAGE = re.compile(r"image|img|jpe?g|png|photo|picture|bytes|b64|encoded|^contents$", re.I)
_IDS = re.compile(r"token|segment|(^|_)ids?($|[\W_])", re.I)
# The platforms whose files we can follow. A SavedModel's own server names none.
_FOLLOWED = re.compile(r"onnx|savedmodel|^tensorflow$")


def hidden_graph_line(model: Model, inputs: Iterable[TensorSpec]) -> str | None:
    """What to say about these inputs of a live model, if its graph may hold limits that the signature doesn't."""
    specs = list(inputs)
    is_live = "://" in (model.source or "") and model.graph is None and not any(spec.facts for spec in specs)
    has_graph = bool(_FOLLOWED.search(model.platform or "")) or any(spec.graph_name for spec in specs)
    concerns = dict.fromkeys(concern for spec in specs for concern in _concerns(spec))
    if not (is_live and has_graph and concerns):
        return None
    return (
        f"the server hides the graph's limits on {' and '.join(concerns)}; "
        f"{option('--spec', 'MODEL_FOLDER')} shows them"
    )


def _concerns(spec: TensorSpec) -> Iterable[str]:
    if spec.dtype == "bytes" and _IMAGE.search(spec.name):
        yield "image formats"
    elif _IDS.search(spec.name) or (is_int(spec.dtype) and spec.dtype != "uint8"):
        yield "ids"
    if spec.shape is None or -1 in spec.shape[1:]:
        yield "sizes"
