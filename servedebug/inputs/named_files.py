"""--input NAME=FILE: one input from a file of its own."""

from collections.abc import Callable, Sequence
from typing import Any

from servedebug.core.advice import either, option
from servedebug.core.errors import UsageError
from servedebug.core.findings import Finding
from servedebug.core.options import Options
from servedebug.core.payload import Data, Files, Payload, Whole
from servedebug.formats.files import read_bytes, suffix_of
from servedebug.inputs import images

Parse = Callable[[bytes, str, str, Options], list[Payload]]  # takes the bytes, their name and their form

_FORMS = {"json": "py"} | {suffix: suffix for suffix in ("npy", "npz", "py", "csv", "tsv", "parquet")}


def with_inputs(base: Payload | None, assignments: Sequence[str], options: Options, parse: Parse) -> Payload:
    """A name given twice makes a batch of files."""
    payload = base or Payload(", ".join(assignments), "inputs", data=Data({}), start=None)
    if payload.data is None:
        raise UsageError(
            f"{option('--input')} adds to arrays or a table, and {payload.label} is a finished request. "
            "Leave one of them out."
        )
    if payload.data.table:  # --columns and --no-header are about that one
        options = options._replace(columns=None, no_header=False, lines=None, quotes=None)
    columns = dict(payload.data.columns)
    for assignment in assignments:
        name, equals, path = assignment.partition("=")
        if not (equals and name and path):
            raise UsageError(f"{option('--input')} takes NAME=FILE, not {assignment!r}.")
        value = file_value(path, options, parse)
        columns[name] = _batch(name, columns[name], value) if name in columns else value
    payload.data = payload.data._replace(columns=columns)
    return payload


def _batch(name: str, earlier: Any, later: Any) -> Files:
    if not (isinstance(earlier, Files) and isinstance(later, Files)):
        raise UsageError(f"the input {name} is given twice. Stack the arrays into one file.")
    return Files(earlier.contents + later.contents, earlier.names + later.names)


def file_value(path: str, options: Options, parse: Parse) -> Files | Whole:
    data = read_bytes(path)
    as_bytes = Files([data], (path,))
    form = _FORMS.get(suffix_of(path.removesuffix(".gz")))
    if form is None or images.is_image(data):
        return as_bytes

    def read() -> tuple[Data, list[Finding]]:
        payload = parse(data, path, form, options)[0]
        found = payload.data
        if found is None or not (found.table or len(found.columns) == 1):
            an_input = either("an --input", "one of the inputs")
            raise UsageError(f"{path} must hold one whole array to be {an_input}. Pass it as the payload instead.")
        if found.table:
            return found, found.table.findings
        (value,) = found.columns.values()
        return Data({None: value}), payload.findings

    return Whole(read, as_bytes)
