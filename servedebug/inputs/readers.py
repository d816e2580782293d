"""The forms that a request's file may have, a row a form. Each loads its parser late, so that `--help` loads none."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from servedebug.core.advice import option
from servedebug.core.errors import UsageError, unreadable
from servedebug.core.findings import Effect, Finding
from servedebug.core.options import Options
from servedebug.core.payload import Data, Payload
from servedebug.core.wire import Wire
from servedebug.formats import files

Reader = Callable[[bytes, str, Options], list[Payload]]  # takes the file's bytes and its name


class Form(NamedTuple):
    read: Reader
    suffixes: tuple[str, ...] = ()


def as_body(data: bytes, label: str, options: Options) -> list[Payload]:
    if not data and not options.exact:
        where = "standard input" if label == "-" else label
        raise UsageError(f"{where} is empty, so there is no request to check.", "no-request")
    return [Payload(label, wire=Wire(data))]


def as_saved(data: bytes, label: str, options: Options) -> list[Payload]:
    from servedebug.formats.http.saved_request import read_saved

    return [read_saved(data, label)]


def _from_text(read: Callable[[str, str], list[Payload]], data: bytes, label: str, options: Options) -> list[Payload]:
    text = files.without_fence(files.plain_line_ends(files.text_of(data, options.charset)))
    if files.first_undecoded(text) is None:
        return read(text, label)
    # Text in a legacy encoding does no harm where it isn't sent, as in a comment. To find out whether it is sent,
    # read the file again with other letters in its place.
    payloads = read(text, label)
    if _contents(payloads) != _contents(read(re.sub(r"[^\0-\x7f]", "x", text), label)):
        files.refuse_legacy(text, label)
    return payloads


def _contents(payloads: list[Payload]) -> list[object]:
    return [(payload.wire, repr(payload.data), payload.url, payload.curl) for payload in payloads]


def as_other_program(data: bytes, label: str, options: Options) -> list[Payload]:
    raise UsageError(
        f"{label} is a program, and only running it shows what it sends. To check each of its requests, "
        "start `servedebug proxy` and point the program at it.",
        "no-request",
    )


def as_shell(data: bytes, label: str, options: Options) -> list[Payload]:
    from servedebug.inputs.shell import read_shell

    return _from_text(read_shell, data, label, options)


def as_python(data: bytes, label: str, options: Options) -> list[Payload]:
    from servedebug.formats.python_literal import read_python

    return _from_text(lambda text, name: [read_python(text, name)], data, label, options)


def as_perf_analyzer(data: bytes, label: str, options: Options) -> list[Payload]:
    from servedebug.formats.perf_analyzer import read_perf_analyzer

    return _from_text(read_perf_analyzer, data, label, options)


def as_arrays(data: bytes | memoryview, label: str, options: Options) -> list[Payload]:
    from servedebug.formats.arrays import read_arrays

    arrays = read_arrays(data, label)
    only = arrays.get(None)
    if only is not None and only.dtype.names and only.ndim:  # a record array is a table
        from servedebug.inputs.tables import from_columns

        return [from_columns({name: only[name] for name in only.dtype.names}, label, "npy", options)]
    return [Payload(label, "npy", data=Data(dict(arrays)), start=None)]


def as_csv(data: bytes, label: str, options: Options, tabs: bool = False) -> list[Payload]:
    from servedebug.inputs.tables import read_csv

    return [read_csv(data, label, options, tabs)]


def as_tsv(data: bytes, label: str, options: Options) -> list[Payload]:
    return as_csv(data, label, options, tabs=True)


def as_parquet(data: bytes, label: str, options: Options) -> list[Payload]:
    from servedebug.inputs.tables import read_parquet_file

    return [read_parquet_file(data, label, options)]


def as_image(data: bytes, label: str, options: Options) -> list[Payload]:
    from servedebug.inputs import images

    return [images.read(data, label)]


def as_grpc(data: bytes, label: str, options: Options) -> list[Payload]:
    from servedebug.inputs import messages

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


def as_grpc_or_body(data: bytes, label: str, options: Options) -> list[Payload]:
    """It has the marks of a gRPC request, and a parse settles it."""
    from servedebug.inputs import messages

    with suppress(ValueError):
        if wire := messages.read_message(data):
            payload = Payload(label, "grpc", wire, start=None)
            if data.lstrip().startswith(b"{"):
                message = "the file was read as a gRPC request in protobuf's JSON form, which no HTTP port takes"
                help = f"If you post these bytes, pass the whole inference URL, or {option('--input-format', 'json')}."
                payload.findings.append(Finding("converted", Effect.NOTE, message, help, cause="protobuf-json"))
            return [payload]
    return as_body(data, label, options)


def as_log(data: bytes, label: str, options: Options) -> list[Payload]:
    from servedebug.inputs.logs import entries_in

    return list(entries_in(data, label))


# By the name that --input-format takes.
FORMS = {
    "json": Form(as_body),
    "jsonl": Form(as_log, ("jsonl", "ndjson")),
    "curl": Form(as_shell, ("curl", "sh", "bash")),
    "py": Form(as_python, ("py",)),
    "npy": Form(as_arrays, ("npy",)),
    "npz": Form(as_arrays, ("npz",)),
    "csv": Form(as_csv, ("csv",)),
    "tsv": Form(as_tsv, ("tsv",)),
    "parquet": Form(as_parquet, ("parquet",)),
    "perf-analyzer": Form(as_perf_analyzer),
    "grpc": Form(as_grpc, ("pb", "binpb", "protobuf", "pbtxt", "txtpb", "textproto", "prototxt")),
    "image": Form(as_image),
}
BY_SUFFIX = {suffix: name for name, form in FORMS.items() for suffix in form.suffixes}
