"""Parsing tf.Example messages."""

from __future__ import annotations

from typing import Any, NamedTuple

from servedebug.core.model import Feature
from servedebug.core.text import plural, quote
from servedebug.formats.proto.tf_example import is_framed, read_typed_example
from servedebug.graphs.arranging import places_of
from servedebug.graphs.shapes import need_rank
from servedebug.graphs.tensorflow.strings import strings_in
from servedebug.graphs.values import Dims, Failure, UnknownError, Value, count_of, known, np
from servedebug.graphs.walker import Operation, Step


class _Batch(NamedTuple):
    """The examples that one operation parses."""

    serialized: Value
    examples: list[dict[str, tuple[str, list[Any]]]] | None  # each feature's type and values

    def failure(self, row: int, text: str, feature: str | None = None) -> Failure:
        origin = self.serialized.origin and self.serialized.origin._replace(feature=feature)
        mask = np.arange(known(self.serialized.count)) == row
        return Failure("feature", text, value=self.serialized._replace(origin=origin), mask=mask)

    def unread(self, name: str, dtype: str, shape: Dims) -> Value:
        """A feature whose values we don't have."""
        origin = self.serialized.origin and self.serialized.origin._replace(feature=name, scaling=(1, 0))
        return Value(dtype, shape, origin=origin)

    def rows(self, name: str, dtype: str) -> list[list[Any] | None]:
        """A feature's values in each example, or None where it is absent."""
        rows: list[list[Any] | None] = []
        for row, example in enumerate(known(self.examples)):
            sent, values = example.get(name, (dtype, None))
            if sent != dtype:
                raise self.failure(row, f"it parses the feature {quote(name)} as {dtype}, and gets {sent}", name)
            rows.append(values)
        return rows

    def joined(self, name: str, dtype: str, rows: list[list[Any]], shape: Dims) -> Value:
        """The rows' values, one after the other."""
        array = np.array([item for row in rows for item in row], object if dtype == "bytes" else dtype)
        array = array.reshape(shape)  # type: ignore[arg-type]
        origin = self.serialized.origin
        if origin:
            places = np.repeat(places_of(self.serialized).reshape(-1), [len(row) for row in rows])
            origin = origin._replace(places=places.reshape(array.shape), feature=name, scaling=(1, 0))
        return Value(dtype, shape, array=array, origin=origin)


def _read(step: Step, serialized: Value) -> _Batch:
    texts = strings_in(step, serialized)
    if texts is None:
        step.doubt()
        return _Batch(serialized, None)
    for row, text in enumerate(texts):
        if not is_framed(text):
            raise _Batch(serialized, None).failure(row, "it parses each string as a serialized tf.Example")
    return _Batch(serialized, [known(read_typed_example(text)) for text in texts])


def _dense(batch: _Batch, name: str, dtype: str, shape: Dims, default: Value) -> Value:
    result = batch.unread(name, dtype, batch.serialized.dims + shape)
    if batch.examples is None:
        return result
    rows, count = batch.rows(name, dtype), count_of(shape)
    for row, values in enumerate(rows):
        if values is None and count is not None and known(default.count) == 0:
            raise batch.failure(row, f"it requires the feature {quote(name)}", name)
        if values is not None and count not in (None, len(values)):
            raise batch.failure(row, f"it parses {plural(known(count), 'value')} of the feature {quote(name)}", name)
    if count is None or (None in rows and not default.has_values):
        return result
    filled = [default.numpy().reshape(-1).tolist() if values is None else values for values in rows]
    return batch.joined(name, dtype, filled, result.dims)


def _sparse(batch: _Batch, name: str, dtype: str) -> tuple[Value, Value, Value]:
    """Its indices, its values and its dense shape."""
    front = batch.serialized.dims
    rank = len(front) + 1
    if batch.examples is None:
        return Value("int64", (None, rank)), batch.unread(name, dtype, (None,)), Value("int64", (rank,), (*front, None))
    rows = [values or [] for values in batch.rows(name, dtype)]
    pairs = [(row, column) for row, values in enumerate(rows) for column in range(len(values))]
    indices = np.array(pairs, "int64").reshape(-1, 2)[:, -rank:]
    return (
        Value("int64", indices.shape, array=indices),
        batch.joined(name, dtype, rows, (len(pairs),)),
        Value("int64", (rank,), (*front, max(map(len, rows), default=0))),
    )


def _ragged(batch: _Batch, name: str, dtype: str, split_type: str) -> tuple[Value, Value]:
    """Its values, and where each row starts."""
    if batch.examples is None or not batch.serialized.rank:
        return batch.unread(name, dtype, (None,)), Value(split_type, (None,))
    rows = [values or [] for values in batch.rows(name, dtype)]
    splits = np.cumsum([0, *map(len, rows)], dtype=split_type)
    return batch.joined(name, dtype, rows, (int(splits[-1]),)), Value(split_type, splits.shape, array=splits)


def _names(keys: list[Value]) -> list[str]:
    names = []
    for value in keys:
        texts = value.items if value.items is not None else value.held.array().reshape(-1)  # a long constant
        names += [text.decode() for text in known(texts)]
    return names


def _note_features(step: Step, sparse: list[str], dense: list[str], ragged: list[str], defaults: list[Value]) -> None:
    """Tell the walk which features are parsed out of an input."""
    origin = step.inputs[0].origin
    if origin is None or origin.feature is not None or origin.scaling != (1, 0):  # it is no longer as it was sent
        return
    found = step.walk.features.setdefault(origin.input, {})
    for name, dtype, dims, default in zip(dense, step.attr("Tdense", ()), step.attr("dense_shapes", ()), defaults):
        shape = None if dims is None else tuple(-1 if size is None else size for size in dims)
        found[name] = Feature(name, dtype, shape, required=default.count == 0)  # an empty default means none
    for names, types in ((sparse, "sparse_types"), (ragged, "ragged_value_types")):
        for name, dtype in zip(names, step.attr(types, ())):
            found[name] = Feature(name, dtype, (-1,), required=False)


def _parse(step: Step, sparse: list[str], dense: list[str], ragged: list[str], defaults: list[Value]) -> list[Value]:
    batch = _read(step, step.inputs[0])
    sparse_parts = [_sparse(batch, *each) for each in zip(sparse, step.attr("sparse_types", ()), strict=True)]
    dense_details = zip(dense, step.attr("Tdense", ()), step.attr("dense_shapes", ()), defaults, strict=True)
    ragged_details = zip(ragged, step.attr("ragged_value_types", ()), step.attr("ragged_split_types", ()), strict=True)
    ragged_parts = [_ragged(batch, *each) for each in ragged_details]
    return [
        *(parts[which] for which in range(3) for parts in sparse_parts),
        *(_dense(batch, *each) for each in dense_details),
        *(parts[which] for which in range(2) for parts in ragged_parts),
    ]


def parse(step: Step) -> list[Value]:
    sparse, dense, ragged = (_names([keys]) for keys in step.inputs[2:5])
    _note_features(step, sparse, dense, ragged, step.inputs[5:])
    need_rank(step.inputs[0].dims, 0, 1)
    return _parse(step, sparse, dense, ragged, step.inputs[5:])


def parse_old_batch(step: Step) -> list[Value]:
    sparse_end = 2 + step.attr("Nsparse")
    dense_end = sparse_end + step.attr("Ndense")
    sparse, dense = _names(step.inputs[2:sparse_end]), _names(step.inputs[sparse_end:dense_end])
    _note_features(step, sparse, dense, [], step.inputs[dense_end:])
    need_rank(step.inputs[0].dims, 1, 1)
    return _parse(step, sparse, dense, [], step.inputs[dense_end:])


def parse_old_single(step: Step) -> list[Value]:
    sparse, dense = ([key.decode() for key in step.attr(name, ())] for name in ("sparse_keys", "dense_keys"))
    _note_features(step, sparse, dense, [], step.inputs[1:])
    if step.inputs[0].rank:
        raise UnknownError
    return _parse(step, sparse, dense, [], step.inputs[1:])


OPERATIONS: dict[str, Operation] = {
    "ParseExampleV2": parse,
    "ParseExample": parse_old_batch,
    "ParseSingleExample": parse_old_single,
}
