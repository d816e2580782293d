"""How the form of a request's file is told, and its requests are read."""

import re
from collections.abc import Iterator

from servedebug.core.advice import input_file, option
from servedebug.core.errors import UsageError
from servedebug.core.options import Options
from servedebug.core.payload import Payload
from servedebug.core.wire import CONTENT_TYPE, Wire, header_of
from servedebug.formats import files
from servedebug.formats.http.saved_request import is_saved
from servedebug.formats.mapped import mapped
from servedebug.inputs import logs, readers
from servedebug.inputs.readers import BY_SUFFIX, FORMS, Reader

_HEAD = 1 << 16
_OPENS_AS_A_BODY = re.compile(rb"""(?:\xef\xbb\xbf|\xff\xfe|\xfe\xff)?\s*(?:b?['"]|\{|\[(?![^\]\n"]*@))""")
# Keys that only protobuf's JSON form has. It also names its model, which an HTTP body doesn't.
_PROTO_JSON = re.compile(rb'"(?:model_?[sS]pec|raw_?[iI]nput_?[cC]ontents|\w+(?:Contents|_contents))"\s*:')
_CALL_WITH_OPTIONS = re.compile(r"\b(?:grp)?curl +(?:--?[A-Za-z]|[\"']?https?://)")
_OPENS_AS_PYTHON = re.compile(
    rb"(?:\xef\xbb\xbf)?(?:#!.*python|(?:#.*\n|\s)*(?:import [\w.]+(?: as |,|\s*\n)|from [\w.]+ import ))"
)
_PROGRAM_SUFFIXES = ("ipynb", "js", "mjs", "ts", "go", "java", "kt", "scala", "cc", "cpp", "rs", "rb", "cs", "php")
_TWO_OBJECTS = re.compile(rb"(?:\xef\xbb\xbf)?\s*\{.*\}\s*\n\{")
_NAMES_A_MODEL = re.compile(rb'"model_?(?:[sS]pec|[nN]ame)"\s*:')


def _reader_by_content(data: bytes, label: str, options: Options) -> Reader:
    head = data[:_HEAD].replace(b"\0", b"")  # UTF-16 has zeros between the letters
    if is_saved(data):
        return readers.as_saved
    if files.suffix_of(label) in _PROGRAM_SUFFIXES:
        return readers.as_other_program
    if _OPENS_AS_PYTHON.match(head) and not options.exact:
        return readers.as_python
    opens_as_a_body = _OPENS_AS_A_BODY.match(head)
    if not opens_as_a_body and b"curl" in head and _has_a_call(data):
        return readers.as_shell
    if options.exact:  # an inference URL was given, so anything else is the body itself
        return readers.as_body
    if opens_as_a_body:
        is_proto_json = _PROTO_JSON.search(head) and _NAMES_A_MODEL.search(head + data[-_HEAD:])
        return readers.as_grpc_or_body if is_proto_json else readers.as_body
    return _reader_of_other_data(data, head, label, options)


def _reader_of_other_data(data: bytes, head: bytes, label: str, options: Options) -> Reader:
    from servedebug.inputs import images, messages

    if data.startswith((b"\x93NUMPY", b"PK\x03\x04")):
        return readers.as_arrays
    if data.startswith(b"PAR1") and data.endswith(b"PAR1"):
        return readers.as_parquet
    if images.is_image(data) or files.suffix_of(label) in images.SUFFIXES:
        return readers.as_image
    if messages.TEXT_START.match(files.without_fence(head.decode(errors="ignore").lstrip("\ufeff"))):
        return readers.as_grpc
    if options.columns or options.no_header or options.lines or options.quotes:
        return readers.as_csv
    return readers.as_grpc_or_body if data.startswith(messages.BINARY_STARTS) else readers.as_body


def _has_a_call(data: bytes) -> bool:
    """Also one that the reader can't find, as behind a wrapper that it doesn't know: then it refuses the text."""
    from servedebug.formats.shell.script import read_script

    text = files.pasted_text(data)
    return bool(_CALL_WITH_OPTIONS.search(text) or read_script(text).calls)


def from_bytes(data: bytes, label: str, form: str | None, options: Options) -> list[Payload]:
    if form not in (None, "json"):  # only a body may travel compressed
        data = files.unpacked(data, label)
    if form is not None and form not in FORMS:
        raise UsageError(f"{form!r} is no input format. Use one of {', '.join(FORMS)}.")
    read = FORMS[form].read if form else _reader_by_content(data, label, options)
    return read(data, label, options)


def payloads_of(path: str | None, options: Options) -> Iterator[Payload]:
    """The requests of a command's PAYLOAD argument, with what --input adds."""
    if options.inputs:
        base = None if path is None else single(read_payloads(path, options))
        return iter([with_named_files(base, options)])
    if path is None:
        raise UsageError(
            f"there is no request to check. Name a file, - for standard input, or {input_file()}.", "no-request"
        )
    return read_payloads(path, options)


def with_named_files(base: Payload | None, options: Options) -> Payload:
    from servedebug.inputs.named_files import with_inputs

    return with_inputs(base, options.inputs, options, from_bytes)


def read_payloads(path: str, options: Options) -> Iterator[Payload]:
    """The requests of a file. A log is read a line at a time."""
    payloads = _payloads_in(path, options)
    first = next(payloads, None)
    if first is None:
        raise UsageError(f"{path} holds no request to check.", "no-request")
    if not options.inputs:
        refuse_idle_columns(first, options)
    yield first
    yield from payloads


def _payloads_in(path: str, options: Options) -> Iterator[Payload]:
    is_packed = files.suffix_of(path) == "gz"
    suffix = files.suffix_of(path[: -len(".gz")] if is_packed else path)
    form = options.input_format or BY_SUFFIX.get(suffix)
    if not options.input_format and form != "curl" and _is_declared_a_body(options):
        form = "json"
    if form == "jsonl":
        return logs.read_log(path)
    if body := _large_body(path, form, options):
        return iter([Payload(path, wire=Wire(body))])
    if form == "npy":
        from servedebug.formats.arrays import large_npy

        if npy := large_npy(path):
            return iter(readers.as_arrays(npy, path, options))
    data = files.read_bytes(path)
    if form is None and suffix == "log":
        data = files.unpacked(data, path)
        form = "jsonl" if _TWO_OBJECTS.match(data) else None
    return iter(from_bytes(data, path, form, options))


def _large_body(path: str, form: str | None, options: Options) -> bytes | None:
    """A large JSON body that will only be checked stays in its file."""
    body = mapped(path) if options.only_checks and form in (None, "json") else None
    if body is None or not body[:_HEAD].lstrip().startswith(b"{"):
        return None
    return body if form or _reader_by_content(body, path, options) is readers.as_body else None


def refuse_idle_columns(payload: Payload, options: Options) -> None:
    """Sending every column when some were picked would be a silent change of meaning."""
    if options.columns and not (payload.data and payload.data.table):
        raise UsageError(f"{option('--columns')} picks from a table, and {payload.label} isn't one. Leave it out.")
    if (options.lines or options.quotes) and payload.form != "csv":
        flag = option("--lines" if options.lines else "--quotes")
        raise UsageError(f"{flag} is for a CSV or TSV file, and {payload.label} isn't one. Leave it out.")


def _is_declared_a_body(options: Options) -> bool:
    """With -H 'Content-Type: text/csv' or the like, the file's own bytes are what is to be posted."""
    media_type = (header_of(options.headers or {}, CONTENT_TYPE) or "").partition(";")[0].strip().lower()
    if options.exact and media_type not in ("", "application/json", "application/octet-stream"):
        return True
    return media_type in ("text/csv", "application/jsonlines", "application/jsons")


def single(payloads: Iterator[Payload]) -> Payload:
    first = next(payloads, None)
    if first is None:
        raise UsageError("that holds no request to check.", "no-request")
    if next(payloads, None):
        raise UsageError(f"{first.label} holds several requests, and this takes one. Pass them one at a time.")
    return first
