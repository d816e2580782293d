"""What a model takes and returns. Throughout, None means unknown."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, NamedTuple

from servedebug.core.errors import UsageError
from servedebug.core.facts import Facts
from servedebug.core.shapes import Shape
from servedebug.core.step_order import running_order
from servedebug.core.text import listing, shape_text, shorten

SNAPSHOT_SCHEMA = 1
_ALWAYS_STORED = {"name", "dtype", "shape", "optional", "version", "state", "reason"}
_NEVER_STORED = {"label_file"}
DEFAULT_SIGNATURES = ("serving_default", "default")
_ROW_MARKERS = ("__offsets", "__nnzs", "__lengths")


class Feature(NamedTuple):
    """One feature that a model parses out of a tf.Example."""

    name: str
    dtype: str
    shape: Shape | None
    required: bool


class Reader(NamedTuple):
    """A step that reads an ensemble's input, and takes less than the ensemble's own config allows."""

    step: str
    shape: Shape
    max_rows: int | None = None


class TensorSpec(NamedTuple):
    """An input or output. `shape` is the shape on the wire, batch dimension included."""

    name: str
    dtype: str | None
    shape: Shape | None
    optional: bool | None = False
    graph_name: str | None = None
    layout: str | None = None  # sparse, ragged, shape-tensor or non-linear; None is dense
    has_default: bool | None = None
    reshape: Shape | None = None
    likely_shape: Shape | None = None  # what a later step of an ensemble narrows `shape` to
    features: tuple[Feature, ...] | None = None
    size_names: tuple[str | None, ...] | None = None  # what the model file calls each variable size
    parameters: dict[str, Any] | None = None  # the metadata's own, such as a content type
    needed_by: str | None = None  # the step that requires an ensemble's optional input
    readers: tuple[Reader, ...] | None = None
    facts: Facts | None = None  # what the graph shows beyond the signature
    label_file: str | None = None  # an output's class names on this machine, so not part of a snapshot


class RaggedColumn(NamedTuple):
    """A list column that travels as flat values and the offsets of its rows."""

    name: str
    values: TensorSpec
    offsets: TensorSpec


class _SignatureFields(NamedTuple):
    name: str
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    inputs_known: bool = True
    method: str | None = None
    route: str | None = None
    batchable: bool | None = None
    body_schema: dict[str, Any] | None = None
    descriptor: dict[str, Any] | None = None
    parameters: dict[str, Any] | None = None  # the metadata's own, such as a content type
    fault: str | None = None  # what is wrong with it in the model's file, though the model loads
    always_fails: bool | None = None  # whether that fault is certain to fail every request


class Signature(_SignatureFields):
    """A subclass, so that it can keep indexes: a wide model's thousands of inputs are each looked up by name."""

    def input(self, name: str | None) -> TensorSpec | None:
        """The input of that name; for None, the only input."""
        if name is None:
            return self.inputs[0] if len(self.inputs) == 1 else None
        return self._inputs_by_name.get(name)

    def output(self, name: str) -> TensorSpec | None:
        return self._outputs_by_name.get(name)

    @cached_property
    def _inputs_by_name(self) -> dict[str, TensorSpec]:
        return {spec.name: spec for spec in reversed(self.inputs)}  # of two with one name, the first counts

    @cached_property
    def _outputs_by_name(self) -> dict[str, TensorSpec]:
        return {spec.name: spec for spec in reversed(self.outputs)}

    def ragged_columns(self) -> list[RaggedColumn]:
        return list(self._ragged_columns)

    @cached_property
    def _ragged_columns(self) -> list[RaggedColumn]:
        columns = []
        for spec in self.inputs:
            if spec.name.endswith("__values"):
                name = spec.name.removesuffix("__values")
                companion = next(filter(None, (self.input(name + marker) for marker in _ROW_MARKERS)), None)
                if companion:
                    columns.append(RaggedColumn(name, spec, companion))
        return columns

    def ragged_by_input(self) -> dict[str, RaggedColumn]:
        """The column that each input of a pair belongs to."""
        return {spec.name: column for column in self.ragged_columns() for spec in (column.values, column.offsets)}


class Listing(NamedTuple):
    """One version of a model, and its state."""

    name: str
    version: str | None = None
    state: str | None = None
    reason: str | None = None


class EnsembleStep(NamedTuple):
    """One model of an ensemble; the maps go from its own tensor names to the ensemble's."""

    model: str
    version: str | None
    inputs: dict[str, str]
    outputs: dict[str, str]


def steps_that_run(steps: Sequence[EnsembleStep], given: Iterable[str]) -> list[EnsembleStep]:
    """Those that the `given` tensors lead to, each after the steps that it reads from."""
    reads, writes = [step.inputs.values() for step in steps], [step.outputs.values() for step in steps]
    return [steps[place] for place in running_order(given, reads, writes)]


def in_running_order(steps: Sequence[EnsembleStep]) -> list[EnsembleStep]:
    """All the steps. Those that can't run, as in a cycle, come last."""
    read = {name for step in steps for name in step.inputs.values()}
    written = {name for step in steps for name in step.outputs.values()}
    ordered = steps_that_run(steps, read - written)
    placed = set(map(id, ordered))
    return ordered + [step for step in steps if id(step) not in placed]


@dataclass(frozen=True)
class Model:
    """A model's signatures and limits. Pass it as `spec=` to check without a network call."""

    server: str
    name: str | None
    signatures: tuple[Signature, ...]
    version: str | None = None
    source: str | None = None
    server_version: str | None = None
    platform: str | None = None
    versions: tuple[Listing, ...] = ()
    max_batch_size: int | None = None
    preferred_batch_size: int | None = None
    sequence: bool | None = None
    sequence_id_dtype: str | None = None
    decoupled: bool | None = None
    steps: tuple[EnsembleStep, ...] = ()
    problems: tuple[str, ...] = ()
    iterative_sequence: bool | None = None
    load_failure: str | None = None  # why the server is certain not to load this model on disk
    provisional: str | None = None  # why the signature that is served may differ from this one
    # The models of an ensemble's steps, by name, as far as they could be found. No snapshot holds them.
    parts: dict[str, Model] = field(default_factory=dict, compare=False, repr=False)
    # These are for a model on disk, and no snapshot holds them.
    file: str | None = field(default=None, compare=False, repr=False)  # a SavedModel's folder, or an ONNX file
    graph: Any = field(default=None, compare=False, repr=False)  # a graphs.walker.ModelGraph
    code_file: str | None = field(default=None, compare=False, repr=False)  # a Python model's model.py

    def signature(self, name: str | None = None) -> Signature | None:
        """The signature of that name; for None, the default or only one."""
        wanted = (name,) if name else DEFAULT_SIGNATURES
        found = next((signature for signature in self.signatures if signature.name in wanted), None)
        return self.signatures[0] if not found and not name and len(self.signatures) == 1 else found

    @property
    def inputs(self) -> tuple[TensorSpec, ...]:
        """Those of the default or only signature."""
        return self._main_signature().inputs

    @property
    def outputs(self) -> tuple[TensorSpec, ...]:
        return self._main_signature().outputs

    def _main_signature(self) -> Signature:
        signature = self.signature()
        if signature is None:
            names = listing(each.name for each in self.signatures)
            raise UsageError(f"the model has no default signature. Use signature(NAME), with one of {names}.")
        return signature

    def __repr__(self) -> str:
        signature = self.signature()
        if signature is None:
            return f"<Model {self.name} on {self.server}, signatures {listing(each.name for each in self.signatures)}>"
        return f"<Model {self.name} on {self.server}: {_outline(signature.inputs)} -> {_outline(signature.outputs)}>"

    def to_dict(self) -> dict[str, Any]:
        """The snapshot that `describe --json` prints."""
        apart = ("server", "name", "signatures", "parts", "file", "graph", "code_file")
        names = [each.name for each in fields(self) if each.name not in apart]
        document = {"schema": SNAPSHOT_SCHEMA, "server": self.server, "model": self.name}
        if main := self.signature():  # only for the reader, as with `jq .inputs`
            document |= {"inputs": _plain(main.inputs), "outputs": _plain(main.outputs)}
        return document | {name: _plain(getattr(self, name)) for name in (*names, "signatures")}


def writer_of(wire: str, around: list[Model]) -> tuple[str, str] | None:
    """The step that writes an ensemble's tensor, and its own name for it. None if it comes from the request.

    `around` ends with that ensemble, after those that it is a step of.
    """
    *outer, ensemble = around
    for step in ensemble.steps:
        for own, shared in step.outputs.items():
            if shared == wire:
                part = ensemble.parts.get(step.model)
                return (part and writer_of(own, [part])) or (step.model, own)
    for step in outer[-1].steps if outer else ():
        if step.model == ensemble.name and wire in step.inputs:
            return writer_of(step.inputs[wire], outer)
    return None


class ModelList(NamedTuple):
    """The models of a server or repository."""

    server: str
    source: str
    models: tuple[Listing, ...]
    server_version: str | None = None
    complete: bool = True
    described: tuple[Model, ...] = ()  # each served model in full, for `diff`

    def __repr__(self) -> str:
        names = dict.fromkeys(entry.name for entry in self.models)
        return f"<ModelList of {self.server} at {self.source}: {listing(names, 20)}>"

    def to_dict(self) -> dict[str, Any]:
        models = [entry._asdict() for entry in self.models]
        described = [model.to_dict() for model in self.described]
        return {"schema": SNAPSHOT_SCHEMA, **self._asdict(), "models": models, "described": described}


def _outline(specs: tuple[TensorSpec, ...]) -> str:
    most = 6
    shown = ", ".join(f"{shorten(spec.name)} {spec.dtype} {shape_text(spec.shape)}" for spec in specs[:most])
    return f"{shown} and {len(specs) - most} more" if len(specs) > most else shown or "unknown"


def _plain(value: Any) -> Any:
    """Named tuples as JSON objects, without the fields that are unknown."""
    if hasattr(value, "_asdict"):
        stored = {key: item for key, item in value._asdict().items() if key not in _NEVER_STORED}
        return {key: _plain(item) for key, item in stored.items() if item is not None or key in _ALWAYS_STORED}
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    return value
