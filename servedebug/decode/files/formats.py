"""The formats in which answers are saved, a row a format, each with its writer and its reader."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import BinaryIO, NamedTuple

from servedebug.core.advice import option
from servedebug.core.errors import UsageError
from servedebug.core.model import Signature
from servedebug.core.result import Result
from servedebug.core.text import quote
from servedebug.decode.files import delimited, documents, frames, numpy_files
from servedebug.decode.files.table import one_table
from servedebug.formats.files import suffix_of
from servedebug.formats.writing import refuse_unwritable, replacing
from servedebug.transport.credentials import scrub_array

_LOOKED_AT = 4096
_LONGEST_NAME = 10_000


class AnswerFormat(NamedTuple):
    write: Callable[[Result, BinaryIO], None]
    read: Callable[[bytes, Signature | None], Result | None]  # None if the file turns out to be something else
    mark: bytes  # a pattern for how such a file starts
    is_table: bool = False  # it has a row a sample, so several answers are joined into one
    holds_several: bool = True


_FIRST_ELEMENT = rb"[^\n{\[]*\[0(?:,0)*\]\"?"  # a heading such as scores[0]
FORMATS = {
    "json": AnswerFormat(documents.write_document, documents.read_documents, rb'\s*\{\s*"schema"\s*:\s*1\b'),
    "jsonl": AnswerFormat(documents.write_rows, documents.read_rows, rb'\{"row": ?0,', is_table=True),
    "csv": AnswerFormat(
        delimited.write, delimited.read, rb"(?![^\n]*\t)" + _FIRST_ELEMENT + rb"[,\r\n]", is_table=True
    ),
    "tsv": AnswerFormat(
        partial(delimited.write, delimiter="\t"),
        partial(delimited.read, delimiter="\t"),
        _FIRST_ELEMENT + rb"[\t\r\n]",
        is_table=True,
    ),
    "parquet": AnswerFormat(frames.write_parquet, frames.read_parquet, rb"PAR1", is_table=True),
    "npy": AnswerFormat(numpy_files.write_array, numpy_files.read, rb"\x93NUMPY", holds_several=False),
    "npz": AnswerFormat(numpy_files.write_archive, numpy_files.read, rb"PK(?:\x03\x04|\x05\x06)", holds_several=False),
}


def format_for(path: str, asked: str | None = None) -> str:
    """The format that a file's name stands for. Raises UsageError if it can't be written, before any work is done."""
    refuse_unwritable(path)
    suffix = suffix_of(path)
    if asked is not None and asked not in FORMATS:
        raise UsageError(f"{asked!r} is no format for answers. Use one of {', '.join(FORMATS)}.")
    if suffix in FORMATS and asked not in (None, suffix) and (asked, suffix) != ("json", "jsonl"):
        raise UsageError(f"{path} is named as {suffix}, and {option('--format', asked)} was given. Change one of them.")
    chosen = asked or suffix
    if chosen not in FORMATS:
        suffixes = ", ".join(f".{name}" for name in FORMATS)
        raise UsageError(
            f"can't write answers to {path}, as its name stands for no format that holds every value. End it in one "
            f"of {suffixes}, or pass {option('--format', 'csv')} or {option('--format', 'json')}."
        )
    if chosen == "parquet":
        frames.require_pyarrow()
    return chosen


def _without_secrets(result: Result) -> Result:
    """A server may echo a credential in its answer, and no file that we write may hold one."""
    return replace(result, outputs=[replace(output, data=scrub_array(output.data)) for output in result.outputs])


def write(results: Sequence[Result], file: BinaryIO, format_name: str, named: bool = False) -> None:
    """With `named`, a table gets a column that says which request each row answers."""
    chosen = FORMATS[format_name]
    results = [_without_secrets(result) for result in results]
    if chosen.is_table and (named or len(results) > 1):
        results = [one_table(results)]
    for result in results:
        if format_name not in ("json", "npy"):
            _refuse_odd_names(result, format_name)
        chosen.write(result, file)


def _refuse_odd_names(result: Result, format_name: str) -> None:
    for name in (*(column.name for column in result.kept), *result):
        if len(name) > _LONGEST_NAME or re.search(r"[\0\ud800-\udfff]", name):
            raise UsageError(f"{quote(name)} can't be a name in a .{format_name} file. Write .json.")


def save(results: Sequence[Result], path: str, asked: str | None = None, named: bool = False) -> None:
    format_name = format_for(path, asked)
    with replacing(path) as file:
        write(results, file, format_name, named)


def read_own_file(data: bytes, suffix: str, signature: Signature | None) -> Result | None:
    """The answer in a file such as `save` writes. None if the data is anything else."""
    head = data[:_LOOKED_AT]
    name = next((name for name, each in FORMATS.items() if re.match(each.mark, head)), None)
    if suffix in ("csv", "tsv") and name in (None, "csv", "tsv") and not head.lstrip().startswith(b"{"):
        name = suffix
    if name is None and re.search(rb'"schema"\s*:\s*1\b', data[-_LOOKED_AT:]):  # jq -S has sorted its keys
        name = "json"
    return FORMATS[name].read(data, signature) if name else None
