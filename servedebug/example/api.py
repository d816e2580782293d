"""`example`: a valid request to start from."""

from __future__ import annotations

from typing import TYPE_CHECKING

from servedebug.check.pipeline import Pipeline
from servedebug.check.repair.mend import prepared
from servedebug.check.repair.prepared import Mended, Prepared
from servedebug.core.options import Spec, TargetKeywords, options_from
from servedebug.example.building import Dims, example_case
from servedebug.target.naming import with_subject

if TYPE_CHECKING:
    from typing_extensions import Unpack


def example(
    model: Spec | None = None,
    *,
    name: str | None = None,
    batch: int = 1,
    dim: Dims = None,
    seed: int = 0,
    **keywords: Unpack[TargetKeywords],
) -> Prepared:
    """The smallest valid request for a model, given as a URL, a path or a name. `name` picks one of several there.

    `dim` sizes the variable dimensions: all of them, or by input name.
    """
    options = with_subject(options_from(keywords, model=name), model)
    case = example_case(Pipeline(options), batch, dim, seed)
    return prepared(Mended(case, case, []))
