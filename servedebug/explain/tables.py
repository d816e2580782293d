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


class PatternTable(NamedTuple):
    patterns: Sequence[Pattern]
    writer: Writer
    servers: tuple[str, ...] = ()  # the only ones that can give these texts
    at_the_door: bool = False  # the server's own checks, before the model runs

    def fits(self, kind: str | None) -> bool:
        """An inference service of KServe may run any other server, and passes its errors on."""
        return kind in (None, "kserve") or not self.servers or kind in self.servers


class PatternRow(NamedTuple):
    pattern: Pattern
    table: PatternTable


# A client's words often wrap a server's, which wrap a model's. So the innermost writer that is known wins.
_WITHIN = (
    # These two quote words that a server's patterns would take for the server's own.
    PatternTable(clients.UNREADABLE_ANSWERS, "client"),
    PatternTable(model_files.PLACEHOLDERS, "server"),
    PatternTable(python_code.PATTERNS, "model-code", _TRITON),
    PatternTable((*startup.PATTERNS, *configs.PATTERNS, *ensembles.PATTERNS), "server", _TRITON, at_the_door=True),
    PatternTable((*mismatches.PATTERNS, *backends.PATTERNS), "backend", _TRITON),
    PatternTable((*tensors.PATTERNS, *bodies.PATTERNS, *serving.PATTERNS), "server", _TRITON, at_the_door=True),
    PatternTable(tools.PATTERNS, "backend", _TRITON),
    PatternTable((*tfserving_bodies.PATTERNS, *tfserving_serving.PATTERNS), "server", _TFSERVING, at_the_door=True),
    PatternTable(bentoml.PATTERNS, "server", ("bentoml",), at_the_door=True),
    PatternTable(mlserver.PATTERNS, "server", ("mlserver",), at_the_door=True),
    PatternTable(kserve.PATTERNS, "server", ("kserve",), at_the_door=True),
    PatternTable(openinference.PATTERNS, "server", ("mlserver", "kserve"), at_the_door=True),
    PatternTable(json_parsers.PATTERNS, "server", at_the_door=True),
    PatternTable(tritonclient.PATTERNS, "client"),
    PatternTable(libraries.PATTERNS, "model-code"),
    PatternTable(
        (*model_files.PATTERNS, *language_models.PATTERNS, *onnx_runtime.PATTERNS, *pytorch.PATTERNS), "backend"
    ),
    PatternTable((*tensorflow.PATTERNS, *devices.PATTERNS), "backend"),
    PatternTable(python.PATTERNS, "model-code"),
    PatternTable((*hosts.PATTERNS, *processes.PATTERNS), "server"),
    PatternTable(cluster.PATTERNS, "gateway"),
)
_AROUND = (
    PatternTable(clients.PATTERNS, "client"),
    PatternTable(gateways.PATTERNS, "gateway"),
    PatternTable(harmless.LOGS, "server"),
)


def _rows(*tables: PatternTable) -> list[PatternRow]:
    return [PatternRow(pattern, table) for table in tables for pattern in table.patterns]


HARMLESS = _rows(PatternTable(harmless.LINES, "server"))
WHILE_LOADING = _rows(
    PatternTable(devices.WHILE_LOADING, "backend"), PatternTable(python_code.WHILE_LOADING, "backend", _TRITON)
)
# These are tried on a traceback's innermost line of code, followed by its exception.
WITH_CODE = _rows(PatternTable(tritonclient.WITH_CODE, "client"))


@cache
def ordered(kind: str | None = None) -> list[PatternRow]:
    """The rows for a kind of server, most telling first."""
    within = _rows(*(table for table in _WITHIN if table.fits(kind)))
    within.sort(key=lambda row: (row.pattern.last_resort, row.pattern.last_resort and bool(row.table.servers)))
    return within + _rows(*_AROUND)


def every_row() -> list[PatternRow]:
    return [*HARMLESS, *WHILE_LOADING, *WITH_CODE, *ordered()]


def matches(rows: Iterable[PatternRow], text: str) -> Iterator[tuple[PatternRow, Match[str]]]:
    lowered = text.lower()
    for row in rows:
        for keyword in row.pattern.keywords:
            if keyword in lowered:
                if match := row.pattern.search(text):
                    yield row, match
                break
