"""`fix`: the repaired request."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from servedebug.check.pipeline import Pipeline
from servedebug.check.repair.mend import mend, prepared
from servedebug.check.repair.prepared import Prepared
from servedebug.core.options import FileKeywords, RequestKeywords, Spec, options_from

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
    inputs: Sequence[str] = (),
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
        inputs=inputs,
    )
    pipeline = Pipeline(options)
    return prepared(mend(pipeline, pipeline.payload_of(payload, outputs), unsafe), pipeline.ignored)


def fix_each(
    *files: str | os.PathLike[str], unsafe: bool = False, **keywords: Unpack[FileKeywords]
) -> Iterator[Prepared]:
    """Repair every request of some files, such as logs, one at a time. A signature is fetched once for them all."""
    pipeline = Pipeline(options_from(keywords, FileKeywords))
    paths: list[str | None] = [os.fspath(file) for file in files]
    for path in paths or [None]:
        for payload in pipeline.payloads_with_progress(path):
            yield prepared(mend(pipeline, payload, unsafe), pipeline.ignored)
