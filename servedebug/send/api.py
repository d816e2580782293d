"""`send`: check, send, then decode the answer or explain the error."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

from servedebug.check.pipeline import Pipeline
from servedebug.core.options import RequestKeywords, Spec, options_from
from servedebug.core.result import Result
from servedebug.decode.ranking import Ranking, rank
from servedebug.send import sending
from servedebug.send.exchange import Delivery
from servedebug.send.labels import label

if TYPE_CHECKING:
    from typing_extensions import Unpack


def send(
    payload: Any = None,
    *,
    model: Spec | None = None,
    outputs: Sequence[Any] | None = None,
    force: bool = False,
    fix: bool = False,
    unsafe: bool = False,
    batch_size: sending.BatchSize = None,
    concurrency: int = 1,
    retries: int | None = None,
    top: int | None = None,
    labels: str | os.PathLike[str] | Sequence[str] | None = None,
    softmax: bool = False,
    skip_index: int | Sequence[int] = (),
    schema: str | os.PathLike[str] | None = None,
    ignore: Collection[str] = (),
    no_model: bool = False,
    input_format: str | None = None,
    **keywords: Unpack[RequestKeywords],
) -> Result:
    """Check a request, send it unless it has errors, and decode the answer. Raises ServerError if none comes."""
    ranking = Ranking.of((), top, labels, softmax, skip_index)
    options = options_from(
        keywords,
        RequestKeywords,
        model=model,
        schema=schema,
        ignore=ignore,
        no_model=no_model,
        input_format=input_format,
    )
    pipeline = Pipeline(options, picks_among_several=False)
    how = sending.Sending(force, fix, unsafe, batch_size, concurrency, Delivery(retries))
    sent = sending.send(pipeline, pipeline.payload_of(payload, outputs), how)
    label(pipeline, sent, ranking)
    return rank(sent.result, ranking)
