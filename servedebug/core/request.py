"""A request as the server reads it (Request), and as someone means to send it (Call)."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from servedebug.core.errors import NotConvertible
from servedebug.core.findings import Details, Effect, Finding, Place
from servedebug.core.model import Signature, TensorSpec
from servedebug.core.repairs import Path
from servedebug.core.shapes import Shape
from servedebug.core.text import Phrase, listing, quote
from servedebug.core.values import Values

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Rules(NamedTuple):
    """What one server does about each kind of mismatch, in one form of request."""

    server: str
    shape: Effect = Effect.REFUSED
    dtype: Effect = Effect.REFUSED
    missing: Effect = Effect.REFUSED
    extra: Effect = Effect.REFUSED
    ragged: Effect = Effect.REFUSED
    value: Effect = Effect.REFUSED
    non_finite: Effect = Effect.ALTERED
    unequal_rows: Effect = Effect.ALTERED  # where the model has no batch limit
    integer_ranges: Mapping[str, tuple[int, int]] = {}  # taken and wrapped, where wider than the type
    shape_help: str = ""
    missing_help: str = ""
    bytes_help: str = ""


class Source(Protocol):
    """Text in which findings can be placed."""

    def place(self, finding: Finding) -> Place | None: ...


@dataclass
class Tensor:
    name: str | None  # None where the request doesn't say, and means the only input
    values: Values | None
    shape: Shape | None  # None once a fault has made it meaningless
    entry: Path = ()
    data: Path = ()
    dtype: str | None = None  # as declared
    declared: bool = False  # `entry` is an object with name, shape and datatype
    spec: TensorSpec | None = None  # the input that it is, or was meant to be
    parameters: dict[str, Any] = field(default_factory=dict)  # the input's own

    @property
    def label(self) -> str:
        if self.name is not None:
            return self.name
        return self.spec.name if self.spec else Phrase("the input")

    @property
    def key(self) -> str | None:
        """Its name in findings."""
        return self.label if self.name is not None or self.spec else None

    def field(self, name: str) -> Path:
        return (*self.entry, name) if self.declared else self.data

    def path_of(self, inner: Shape) -> Path:
        """Where an element or row sits in the body."""
        if None in self.data and inner:
            return tuple(inner[0] if part is None else part for part in self.data) + inner[1:]
        return self.data + inner

    def owns(self, path: Path) -> bool:
        return len(path) >= len(self.entry) and all(mine in (None, part) for mine, part in zip(self.entry, path))


@dataclass
class Request:
    rules: Rules
    form: str = "unknown"  # names the layout, for the server's own editor
    verb: str | None = None
    signature: Signature | None = None
    tensors: list[Tensor] = field(default_factory=list)
    complete: bool = False  # every input was read, so absence means something
    container: Path = ()
    id: str | None = None
    outputs: list[dict[str, Any]] = field(default_factory=list)
    parameters: dict[str, Any] = field(default_factory=dict)
    examples: list[dict[str, Any]] | None = None  # tf.Example features, or a body that has no tensors
    findings: list[Finding] = field(default_factory=list)
    source: Source | None = None
    partial: bool = False  # the body was cut short or garbled; only its syntax is worth reporting
    binary: bool = False
    grpc: bool = False  # it is a protobuf message
    to_grpc: bool = False  # it is JSON that will be converted for a gRPC port
    tail: bytes | memoryview = b""  # binary data that follows the JSON
    method: str = "POST"  # the one that its path takes
    doubtful: bool = False  # read under an assumption that the server may not share

    @property
    def over_http(self) -> bool:
        """Whether the limits of the server's JSON API apply."""
        return not (self.grpc or self.to_grpc)

    def add(self, code: str, effect: Effect, message: str, help: str, **details: Unpack[Details]) -> None:
        self.findings.append(Finding(code, effect, message, help, **details))

    def refuse(self, code: str, message: str, help: str, **details: Unpack[Details]) -> None:
        self.add(code, Effect.REFUSED, message, help, **details)

    def warn(self, code: str, message: str, help: str, **details: Unpack[Details]) -> None:
        self.add(code, Effect.ALTERED, message, help, **details)

    def spec_named(self, name: str | None) -> TensorSpec | None:
        return self.signature.input(name) if self.signature else None

    def spec_for(self, name: str | None) -> TensorSpec | None:
        """The input meant by a name, before names are diagnosed."""
        return self.spec_named(name) or self.spec_named(None)


class Unsigned(int):
    """A parameter that came as gRPC's uint64_param, which a server may tell from an int64_param."""


class Feed(NamedTuple):
    """An input to send. `data` is an array, or nested lists where the values must stay as written."""

    name: str
    data: Any
    dtype: str | None
    parameters: Mapping[str, Any] = {}


class Call(NamedTuple):
    """All that a request does. An encoder writes the whole of it, or raises NotConvertible."""

    feeds: list[Feed]
    signature: Signature | None = None
    outputs: tuple[dict[str, Any], ...] = ()
    parameters: Mapping[str, Any] = {}
    examples: list[dict[str, Any]] | None = None
    verb: str | None = None
    id: str | None = None
    grpc: bool = False
    compact: bool = False  # prefer binary to readable
    columnar: bool = False

    def refuse_extras(self, form: str) -> None:
        """For a form of request that holds tensors and nothing else."""
        lost = [f"the parameters of {quote(feed.name)}" for feed in self.feeds if feed.parameters]
        if self.parameters:
            lost.append(f"the parameters {listing(self.parameters)}")
        if self.outputs:
            lost.append(f"the choice of outputs, {listing(output['name'] for output in self.outputs)}")
        if self.id is not None:
            lost.append("the request's id")
        if lost:
            raise NotConvertible(
                f"{form} has no place for {lost[0]}", "Leave that out, or use the server's other port."
            )
