"""Which of a table's columns go to which input."""

import re
from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from servedebug.core import schemas
from servedebug.core.advice import option, switch
from servedebug.core.findings import Effect, Finding
from servedebug.core.model import Signature, TensorSpec
from servedebug.core.payload import Tabular
from servedebug.core.repairs import Rewrite, repair
from servedebug.core.text import listing, plural, quote
from servedebug.diagnosis.features import takes_examples
from servedebug.diagnosis.names import by_spelling
from servedebug.diagnosis.spelling import same_name, words_of
from servedebug.formats.tables.delimited import Table
from servedebug.formats.tables.numbers import CellError
from servedebug.inputs.binding.casting import Binding
from servedebug.inputs.binding.cells import as_matrix, as_records, column_input, column_values, with_axis

Inputs = dict[str | None, Any]
_ID_WORDS = ("id", "idx", "index", "uuid")
_LABEL_NAMES = ("label", "labels", "target", "class")
_NEVER_FEATURES = (*_ID_WORDS, "label", "target")
_NAME_LIKE = re.compile(r"[A-Za-z_][\w.-]{0,40}")


def table_inputs(binding: Binding, table: Tabular, given: set[str]) -> Inputs:
    """`given` names the inputs that come from elsewhere, such as --input."""
    inputs = _inputs_of(binding, table, given)
    if isinstance(table, Table):
        # A header in a legacy encoding matters where it is sent, and where it may be meant for an input.
        wanted = [spec.name for spec in binding.signature.inputs] if binding.signature else []
        table.refuse_if_legacy([*filter(None, inputs), *(wanted if table.header else ())])
    return inputs


def _inputs_of(binding: Binding, table: Tabular, given: set[str]) -> Inputs:
    signature = binding.signature
    if signature is None:
        return _without_signature(binding, table)
    table = _reconsidered(table, signature)
    binding.findings += table.findings
    names_an_input = any(map(signature.input, table.names))
    if not names_an_input and (taker := schemas.table_input(signature)):
        return {taker.name: as_records(binding, table, taker.name)}

    unsent = [spec for spec in signature.inputs if spec.name not in given]
    required = [spec for spec in unsent if not spec.optional] or unsent
    if len(required) == 1 and _holds_features(table, required[0]):
        return _as_features(binding, table, required[0])
    if len(required) == 1 and _goes_in_whole(binding, table, required[0]):
        return _into_one_input(binding, table, required[0])
    if table.header is None:
        return {None: as_matrix(binding, table, None)}
    return _by_name(binding, table, unsent, required)


def _without_signature(binding: Binding, table: Tabular) -> Inputs:
    binding.findings += table.findings
    if table.header is None:
        return {None: as_matrix(binding, table, None)}
    return {name: column_values(binding, table, index, None) for index, name in enumerate(table.header)}


def _reconsidered(table: Tabular, signature: Signature) -> Tabular:
    """One column of texts that all hold a semicolon looks like a title above two. The input's name tells."""
    if not isinstance(table, Table) or not table.titles or table.is_picked:
        return table
    if signature.input(table.titles[0]) and not any(map(signature.input, table.names)):
        return table.read_again(header=True, delimiter=",")
    return table


def _note(binding: Binding, message: str, help: str, cause: str, tensor: str | None = None) -> None:
    binding.findings.append(Finding("converted", Effect.NOTE, message, help, cause=cause, tensor=tensor))


def _by_name(binding: Binding, table: Tabular, unsent: list[TensorSpec], required: list[TensorSpec]) -> Inputs:
    spare = [] if table.is_picked else _spare_columns(binding, table.names, required)
    left_out = set(spare)
    sent = {spec.name for name in table.names if name not in left_out for spec in binding.meant_by(name)}
    _report_spare(binding, spare, [spec for spec in unsent if spec.name not in sent])
    inputs: Inputs = {}
    for index, name in enumerate(table.names):
        if name not in left_out:
            spec = next(iter(binding.meant_by(name)), None)
            read = column_values if binding.ragged(name) else column_input
            inputs[name] = read(binding, table, index, spec)
    return inputs


def _spare_columns(binding: Binding, names: list[str], required: list[TensorSpec]) -> list[str]:
    """Those that are left over once every required input has its column. Until then, any may be a misnamed input."""
    exact = set(filter(binding.is_input, names))
    sent = {spec.name for name in exact for spec in binding.meant_by(name)}
    lacking = {spec.name for spec in required if not spec.optional or not exact} - sent
    spare = []
    for name in names:
        meant = lacking & {spec.name for spec in binding.meant_by(name)} if lacking else set()
        if meant:
            lacking -= meant  # it stays, for the check to report its spelling
        elif name not in exact:
            spare.append(name)
    return [] if lacking else spare


def _report_spare(binding: Binding, spare: list[str], unsent: list[TensorSpec]) -> None:
    near = {name: guess[0].name for name in spare if (guess := by_spelling(name, unsent))}
    for name, meant in near.items():
        message = f"the column {quote(name)} was left out, and looks like the input {quote(meant)}, which isn't sent"
        help = f"Rename the column to {quote(meant)} if it is meant for that input."
        binding.findings.append(
            Finding("ignored-key", Effect.ALTERED, message, help, cause="spare-column", tensor=name)
        )
    if others := [name for name in spare if name not in near]:
        message = f"the model has no input for {_the_columns(others)}, so {_they_were(others)} left out"
        _note(binding, message, "Nothing is needed for an id or a label.", "spare-column")


def _the_columns(names: Sequence[str]) -> str:
    return f"the column {listing(names)}" if len(names) == 1 else f"the columns {listing(names)}"


def _they_were(names: Sequence[str]) -> str:
    return "it was" if len(names) == 1 else "they were"


def _goes_in_whole(binding: Binding, table: Tabular, only: TensorSpec) -> bool:
    """Whether the columns are the values of the model's one input, and don't name it."""
    if table.header is None:
        return True
    if any(binding.ragged(name) or same_name(name, only.name) or name == only.name for name in table.names):
        return False
    is_matrix = only.dtype != "bytes" and len(only.shape or ()) > 1 and _width(only) != 1
    return (is_matrix and len(table.names) > 1) or not any(by_spelling(name, [only]) for name in table.names)


def _width(spec: TensorSpec) -> int | None:
    """How many values a row takes."""
    if not spec.shape or -1 in spec.shape[1:] or (len(spec.shape) == 1 and spec.shape[0] > 1):
        return None
    return prod(spec.shape[1:])


def _into_one_input(binding: Binding, table: Tabular, only: TensorSpec) -> Inputs:
    is_text = only.dtype == "bytes"
    if isinstance(table, Table) and is_text and not table.header_is_certain:
        table = _with_first_row_guessed(binding, table, only)
    inputs: Inputs = {}
    places = []
    for index, name in enumerate(table.names):
        spec = binding.meant_by(name)[0] if table.header and binding.is_input(name) else None
        if spec is None:
            places.append(index)
        else:  # an optional input beside the matrix
            inputs[name] = with_axis(column_values(binding, table, index, spec), spec)
    if not table.is_picked:
        places = _features_among(binding, table, places, only)
    if not places:
        return inputs
    values = as_matrix(binding, table, only, places)
    if binding.readable and table.header and (table.header_is_certain or not is_text):
        _note_where_columns_went(binding, [table.names[index] for index in places], only)
    return {only.name: values, **inputs}


def _note_where_columns_went(binding: Binding, names: list[str], only: TensorSpec) -> None:
    message, help = f"{_the_columns(names)} went into {quote(only.name)}", "Nothing is needed if that is its data."
    if len(names) > 1:
        message, help = f"{message}, in that order", "Check that the model was trained on the same order."
    _note(binding, message, help, "columns-stacked", only.name)


def _with_first_row_guessed(binding: Binding, table: Table, only: TensorSpec) -> Table:
    """Text above text, and not the input's name: nothing shows whether it is a header, so reading it is a guess."""
    if _width(only) not in (None, len(table.names)):
        return table
    name_likes = [bool(_NAME_LIKE.fullmatch(cell)) for cell in table.texts(0)[:200]]
    is_header = all(map(_NAME_LIKE.fullmatch, table.names)) and sum(name_likes) <= len(name_likes) / 2
    first = ",".join(table.first_row)
    binding.findings.append(
        Finding(
            "unknown-input",
            Effect.BREAKS,
            f"the first row, {quote(first, 40)}, isn't the input's name, so it may be a header or a row of data",
            f"Pass {switch('--no-header')} if it is data. "
            f"If it is a header, write {quote(only.name)} there, or pass {option('--columns')}.",
            cause="first-row",
            repair=repair(f"took {quote(first, 40)} for {'a header' if is_header else 'data'}", Rewrite(), safe=False),
        )
    )
    if is_header:
        return table
    again = table.read_again(header=False)
    binding.findings += [finding for finding in again.findings if finding not in table.findings]
    return again


def _features_among(binding: Binding, table: Tabular, places: list[int], only: TensorSpec) -> list[int]:
    """With more columns than the input takes, those that aren't an id or a label are our guess at the features."""
    width = _width(only)
    if width is None or len(places) <= width:
        refusal = _id_or_label_among([table.names[index] for index in places], only) if table.header else None
        if refusal is None:
            return places
        binding.findings.append(refusal)
        binding.readable = False
        return []
    doubtful = [index for index in places if _is_no_feature(table, index, only)]
    names = [table.names[index] for index in doubtful]
    if not doubtful and only.dtype != "bytes":
        return places  # for the check to report the shape

    kept = [index for index in places if index not in doubtful]
    guess = repair(f"left out {_the_columns(names)}", Rewrite(), safe=False) if len(kept) == width else None
    example = ",".join(table.names[index] for index in kept[:width])
    binding.findings.append(
        Finding(
            "wrong-shape",
            Effect.BREAKS,
            f"{quote(only.name)} takes {plural(width, 'value')} a row, and the table has {listing(table.names)}",
            f"Say which to send, and in which order: {option('--columns')} {example}"
            if guess
            else f"Pick them with {option('--columns')}.",
            cause="spare-column",
            repair=guess,
        )
    )
    binding.readable = binding.readable and guess is not None
    return kept if guess else []


def _id_or_label_among(names: list[str], only: TensorSpec) -> Finding | None:
    """That the columns fit may be chance. A name such as "user_id" or "class" is often a real feature, and passes."""
    stray = next((name for name in names if name.lower() in _NEVER_FEATURES), None)
    if stray is None or len(names) == 1:
        return None
    kind = "an id" if stray.lower() in _ID_WORDS else "a label"
    message = f"the column {quote(stray)} looks like {kind}, and would go into {quote(only.name)} as a feature"
    help = f"Name the features with {option('--columns')}. If {quote(stray)} is one, name it too."
    return Finding("suspect-values", Effect.BREAKS, message, help, cause="id-column")


def _is_no_feature(table: Tabular, index: int, only: TensorSpec) -> bool:
    name = table.names[index]
    if table.header and (name.lower() in _LABEL_NAMES or words_of(name)[-1:] in [(word,) for word in _ID_WORDS]):
        return True
    if index not in (0, len(table.names) - 1):
        return False
    try:
        values = np.asarray(table.numbers(index)[:200])
    except (CellError, ValueError):
        return only.dtype != "bytes"
    if values.dtype.kind not in "iufb":
        return only.dtype != "bytes"
    counts_the_rows = values.ndim == 1 and values.size > 1 and values.dtype.kind == "i" and (np.diff(values) == 1).all()
    return bool(index == 0 and counts_the_rows)


def _holds_features(table: Tabular, only: TensorSpec) -> bool:
    """Whether the columns are the features of the tf.Example that the model's one input takes."""
    if table.header is None or not takes_examples(only) or only.name in table.names:
        return False
    return len(table.names) > 1 or any(feature.name in table.names for feature in only.features or ())


def _as_features(binding: Binding, table: Tabular, only: TensorSpec) -> Inputs:
    """In a tf.Example, 39 and 39.0 are different features, so each column gets the type that the model parses."""
    features = {feature.name: TensorSpec(feature.name, feature.dtype, None) for feature in only.features or ()}
    is_complete = all(feature.name in table.names for feature in only.features or () if feature.required)
    spare = [name for name in table.names if name not in features]
    if table.is_picked or not (features and is_complete) or len(spare) == len(table.names):
        spare = []
    _report_spare(binding, spare, [spec for spec in features.values() if spec.name not in table.names])
    binding.features = {name: features.get(name) for name in table.names if name not in spare}
    places = {name: place for place, name in enumerate(table.names)}
    return {name: column_values(binding, table, places[name], spec) for name, spec in binding.features.items()}
