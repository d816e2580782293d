"""Values on their way into a request: which input each is for, and the cast to its type."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from servedebug.core import dtypes
from servedebug.core.advice import switch
from servedebug.core.binary import narrowed
from servedebug.core.encoded_texts import EncodedTexts
from servedebug.core.errors import UsageError
from servedebug.core.findings import Details, Effect, Finding
from servedebug.core.model import RaggedColumn, Signature, TensorSpec
from servedebug.core.repairs import Rewrite, repair
from servedebug.core.request import Feed
from servedebug.core.text import quote
from servedebug.core.values import BOOL, BYTES, FLOAT, INT, TEXT, Values
from servedebug.diagnosis.names import by_spelling
from servedebug.diagnosis.spelling import ByLetters, same_name
from servedebug.diagnosis.values import Loss, describe_loss, losses
from servedebug.formats.json.literal import plain
from servedebug.formats.json.nested import gather

_MOST_PAIRS = 50_000  # of a name and an input that are compared for a misspelling, which is slow
_MOST_DIMENSIONS = 32  # NumPy 1's limit


@dataclass
class Binding:
    signature: Signature | None
    batches: bool
    keeps_encoded: bool = False  # the request will carry text as bytes, so a feed may be EncodedTexts
    feeds: list[Feed] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    readable: bool = True  # False if no request can be made of the data; a finding says why
    features: dict[str, TensorSpec | None] = field(default_factory=dict)  # a table's columns for a tf.Example
    cell_faults: dict[int, list[Finding]] = field(default_factory=dict)  # by the line of the table
    _guesses: dict[str, TensorSpec | None] = field(default_factory=dict)

    def spec(self, name: str | None) -> TensorSpec | None:
        """Also the input that a wrong name stands for, so that the name is the only fault."""
        if self.signature is None:
            return None
        if name in self.features:
            return self.features[name]
        return self._input_like(name) or self.signature.input(None)

    def _input_like(self, name: str | None) -> TensorSpec | None:
        if self.signature is None or name is None:
            return None
        if exact := self.signature.input(name):
            return exact
        alike = self._by_letters.like(name)
        if len(alike) == 1:
            return self.signature.input(alike[0])
        if name not in self._guesses and len(self._guesses) * len(self.signature.inputs) < _MOST_PAIRS:
            guess = by_spelling(name, list(self.signature.inputs))
            self._guesses[name] = guess[0] if guess else None
        return self._guesses.get(name)

    @cached_property
    def _by_letters(self) -> ByLetters:
        return ByLetters(spec.name for spec in (self.signature.inputs if self.signature else ()))

    def ragged(self, name: str | None) -> RaggedColumn | None:
        """The list column of this name, or of one that this is a misspelling of."""
        if self.signature is None or name is None:
            return None
        columns = {column.name: column for column in self.signature.ragged_columns()}
        if name in columns or self.signature.input(name):
            return columns.get(name)
        return next((column for meant, column in columns.items() if same_name(name, meant)), None)

    def is_input(self, name: str) -> bool:
        """Whether that is the exact name of an input or a list column."""
        column = self.ragged(name)
        return bool((column and column.name == name) or (self.signature and self.signature.input(name)))

    def meant_by(self, name: str) -> list[TensorSpec]:
        """The inputs that a column of this name is evidently for: two for a list column."""
        if column := self.ragged(name):
            return [column.values, column.offsets]
        spec = self._input_like(name)
        return [spec] if spec else []


def cast(binding: Binding, name: str, value: Any, spec: TensorSpec | None, announce: bool = True) -> Feed:
    """A value as its input's type, unless that would change it. `announce`: a harmless cast gets a note."""
    if _is_text_array(value) and (spec is None or spec.dtype == "bytes"):
        return Feed(name, value, "bytes")
    is_typed = isinstance(value, (np.ndarray, np.generic)) and value.dtype.kind in "iufbc"
    value, values, source = _typed(value) if is_typed else _untyped(name, value)
    wanted = spec.dtype if spec and spec.dtype and dtypes.is_known(spec.dtype) else source

    if not _makes_an_array(values):
        return Feed(name, value, wanted)  # as it is, for the check to name the fault
    if _is_other_kind(values, source, wanted):
        wanted = source

    about: Details = {"tensor": name, "expected": wanted, "actual": source}
    lost = [] if is_typed and source == wanted else losses(values, wanted)
    for loss in lost:
        binding.findings.append(_lost_in_cast(name, values, wanted, loss, about))
        if loss.cause not in ("underflows", "large-integer"):
            return Feed(name, values.array(source).reshape(values.shape), source)
    if announce and is_typed and source != wanted and not lost:
        binding.findings.append(_cast_note(name, source, wanted, about))
    array = values.array(wanted)
    if wanted == "bfloat16":
        array = narrowed(array, wanted)
    return Feed(name, array.reshape(values.shape), wanted)


def _makes_an_array(values: Values) -> bool:
    is_one_kind = values.present <= {INT, FLOAT, BOOL} or values.present <= {TEXT, BYTES}
    return is_one_kind and not values.ragged and len(values.shape) <= _MOST_DIMENSIONS


def _typed(value: Any) -> tuple[Any, Values, str]:
    """The array, its values and their type."""
    array = np.asarray(value)
    return array, Values.of_array(array.astype(array.dtype.newbyteorder("="), copy=False)), array.dtype.name


def _untyped(name: str, value: Any) -> tuple[Any, Values, str]:
    """The nested lists, their values and the type that holds them."""
    lists = _as_lists(name, value)
    values = gather(lists)
    return lists, values, values.natural_dtype()


def _is_other_kind(values: Values, source: str, wanted: str) -> bool:
    """No cast turns text into numbers, numbers into text, or complex numbers into real ones."""
    if not values.count:
        return False
    is_numeric = values.present <= {INT, FLOAT, BOOL}
    return is_numeric == (wanted == "bytes") or ("complex" in source and "complex" not in wanted)


def _cast_note(name: str, source: str, wanted: str, about: Details) -> Finding:
    message = f"{quote(name)} was cast from {source} to {wanted}"
    help = f'Your own client needs astype("{wanted}") too.'
    return Finding("converted", Effect.NOTE, message, help, **about | {"cause": "cast"})


def _lost_in_cast(name: str, values: Values, wanted: str, loss: Loss, about: Details) -> Finding:
    """A fraction too small for its type is rounded as any fraction is. A whole number is rounded only when asked."""
    message, help = describe_loss(name, values, wanted, loss)
    details: Details = {**about, "cause": loss.cause, "count": loss.total, "element": loss.at}
    if loss.cause == "large-integer":
        help = f"{help} If they are measurements, {switch('--unsafe')} rounds them."
        details["repair"] = repair(f"rounded the whole numbers of {quote(name)} to {wanted}", Rewrite(), safe=False)
    effect = Effect.ALTERED if loss.cause == "underflows" else Effect.BREAKS
    return Finding(loss.code, effect, message, help, **details)


def _is_text_array(value: Any) -> bool:
    if isinstance(value, EncodedTexts):
        return True
    return isinstance(value, np.ndarray) and value.dtype == object and set(map(type, value.flat)) == {str}


def _as_lists(name: str, value: Any) -> Any:
    if isinstance(value, (np.ndarray, np.generic)) and value.dtype.kind not in "OUST":
        raise UsageError(f"{quote(name)} is {value.dtype}, which no server takes. Convert it to numbers or text.")
    return plain(value)
