"""A request in whatever form it came: exact bytes, or data yet to be encoded."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from servedebug.core.findings import Finding
from servedebug.core.wire import Wire

ANY_MODEL = "*"  # in a pasted URL, in the place of a model that the text doesn't name


class Paths(NamedTuple):
    """The PAYLOAD arguments of a command, which may hold any number of requests."""

    paths: tuple[str, ...]


class Files(NamedTuple):
    """The contents of files, one a sample, for an input that takes bytes."""

    contents: list[bytes]
    names: tuple[str, ...] = ()


class Sample(NamedTuple):
    """One sample without a batch dimension or a type, as perf_analyzer has it."""

    content: Any
    shape: tuple[int, ...] | None


class SequencePlace(NamedTuple):
    """A request's place in a sequence, should the model turn out to keep state."""

    sequence: int
    first: bool
    last: bool


class Whole(NamedTuple):
    """A file or a data frame for one input. Only that input can say whether it wants the bytes, rows or an array."""

    read: Callable[[], tuple[Data, list[Finding]]]
    files: Files | None = None


class Tabular(Protocol):
    """A table, from text or with typed columns."""

    @property
    def header(self) -> list[str] | None: ...

    @property
    def names(self) -> list[str]:
        """The header, or else the columns' numbers."""

    @property
    def header_is_certain(self) -> bool: ...

    @property
    def is_picked(self) -> bool:
        """Whether the user chose its columns."""

    @property
    def findings(self) -> list[Finding]: ...

    def numbers(self, column: int, /) -> Any: ...


class Data(NamedTuple):
    """Arrays or nested lists by input name, where None names the only input; and a table's columns beside them."""

    columns: dict[str | None, Any]
    table: Tabular | None = None
    step: SequencePlace | None = None
    set_later: frozenset[str] = frozenset()  # the inputs that --set adds to a table's request

    @property
    def by_column(self) -> bool:
        return self.table is not None

    @property
    def names(self) -> set[str]:
        header = self.table.header if self.table else None
        return {name for name in (*self.columns, *(header or ())) if name}


class Curl(NamedTuple):
    """What a command says beside its URL and body."""

    headers: dict[str, str]
    tls: dict[str, str]
    insecure: bool
    is_direct: bool = False  # it went past any proxy that the environment names


@dataclass
class Payload:
    label: str
    form: str = "json"
    wire: Wire | None = None
    data: Data | None = None
    index: int = 0
    one_of_many: bool = False
    url: str | None = None
    curl: Curl | None = None
    outputs: tuple[dict[str, Any], ...] = ()
    parameters: dict[str, Any] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    start: tuple[int, int] | None = (1, 1)  # the body's line and column in the file; None if it isn't there verbatim
    located_in: str | None = None  # the file that holds the body, where that is another
    with_line_ends: bytes | None = None  # the body as it is written, where curl sends it without them
    unsendable: str | None = None  # why it is fit only to be checked
    whole_table: Tabular | None = field(default=None, repr=False)  # before --columns picked from it
    pasted: Any = field(default=None, repr=False)  # an inputs.shell.Pasted
