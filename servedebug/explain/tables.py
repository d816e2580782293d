"""All patterns, in the order in which they are tried."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from re import Match
from typing import NamedTuple

from servedebug.core.cause import Writer
from servedebug.explain.patterns import Pattern
from servedebug.explain.writers import (
    bentoml,
    clients,
    cluster,
    devices,
    gateways,
    harmless,
    hosts,
    json_parsers,
    kserve,
    language_models,
    libraries,
    mlserver,
    model_files,
    onnx_runtime,
    openinference,
    processes,
    python,
    pytorch,
    tensorflow,
    tritonclient,
)
from servedebug.explain.writers.tfserving import bodies as tfserving_bodies
from servedebug.explain.writers.tfserving import serving as tfserving_serving
from servedebug.explain.writers.triton import (
    backends,
    bodies,
    configs,
    ensembles,
    mismatches,
    python_code,
    serving,
    startup,
    tensors,
    tools,
)

_TRITON, _TFSERVING = ("triton",), ("tfserving",)


class Table(NamedTuple):
    patterns: Sequence[Pattern]
    writer: Writer
    servers: tuple[str, ...] = ()  # the only ones that can give these texts
    at_the_door: bool = False  # the server's own checks, before the model runs

    def fits(self, kind: str | None) -> bool:
        """An inference service of KServe may run any other server, and passes its errors on."""
        return kind in (None, "kserve") or not self.servers or kind in self.servers


class Row(NamedTuple):
    pattern: Pattern
    table: Table


# A client's words often wrap a server's, which wrap a model's. So the innermost writer that is known wins.
_WITHIN = (
    # These two quote words that a server's patterns would take for the server's own.
    Table(clients.UNREADABLE_ANSWERS, "client"),
    Table(model_files.PLACEHOLDERS, "server"),
    Table(python_code.PATTERNS, "model-code", _TRITON),
    Table((*startup.PATTERNS, *configs.PATTERNS, *ensembles.PATTERNS), "server", _TRITON, at_the_door=True),
    Table((*mismatches.PATTERNS, *backends.PATTERNS), "backend", _TRITON),
    Table((*tensors.PATTERNS, *bodies.PATTERNS, *serving.PATTERNS), "server", _TRITON, at_the_door=True),
    Table(tools.PATTERNS, "backend", _TRITON),
    Table((*tfserving_bodies.PATTERNS, *tfserving_serving.PATTERNS), "server", _TFSERVING, at_the_door=True),
    Table(bentoml.PATTERNS, "server", ("bentoml",), at_the_door=True),
    Table(mlserver.PATTERNS, "server", ("mlserver",), at_the_door=True),
    Table(kserve.PATTERNS, "server", ("kserve",), at_the_door=True),
    Table(openinference.PATTERNS, "server", ("mlserver", "kserve"), at_the_door=True),
    Table(json_parsers.PATTERNS, "server", at_the_door=True),
    Table(tritonclient.PATTERNS, "client"),
    Table(libraries.PATTERNS, "model-code"),
    Table((*model_files.PATTERNS, *language_models.PATTERNS, *onnx_runtime.PATTERNS, *pytorch.PATTERNS), "backend"),
    Table((*tensorflow.PATTERNS, *devices.PATTERNS), "backend"),
    Table(python.PATTERNS, "model-code"),
    Table((*hosts.PATTERNS, *processes.PATTERNS), "server"),
    Table(cluster.PATTERNS, "gateway"),
)
_AROUND = (Table(clients.PATTERNS, "client"), Table(gateways.PATTERNS, "gateway"), Table(harmless.LOGS, "server"))


def _rows(*tables: Table) -> list[Row]:
    return [Row(pattern, table) for table in tables for pattern in table.patterns]


HARMLESS = _rows(Table(harmless.LINES, "server"))
WHILE_LOADING = _rows(Table(devices.WHILE_LOADING, "backend"), Table(python_code.WHILE_LOADING, "backend", _TRITON))
# These are tried on a traceback's innermost line of code, followed by its exception.
WITH_CODE = _rows(Table(tritonclient.WITH_CODE, "client"))


@cache
def ordered(kind: str | None = None) -> list[Row]:
    """The rows for a kind of server, most telling first."""
    within = _rows(*(table for table in _WITHIN if table.fits(kind)))
    within.sort(key=lambda row: (row.pattern.last_resort, row.pattern.last_resort and bool(row.table.servers)))
    return within + _rows(*_AROUND)


def every_row() -> list[Row]:
    return [*HARMLESS, *WHILE_LOADING, *WITH_CODE, *ordered()]


def matches(rows: Iterable[Row], text: str) -> Iterator[tuple[Row, Match[str]]]:
    lowered = text.lower()
    for row in rows:
        for keyword in row.pattern.keywords:
            if keyword in lowered:
                if match := row.pattern.search(text):
                    yield row, match
                break
