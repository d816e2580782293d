"""Choose outputs, and rank each row's scores."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from servedebug.core.advice import option, switch
from servedebug.core.binary import fewest_digits
from servedebug.core.errors import UsageError, unreadable
from servedebug.core.model import Signature
from servedebug.core.output import Output, Ranked
from servedebug.core.result import Result
from servedebug.core.text import listing, plural, quote
from servedebug.core.values import Array
from servedebug.formats.files import read_exact_text

DEFAULT_TOP = 5
_NARROWEST_LAYER = 32
_EVERY_CLASS = sys.maxsize
_MOST_RANKED_UNASKED = 2_000_000  # each ranked class is a Python object, and a row of the table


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
        charset: str | None = None,
        saved_as: str | None = None,
    ) -> Ranking:
        """`saved_as` is the format of the file that the answer goes to."""
        if softmax and saved_as in ("npy", "npz"):
            raise UsageError(
                f"a NumPy file holds the scores as they came. Write a table, or leave out {switch('--softmax')}."
            )
        if top is not None and top < 1:
            raise UsageError(f"{option('--top')} must be 1 or more.")
        known = None
        if isinstance(labels, (str, os.PathLike)):
            known = read_labels(os.fspath(labels), charset)
        elif labels:
            known = dict(enumerate(labels))
        skipped = (skip_index,) if isinstance(skip_index, int) else tuple(skip_index)
        if top is None and (known or softmax or skipped):
            # A table holds only the ranked classes, and loses none that the user didn't ask it to.
            is_table = saved_as not in (None, "json", "npy", "npz")
            top = _EVERY_CLASS if is_table else DEFAULT_TOP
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
            give_labels(output, dict(enumerate(line.strip() for line in read_exact_text(path).rstrip().split("\n"))))


def give_labels(output: Output, labels: dict[int, str]) -> None:
    """The model's own labels. If they don't fit the scores, every name might be another class's, so none is used."""
    width = output.shape[-1]
    if _by_position(labels, width, range(width)) is None:
        output.note(f"the model's labels aren't shown, as {_miscount(labels, width)}; pass {option('--labels')}")
        return
    output.labels = [[labels.get(index, "") for index in range(width)]] * (output.data.size // width)


def _miscount(labels: dict[int, str], width: int) -> str:
    return f"there are {plural(len(labels), 'label')} for {plural(width, 'score')} a row"


def _by_position(labels: dict[int, str], width: int, kept: Sequence[int]) -> dict[int, str] | None:
    """Labels fit if there is one for each score, or for each that isn't skipped. So do any that are picked by index."""
    is_a_list = labels.keys() == set(range(len(labels)))
    if len(labels) == width or not is_a_list:
        return labels if min(labels, default=0) >= 0 and max(labels, default=0) < width else None
    if len(labels) == len(kept):
        return {int(position): labels[index] for index, position in enumerate(kept)}
    return None


def read_labels(path: str, charset: str | None = None) -> dict[int, str]:
    """One label a line; or JSON, as a list or by index."""
    text = read_exact_text(path, charset)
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
    """Changes the result in place. Raises UsageError, with the result as it was, if the options don't fit it."""
    if not result.ok:
        return result
    known = [output.name for output in result.outputs]
    for name in set(ranking.names) - set(known):
        raise UsageError(f"the response has no output {quote(name)}. It has {listing(known)}.")
    chosen = [output for name in ranking.names for output in result.outputs if output.name == name] or result.outputs
    if ranking.top is not None:
        numeric = list(filter(_has_scores, chosen))
        floats = [output for output in numeric if output.data.dtype.kind == "f"]
        _rank_outputs(numeric if ranking.names else floats or numeric, ranking, ranking.top)
        for output in chosen:
            output.top = output.top and [row[: ranking.top] for row in output.top]
        if not any(output.top for output in chosen):
            result.notes.append("no output has scores to rank")
    result.outputs = chosen
    return result


def _rank_outputs(outputs: list[Output], ranking: Ranking, top: int) -> None:
    """Labels go to the outputs that they fit: a detector's scores, say, and not its boxes."""
    count = sum(output.data.size for output in outputs)
    if top == _EVERY_CLASS and count > _MOST_RANKED_UNASKED:
        raise UsageError(f"a table of every class would have {count:,} rows. Pass {option('--top', '5')} for the best.")
    kept = [_kept_positions(output, ranking.skipped) for output in outputs]
    given = ranking.labels or {}
    labels = [_by_position(given, output.shape[-1], each) if given else {} for output, each in zip(outputs, kept)]
    hidden = [fitting is None and _is_hidden_layer(output, len(given)) for output, fitting in zip(outputs, labels)]
    if outputs and all(fitting is None for fitting in labels) and not any(hidden):
        raise _labels_dont_fit(outputs[0], given)
    for output, positions, fitting, is_hidden in zip(outputs, kept, labels, hidden):
        if is_hidden:
            output.note(
                f"{_miscount(given, output.shape[-1])}, so this looks like a hidden layer's features, and the labels "
                "aren't shown; export the model with its last layer, or pick the output that has the classes"
            )
        elif fitting is None:
            output.note(f"the labels aren't shown, as {_miscount(given, output.shape[-1])}")
        else:
            _note_scale(output, positions, ranking.softmax)
        _rank_rows(output, positions, fitting or {}, ranking.softmax, top)


def _kept_positions(output: Output, skipped: tuple[int, ...]) -> list[int]:
    width = output.shape[-1]
    for index in skipped:
        if not -width <= index < width:
            raise UsageError(
                f"{option('--skip-index', str(index))} is outside {quote(output.name)}, whose rows have "
                f"{plural(width, 'score')}."
            )
    positions: list[int] = np.delete(np.arange(width), list(skipped)).tolist()
    return positions


def _is_hidden_layer(output: Output, label_count: int) -> bool:
    """Many times as many values as there are labels, which aren't probabilities."""
    width = output.shape[-1]
    if output.data.dtype.kind != "f" or width < max(_NARROWEST_LAYER, 4 * label_count):
        return False
    return not _are_probabilities(output.data)


def _are_probabilities(scores: Array) -> bool:
    with np.errstate(all="ignore"):
        return _are_shares(scores) and bool(np.allclose(scores.sum(axis=-1), 1, atol=1e-2))


def _are_shares(scores: Array) -> bool:
    return bool(((scores >= 0) & (scores <= 1) | np.isnan(scores)).all())


def _labels_dont_fit(output: Output, labels: dict[int, str]) -> UsageError:
    width = output.shape[-1]
    help = "Give one label for each score, in order."
    if max(labels) >= len(labels):
        help = f"Number them from 0 to {width - 1}."
    elif len(labels) == width + 1:
        help = f"If the model has no class for {quote(labels[0])}, remove that label."
    elif len(labels) == width - 1:
        help = f"If the first score is for the background, pass {option('--skip-index', '0')}, or give it a label."
    return UsageError(
        f"{_miscount(labels, width)} of {quote(output.name)}, so they could name the wrong classes. {help}"
    )


def _note_scale(output: Output, kept: list[int], softmax: bool) -> None:
    if softmax and _are_probabilities(output.data):
        output.note(f"its rows already sum to 1, so {switch('--softmax')} flattens them")
    elif not softmax and output.data.dtype.kind == "f" and not _are_shares(output.data[..., kept]):
        output.note(f"the scores look like logits, not probabilities; {switch('--softmax')} converts them")


def _rank_rows(output: Output, kept: list[int], labels: dict[int, str], softmax: bool, top: int) -> None:
    scores = output.data.reshape(-1, output.shape[-1])[:, kept]
    with np.errstate(all="ignore"):
        order = np.argsort(-scores.astype(np.float64), axis=1, kind="stable")[:, :top]
        if softmax and kept:
            powers = np.exp(scores.astype(np.float64) - scores.max(axis=1, keepdims=True))
            scores = powers / powers.sum(axis=1, keepdims=True)
    best = fewest_digits(np.take_along_axis(scores, order, axis=1)).tolist()

    def ranked(row: int, position: int, score: float) -> Ranked:
        own = output.labels[row][position] if output.labels else None
        return Ranked(position, labels.get(position) or own or None, score)

    output.top = [
        [ranked(row, kept[place], score) for place, score in zip(places, best[row])]
        for row, places in enumerate(order.tolist())
    ]
