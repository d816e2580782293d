"""Choose outputs, and rank each row's scores."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from servedebug.core.errors import UsageError, unreadable
from servedebug.core.model import Signature
from servedebug.core.output import Output, Ranked
from servedebug.core.result import Result
from servedebug.core.text import listing, plural, quote
from servedebug.formats.files import read_text

DEFAULT_TOP = 5


class Ranking(NamedTuple):
    names: tuple[str, ...]
    top: int | None
    labels: dict[int, str] | None
    softmax: bool
    skipped: tuple[int, ...]

    @classmethod
    def of(
        cls,
        output: str | Sequence[str],
        top: int | None,
        labels: str | os.PathLike[str] | Sequence[str] | None,
        softmax: bool,
        skip_index: int | Sequence[int],
    ) -> Ranking:
        if top is not None and top < 1:
            raise UsageError("--top must be 1 or more.")
        known = None
        if isinstance(labels, (str, os.PathLike)):
            known = read_labels(os.fspath(labels))
        elif labels:
            known = dict(enumerate(labels))
        skipped = (skip_index,) if isinstance(skip_index, int) else tuple(skip_index)
        if top is None and (known or softmax or skipped):
            top = DEFAULT_TOP
        return cls((output,) if isinstance(output, str) else tuple(output), top, known, softmax, skipped)

    @property
    def wants_labels(self) -> bool:
        """Whether scores will be ranked, with no --labels to name them."""
        return self.top is not None and self.labels is None

    def takes(self, output: Output) -> bool:
        return _has_scores(output) and (not self.names or output.name in self.names)


def _has_scores(output: Output) -> bool:
    return output.data.dtype.kind in "fiu" and output.data.ndim > 0 and output.data.size > 0


def label_from_disk(result: Result, signature: Signature | None, ranking: Ranking) -> None:
    """Use the label files of a model that was read from its folder. Only those have absolute paths."""
    if signature is None or not ranking.wants_labels:
        return
    for output in filter(ranking.takes, result.outputs):
        spec = signature.output(output.name)
        path = spec.label_file if spec else None
        if path and os.path.isabs(path) and os.path.isfile(path):
            # Always one a line, whatever it looks like: that is how the server reads it.
            give_labels(output, dict(enumerate(line.strip() for line in read_text(path).rstrip().split("\n"))))


def give_labels(output: Output, labels: dict[int, str]) -> None:
    width = output.shape[-1]
    output.labels = [[labels.get(index, "") for index in range(width)]] * (output.data.size // width)
    _note_miscount(output, labels)


def _note_miscount(output: Output, labels: dict[int, str]) -> None:
    width = output.shape[-1]
    if len(labels) != width:
        counts = f"{plural(len(labels), 'label')} for {plural(width, 'score')}"
        output.notes.append(f"there are {counts} a row, so they may be shifted")


def read_labels(path: str) -> dict[int, str]:
    """One label a line; or JSON, as a list or by index."""
    text = read_text(path)
    if not text.strip():
        raise unreadable(f"{path} is empty. Write one label a line.")
    try:
        document = (
            json.loads(text) if text.lstrip().startswith("{") or path.endswith(".json") else text.rstrip().split("\n")
        )
        document = document.get("id2label", document) if isinstance(document, dict) else dict(enumerate(document))
        return {
            int(index): str(label[-1] if isinstance(label, list) else label).strip()
            for index, label in document.items()
        }
    except (ValueError, TypeError, IndexError, AttributeError):
        raise unreadable(f"{path} holds no labels. Write one a line, or JSON as a list or by index.") from None


def rank(result: Result, ranking: Ranking) -> Result:
    if not result.ok:
        return result
    known = [output.name for output in result.outputs]
    for name in set(ranking.names) - set(known):
        raise UsageError(f"the response has no output {quote(name)}. It has {listing(known)}.")
    result.outputs = [
        output for name in ranking.names for output in result.outputs if output.name == name
    ] or result.outputs
    if ranking.top is None:
        return result
    numeric = list(filter(_has_scores, result.outputs))
    floats = [output for output in numeric if output.data.dtype.kind == "f"]
    for output in numeric if ranking.names else floats or numeric:
        _rank_rows(output, ranking, ranking.top)
    for output in result.outputs:
        output.top = output.top and [row[: ranking.top] for row in output.top]
    if not any(output.top for output in result.outputs):
        result.notes.append("no output has scores to rank")
    return result


def _rank_rows(output: Output, ranking: Ranking, top: int) -> None:
    width = output.shape[-1]
    for index in ranking.skipped:
        if not -width <= index < width:
            raise UsageError(
                f"--skip-index {index} is outside {quote(output.name)}, whose rows have {plural(width, 'score')}."
            )
    kept = np.delete(np.arange(width), list(ranking.skipped))
    scores = output.data.reshape(-1, width)[:, kept]
    with np.errstate(all="ignore"):
        order = np.argsort(-scores.astype(np.float64), axis=1, kind="stable")[:, :top]
        is_share = bool(((scores >= 0) & (scores <= 1) | np.isnan(scores)).all())
        if ranking.softmax and kept.size:
            if is_share and np.allclose(output.data.sum(axis=-1), 1, atol=1e-2):
                output.notes.append("its rows already sum to 1, so --softmax flattens them")
            powers = np.exp(scores.astype(np.float64) - scores.max(axis=1, keepdims=True))
            scores = powers / powers.sum(axis=1, keepdims=True)
        elif not is_share and scores.dtype.kind == "f":
            output.notes.append("the scores look like logits, not probabilities; --softmax converts them")
    labels = ranking.labels or {}
    if labels:
        _note_miscount(output, labels)

    def ranked(row: int, place: int) -> Ranked:
        position = int(kept[place])
        own = output.labels[row][position] if output.labels else None
        return Ranked(position, labels.get(position) or own or None, scores[row, place].item())

    output.top = [[ranked(row, place) for place in places] for row, places in enumerate(order)]
