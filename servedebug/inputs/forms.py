"""The forms that a request's file may have, a row a form, and how a file's form is told."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress

from servedebug.core import limits
from servedebug.core.advice import option
from servedebug.core.binary import as_bytes
from servedebug.core.errors import UsageError, unreadable
from servedebug.core.findings import Effect, Finding
from servedebug.core.options import Options
from servedebug.core.payload import Data, Payload
from servedebug.core.wire import CONTENT_TYPE, Wire, header_of
from servedebug.formats import files
from servedebug.formats.compression import compression_of
from servedebug.formats.http.saved_request import is_saved, read_saved
from servedebug.formats.json.document import BOM
from servedebug.formats.mapped import mapped
from servedebug.inputs import images, messages
from servedebug.inputs.named_files import with_inputs
from servedebug.inputs.names import FORMATS

Reader = Callable[[bytes, str, Options], list[Payload]]  # takes the file's bytes and its name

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


def _body(data: bytes, label: str, options: Options) -> list[Payload]:
    if not data and not options.exact:
        where = "standard input" if label == "-" else label
        raise UsageError(f"{where} is empty, so there is no request to check.", "no-request")
    return [Payload(label, wire=Wire(data))]


def _saved(data: bytes, label: str, options: Options) -> list[Payload]:
    return [read_saved(data, label)]


def _from_text(read: Callable[[str, str], list[Payload]], data: bytes, label: str, options: Options) -> list[Payload]:
    text = files.without_fence(files.plain_line_ends(files.text_of(data, options.charset)))
    if files.first_undecoded(text) is None:
        return read(text, label)
    # Text in a legacy encoding does no harm in a comment. It is unused if other letters give the same requests.
    payloads = read(text, label)
    if _contents(payloads) != _contents(read(re.sub(r"[^\0-\x7f]", "x", text), label)):
        files.refuse_legacy(text, label)
    return payloads


def _contents(payloads: list[Payload]) -> list[object]:
    return [(payload.wire, repr(payload.data), payload.url, payload.curl) for payload in payloads]


def _other_program(data: bytes, label: str, options: Options) -> list[Payload]:
    raise UsageError(
        f"{label} is a program, and only running it shows what it sends. To check each of its requests, "
        "start `servedebug proxy` and point the program at it.",
        "no-request",
    )


def _shell(data: bytes, label: str, options: Options) -> list[Payload]:
    from servedebug.inputs.shell import read_shell

    return _from_text(read_shell, data, label, options)


def _python(data: bytes, label: str, options: Options) -> list[Payload]:
    from servedebug.formats.python_literal import read_python

    return _from_text(lambda text, name: [read_python(text, name)], data, label, options)


def _perf_analyzer(data: bytes, label: str, options: Options) -> list[Payload]:
    from servedebug.formats.perf_analyzer import read_perf_analyzer

    return _from_text(read_perf_analyzer, data, label, options)


def _arrays(data: bytes, label: str, options: Options) -> list[Payload]:
    from servedebug.formats.arrays import read_arrays

    arrays = read_arrays(data, label)
    only = arrays.get(None)
    if only is not None and only.dtype.names and only.ndim:  # a record array is a table
        from servedebug.inputs.tables import from_columns

        return [from_columns({name: only[name] for name in only.dtype.names}, label, "npy", options)]
    return [Payload(label, "npy", data=Data(dict(arrays)), start=None)]


def _csv(data: bytes, label: str, options: Options, tabs: bool = False) -> list[Payload]:
    from servedebug.inputs.tables import read_csv

    return [read_csv(data, label, options, tabs)]


def _tsv(data: bytes, label: str, options: Options) -> list[Payload]:
    return _csv(data, label, options, tabs=True)


def _parquet(data: bytes, label: str, options: Options) -> list[Payload]:
    from servedebug.inputs.tables import read_parquet_file

    return [read_parquet_file(data, label, options)]


def _image(data: bytes, label: str, options: Options) -> list[Payload]:
    return [images.read(data, label)]


def _grpc(data: bytes, label: str, options: Options) -> list[Payload]:
    try:
        wire = messages.read_message(data)
    except ValueError as error:
        reason = str(error)[:200].rstrip(".")
        raise unreadable(f"{label} isn't a valid request in protobuf's text or JSON: {reason}. Correct that.") from None
    if wire is None:
        raise unreadable(
            f"{label} is neither a ModelInferRequest nor a PredictRequest. Save request.SerializeToString(), "
            "or str(request)."
        )
    return [Payload(label, "grpc", wire, start=None)]


def _grpc_or_body(data: bytes, label: str, options: Options) -> list[Payload]:
    """It has the marks of a gRPC request, and a parse settles it."""
    with suppress(ValueError):
        if wire := messages.read_message(data):
            payload = Payload(label, "grpc", wire, start=None)
            if data.lstrip().startswith(b"{"):
                message = "the file was read as a gRPC request in protobuf's JSON form, which no HTTP port takes"
                help = f"If you post these bytes, pass the whole inference URL, or {option('--input-format', 'json')}."
                payload.findings.append(Finding("converted", Effect.NOTE, message, help, cause="protobuf-json"))
            return [payload]
    return _body(data, label, options)


_READERS: dict[str, Reader] = {
    "json": _body,
    "curl": _shell,
    "py": _python,
    "npy": _arrays,
    "npz": _arrays,
    "csv": _csv,
    "tsv": _tsv,
    "parquet": _parquet,
    "perf-analyzer": _perf_analyzer,
    "grpc": _grpc,
    "image": _image,
}
_SUFFIXES = {
    **{name: name for name in ("jsonl", "curl", "py", "npy", "npz", "csv", "tsv", "parquet")},
    "ndjson": "jsonl",
    "sh": "curl",
    "bash": "curl",
    **dict.fromkeys(("pb", "binpb", "protobuf", "pbtxt", "txtpb", "textproto", "prototxt"), "grpc"),
}


def _reader_by_content(data: bytes, label: str, options: Options) -> Reader:
    head = data[:_HEAD].replace(b"\0", b"")  # UTF-16 has zeros between the letters
    if is_saved(data):
        return _saved
    if files.suffix_of(label) in _PROGRAM_SUFFIXES:
        return _other_program
    if _OPENS_AS_PYTHON.match(head) and not options.exact:
        return _python
    opens_as_a_body = _OPENS_AS_A_BODY.match(head)
    if not opens_as_a_body and b"curl" in head and _has_a_call(data):
        return _shell
    if options.exact:  # an inference URL was given, so anything else is the body itself
        return _body
    if opens_as_a_body:
        is_proto_json = _PROTO_JSON.search(head) and _NAMES_A_MODEL.search(head + data[-_HEAD:])
        return _grpc_or_body if is_proto_json else _body
    return _reader_of_other_data(data, head, label, options)


def _reader_of_other_data(data: bytes, head: bytes, label: str, options: Options) -> Reader:
    if data.startswith((b"\x93NUMPY", b"PK\x03\x04")):
        return _arrays
    if data.startswith(b"PAR1") and data.endswith(b"PAR1"):
        return _parquet
    if images.is_image(data) or files.suffix_of(label) in images.SUFFIXES:
        return _image
    if messages.TEXT_START.match(files.without_fence(head.decode(errors="ignore").lstrip("\ufeff"))):
        return _grpc
    if options.columns or options.no_header or options.lines or options.quotes:
        return _csv
    return _grpc_or_body if data.startswith(messages.BINARY_STARTS) else _body


def _has_a_call(data: bytes) -> bool:
    """Also one that the reader can't find, as behind a wrapper that it doesn't know: then it refuses the text."""
    from servedebug.formats.shell.script import read_script

    text = files.pasted_text(data)
    return bool(_CALL_WITH_OPTIONS.search(text) or read_script(text).calls)


def from_bytes(data: bytes, label: str, form: str | None, options: Options) -> list[Payload]:
    if form not in (None, "json"):  # only a body may travel compressed
        data = files.unpacked(data, label)
    if form == "jsonl":
        return list(_log_entries(_split_lines(data), label))
    if form is not None and form not in _READERS:
        raise UsageError(f"{form!r} is no input format. Use one of {', '.join(FORMATS)}.")
    read = _READERS[form] if form else _reader_by_content(data, label, options)
    return read(data, label, options)


def payloads_of(path: str | None, options: Options) -> Iterator[Payload]:
    """The requests of a command's PAYLOAD argument, with what --input adds."""
    if options.inputs:
        base = None if path is None else single(read_payloads(path, options))
        return iter([with_inputs(base, options.inputs, options, from_bytes)])
    if path is None:
        raise UsageError(
            "there is no request to check. Name a file, - for standard input, or --input NAME=FILE.", "no-request"
        )
    return read_payloads(path, options)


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
    form = options.input_format or _SUFFIXES.get(suffix)
    if not options.input_format and form != "curl" and _is_declared_a_body(options):
        form = "json"
    if form == "jsonl":
        return _log_entries(_lines(path), path)
    if body := _large_body(path, form, options):
        return iter([Payload(path, wire=Wire(body))])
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
    return body if form or _reader_by_content(body, path, options) is _body else None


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


def _lines(path: str) -> Iterator[bytes]:
    with files.opened(path) as file:
        limit = limits.FILE.value
        head = file.peek(4096)[:4096] if hasattr(file, "peek") else b""
        if files.is_wide(head) or compression_of(head) == "gzip" or (b"\r" in head[:-1] and b"\n" not in head):
            yield from _split_lines(files.unpacked(file.read(limit), path))
        else:
            yield from iter(lambda: file.readline(limit + 1), b"")


def _split_lines(data: bytes) -> Iterator[bytes]:
    return iter(as_bytes(files.text_of(data)).splitlines())


def _log_entries(lines: Iterator[bytes], label: str) -> Iterator[Payload]:
    index = 0
    for number, line in enumerate(lines, 1):
        limits.FILE.enforce(len(line), f"line {number} of {label}")
        body = line.removeprefix(BOM).rstrip(b"\r\n")
        if not body.strip():
            continue
        payload = read_saved(body, label) if is_saved(body) else Payload(label, wire=Wire(body), start=(number, 1))
        payload.form, payload.index, payload.one_of_many = "jsonl", index, True
        yield payload
        index += 1


def single(payloads: Iterator[Payload]) -> Payload:
    first = next(payloads, None)
    if first is None:
        raise UsageError("that holds no request to check.", "no-request")
    if next(payloads, None):
        raise UsageError(f"{first.label} holds several requests, and this takes one. Pass them one at a time.")
    return first
