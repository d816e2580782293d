"""The one place that decides whether a repair is safe: it has one reading, and keeps every value and every row.

A rule only proposes that its repair is safe. Each edit is then held against the request, and whatever isn't shown to
be safe here is unsafe. A repair under which a value would wrap or overflow is no guess at all, and is withdrawn.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from servedebug.core import dtypes
from servedebug.core.binary import narrowed, shortest
from servedebug.core.findings import Finding
from servedebug.core.model import Model, TensorSpec
from servedebug.core.repairs import Change, Edit, Move, Path, Put, Reencode, Repair, Wrap
from servedebug.core.request import Request, Tensor
from servedebug.core.shapes import Shape, fits, solve, squeezed
from servedebug.core.values import FLOAT, Values
from servedebug.diagnosis import axes, tokens
from servedebug.diagnosis.conversions import convertible, is_encoded_list, unquoted
from servedebug.diagnosis.spelling import ByLetters, same_letters, same_name
from servedebug.diagnosis.values import losses
from servedebug.formats.json.nested import as_list, expanded, is_list, length_of

# These move values as they are, and add or drop none.
_LOSSLESS_OPERATIONS = ("mend_base64", "write_json")


def vetted(request: Request, model: Model | None) -> list[Finding]:
    """The request's findings, each with the repair that it may offer."""
    by_name = {tensor.name: tensor for tensor in reversed(request.tensors)}
    by_entry = {tensor.entry: tensor for tensor in request.tensors if tensor.declared}
    judge = _Judge(request, model, by_name, by_entry)
    return [judge.vet(finding) for finding in request.findings]


@dataclass
class _Judge:
    request: Request
    model: Model | None
    by_name: dict[str | None, Tensor]
    by_entry: dict[Path, Tensor]

    def vet(self, finding: Finding) -> Finding:
        if finding.repair is None:
            return finding
        casts = [cast for edit in finding.repair.edits for cast in self._casts(edit)]
        if any(_overflows(*cast) for cast in casts):
            return replace(finding, repair=self._despite_overflow(finding.repair))
        if not finding.repair.safe:
            return finding
        if not all(_keeps_values(*cast) for cast in casts):
            summary = f"{finding.repair.summary}, rounding values"
            return replace(finding, repair=finding.repair._replace(summary=summary, safe=False))
        if all(self._has_one_reading(edit, finding) for edit in finding.repair.edits):
            return finding
        return replace(finding, repair=finding.repair._replace(safe=False))

    def _despite_overflow(self, mend: Repair) -> Repair | None:
        """Only a repair that leaves the number in the text, for the next check to point at, is of any use."""
        packs = any(tensor.spec and tensor.spec.dtype in dtypes.HALVES for tensor in self.request.tensors)
        if packs or any(isinstance(edit, Change) for edit in mend.edits):
            return None
        return mend._replace(safe=False)

    def _casts(self, edit: Edit) -> list[tuple[Tensor, str]]:
        """The tensors that an edit gives a type, each with that type."""
        typed: list[tuple[Tensor | None, str | None]] = []
        if isinstance(edit, Change) and edit.operation == "cast":
            typed = [(self.by_name.get(edit.tensor), edit.arguments[0])]
        elif isinstance(edit, Put) and edit.path[-1:] == ("datatype",):
            typed = [(self.by_entry.get(edit.path[:-1]), dtypes.from_spelling(str(edit.value)))]
        elif isinstance(edit, Reencode):
            typed = [(tensor, tensor.spec.dtype) for tensor in self.request.tensors if tensor.spec]
        return [(tensor, str(dtype)) for tensor, dtype in typed if tensor and tensor.values and dtype in dtypes.SIZES]

    def _has_one_reading(self, edit: Edit, finding: Finding) -> bool:
        if isinstance(edit, Change):
            return self._change_is_certain(edit)
        if isinstance(edit, Put):
            return self._put_is_certain(edit, finding)
        if isinstance(edit, Move):
            renames = edit.to is not None and edit.to[:-1] == edit.path[:-1] and len(edit.to) == len(edit.path)
            # An envelope's keys are the protocol's few, and any other key is a name of the model's.
            if renames and edit.to and finding.code != "wrong-envelope":
                return same_name(str(edit.path[-1]), str(edit.to[-1]))
        if isinstance(edit, Wrap) and edit.key is None:
            return self._wrap_is_certain(edit.path)
        if isinstance(edit, Reencode):
            tensors = self.request.tensors
            if self._writes_flat_lists() and not all(map(_survives_flattening, tensors)):
                return False
            return all(map(self._has_its_own_shape, tensors))
        return True

    def _writes_flat_lists(self) -> bool:
        streams = bool(self.model and self.model.decoupled)
        return streams or (self.request.verb or "").startswith("generate")

    def _change_is_certain(self, change: Change) -> bool:
        if change.operation == "pack_examples":  # proposed as safe only where each name is a known feature
            return True
        tensor = self.by_name.get(change.tensor)
        if tensor is None or not self._is_surely_its_input(tensor):
            return False
        if change.operation == "rename":
            return True
        if not self._has_its_own_shape(tensor):  # any other operation writes the shape that we read it with
            return False
        if change.operation == "reshape":
            return self._reshape_is_certain(tensor, change.arguments[0])
        if change.operation == "split":  # a flat list may be one row, or rows of one
            return tensor.shape is None or len(tensor.shape) > 1 or prod(tensor.shape) == 1
        if change.operation == "cast":
            return tensor.values is not None and convertible(tensor.values, change.arguments[0]) is True
        return change.operation in _LOSSLESS_OPERATIONS

    def _is_surely_its_input(self, tensor: Tensor) -> bool:
        """Whether the input that a tensor was matched with is the only one that it can be."""
        signature, spec = self.request.signature, tensor.spec
        if signature is None or spec is None or tensor.name in (None, spec.name):
            return True
        if len(signature.inputs) == len(self.request.tensors) == 1:
            return True
        rivals = [other for other in self._unmatched if other is not tensor and other.name != spec.name]
        if any(same_name(other.label, spec.name) for other in rivals):
            return False
        if tensor.label not in self._graph_names and (alike := self._inputs.like(tensor.label)):
            return alike == [spec.name]
        return _only_meaning(tensor.label, signature.inputs) == spec.name

    @cached_property
    def _unmatched(self) -> list[Tensor]:
        return [tensor for tensor in self.request.tensors if tensor.spec is None]

    @cached_property
    def _inputs(self) -> ByLetters:
        return ByLetters(spec.name for spec in self._specs)

    @cached_property
    def _graph_names(self) -> set[str | None]:
        return {spec.graph_name for spec in self._specs}

    @property
    def _specs(self) -> tuple[TensorSpec, ...]:
        return self.request.signature.inputs if self.request.signature else ()

    def _has_its_own_shape(self, tensor: Tensor) -> bool:
        """False if an entry's shape was wrong or missing, and the one that stands in for it is a guess."""
        if not tensor.declared or tensor.shape is None:
            return True
        written = self._written(tensor.field("shape"))
        if written == list(tensor.shape):
            return True
        return self._shape_is_certain(tensor, tensor.shape, axes.written_sizes(written))

    def _reshape_is_certain(self, tensor: Tensor, shape: Shape) -> bool:
        if tensor.spec is None or tensor.spec.shape is None:
            return False
        if tensor.shape is None:
            return _survives_flattening(tensor)
        if tensor.values and tensor.values.count == 1 and is_encoded_list(tensor.values.at(0)):
            return False
        if len(tensor.shape) < len(shape) and axes.may_be_colour(shape):
            return False
        readings = axes.unit_readings(tensor.shape, tensor.spec.shape)
        return self._plausible(tensor, readings) == [shape]

    def _plausible(self, tensor: Tensor, readings: list[Shape]) -> list[Shape]:
        """Several readings, less those that the batch limit, the other inputs or the input's own nature rule out."""
        assert tensor.spec is not None
        if len(readings) < 2:
            return readings
        limit = self.model.max_batch_size if self.model else None
        if limit:
            readings = [shape for shape in readings if shape[0] <= limit]
        rows = axes.rows_of_others(self.request, tensor)
        if len(readings) > 1 and rows is not None:
            readings = [shape for shape in readings if shape[0] == rows]
        holds_texts = tokens.is_token_ids(tensor.spec.name) or tokens.is_companion(tensor.spec.name)
        if len(readings) > 1 and holds_texts and len(readings[0]) == 2:
            readings = [shape for shape in readings if shape[-1] > 1]  # a text has more than one token
        return readings

    def _put_is_certain(self, put: Put, finding: Finding) -> bool:
        signature = self.request.signature
        if finding.code == "unknown-output" and signature:
            return _only_meaning(finding.actual or "", signature.outputs) == str(put.value)
        tensor = self.by_entry.get(put.path[:-1])
        if tensor is None:
            return True
        if put.path[-1] == "name":
            return len(self.request.tensors) == 1
        if finding.code in ("invalid-shape", "wrong-count"):
            return self._shape_is_certain(tensor, tuple(put.value), axes.written_sizes(self._written(put.path)))
        return True

    def _shape_is_certain(self, tensor: Tensor, shape: Shape, written: Shape | None) -> bool:
        """Whether the data, the sizes as written or the signature leave only this shape for an entry."""
        values = tensor.values
        if written == shape or (values and not values.ragged and len(shape) > 1 and values.shape == shape):
            return True
        if axes.may_be_colour(shape) or (values and values.ragged):
            return False
        count = prod(shape)
        if written and solve(written, count) == shape:
            return True
        wanted = tensor.spec.shape if tensor.spec else None
        if not wanted or not fits(shape, wanted):
            return count == 1
        rows: int | None
        if written and written[0] > 0:  # the request says how many samples it has
            rows = written[0] if len(written) == len(shape) else 1
        elif solve(wanted, count) == shape:
            return True
        else:
            rows = axes.rows_of_others(self.request, tensor)
        if rows is not None and wanted[0] == -1:
            wanted = (rows, *wanted[1:])
        return solve(wanted, count) == shape

    def _wrap_is_certain(self, path: Path) -> bool:
        if is_encoded_list(self._written(path)):
            return False
        # [1, 2] may be two lists of one, or one list of two.
        siblings = self._written(path[:-1]) if path and not isinstance(path[-1], str) else None
        return not is_list(siblings) or length_of(siblings) == 1 or any(map(is_list, as_list(siblings)))

    def _written(self, path: Path) -> Any:
        """What the body has at a path; None if nothing."""
        value = getattr(self.request.source, "root", None)
        for part in path:
            if isinstance(value, dict):
                value = value.get(part)
            elif is_list(value) and isinstance(part, int) and part < length_of(value):
                value = as_list(value)[part]
            else:
                return None
        return expanded(value) if path[-1:] == ("shape",) else value


def _only_meaning(name: str, specs: tuple[TensorSpec, ...]) -> str | None:
    """The one input or output that a name can stand for. Letter case and separators count for more than a slip."""
    matches = [spec.name for spec in specs if name == spec.graph_name or same_letters(name, spec.name)]
    matches = matches or [spec.name for spec in specs if same_name(name, spec.name)]
    return matches[0] if len(matches) == 1 else None


def _survives_flattening(tensor: Tensor) -> bool:
    """Whether the signature gives the tensor's rows back when only a flat list is sent."""
    if tensor.values is None or tensor.spec is None or tensor.spec.shape is None:
        return True
    shape = tensor.values.shape if tensor.shape is None else tensor.shape
    if set(shape[:-1]) <= {1} and tensor.spec.shape[-1:] == (-1,):
        return True
    solved = solve(tensor.spec.shape, prod(shape))
    return solved is not None and squeezed(solved) == squeezed(shape)


def _overflows(tensor: Tensor, dtype: str) -> bool:
    assert tensor.values is not None
    return any(loss.code == "value-out-of-range" for loss in losses(unquoted(tensor.values), dtype))


def _keeps_values(tensor: Tensor, dtype: str) -> bool:
    assert tensor.values is not None
    values = unquoted(tensor.values)
    if losses(values, dtype):
        return False
    if not dtypes.is_float(dtype) or FLOAT not in values.present or tensor.dtype in (None, dtype):
        return True
    return _keeps_digits(values, dtype)


def _keeps_digits(values: Values, dtype: str) -> bool:
    """For floats that were declared as another type."""
    if values.typed:
        return bool(np.array_equal(narrowed(values.numbers.real, dtype), values.numbers, equal_nan=True))
    if dtype in dtypes.HALVES:  # three digits, where float32's seven are all that a text ever meant
        return bool(np.array_equal(shortest(narrowed(values.numbers, dtype)), values.numbers, equal_nan=True))
    return True
