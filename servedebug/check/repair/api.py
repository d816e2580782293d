"""`fix`: the repaired request."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

from servedebug.check.pipeline import Pipeline
from servedebug.check.repair.mend import mend, prepared
from servedebug.check.repair.prepared import Prepared
from servedebug.core.options import RequestKeywords, Spec, options_from

if TYPE_CHECKING:
    from typing_extensions import Unpack


def fix(
    payload: Any = None,
    *,
    model: Spec | None = None,
    unsafe: bool = False,
    outputs: Sequence[Any] | None = None,
    schema: str | os.PathLike[str] | None = None,
    ignore: Collection[str] = (),
    no_model: bool = False,
    input_format: str | None = None,
    **keywords: Unpack[RequestKeywords],
) -> Prepared:
    """Repair a request. `unsafe` adds the repairs that lose, invent or guess; `ok` says whether the result passes."""
    options = options_from(
        keywords,
        RequestKeywords,
        model=model,
        schema=schema,
        ignore=ignore,
        no_model=no_model,
        input_format=input_format,
    )
    pipeline = Pipeline(options)
    return prepared(mend(pipeline, pipeline.payload_of(payload, outputs), unsafe), pipeline.ignored)
