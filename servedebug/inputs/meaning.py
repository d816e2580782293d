"""Payloads whose form only the model can tell."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Protocol
from urllib.parse import quote as quote_path

from servedebug.core.advice import command
from servedebug.core.binary import as_text
from servedebug.core.errors import UsageError
from servedebug.core.findings import Effect, Finding
from servedebug.core.model import Model
from servedebug.core.payload import ANY_MODEL, Data, Payload, Sample
from servedebug.core.text import quote, shape_text
from servedebug.core.wire import Wire
from servedebug.formats.files import decode_text
from servedebug.formats.json.literal import to_body

_PERF_ANALYZER = re.compile(rb'\s*\{\s*"data"\s*:\s*\[[\s\[]*\{\s*"([^"\\]{1,200})"')
_JSON_TYPES = (dict, list, str, int, float, type(None))
_ENVELOPE_KEYS = {"instances", "inputs", "examples", "signature_name"}


class Destination(Protocol):
    """The part of a target that matters here."""

    @property
    def model(self) -> Model | None: ...

    @property
    def path(self) -> str | None: ...

    @property
    def front(self) -> object | None: ...


def requests_in(payload: Payload, resolve: Callable[[Payload], Destination]) -> Iterator[Payload]:
    """The payload as what it turns out to be, which may be several requests."""
    if _is_perf_analyzer(payload, resolve):
        yield from (_as_perf_analyzer_sends(each, resolve(each).model) for each in _perf_analyzer_requests(payload))
    elif payload.form == "perf-analyzer":
        yield _as_perf_analyzer_sends(payload, resolve(payload).model)
    elif payload.data and _is_body(payload.data, lambda: resolve(payload)):
        yield replace(payload, data=None, wire=_body_of(payload.data))
    elif payload.url and f"/models/{ANY_MODEL}" in payload.url:
        yield _with_model_named(payload, resolve(payload).model)
    else:
        yield payload


def _with_model_named(payload: Payload, model: Model | None) -> Payload:
    """With the model's name in the place of an unset variable, the rest of the path can be judged."""
    if model is None or not model.name or payload.url is None:
        return payload
    return replace(payload, url=payload.url.replace(f"/models/{ANY_MODEL}", f"/models/{quote_path(model.name)}"))


def _is_perf_analyzer(payload: Payload, resolve: Callable[[Payload], Destination]) -> bool:
    """Its input is JSON too, and only the model's input names tell it from a wrong body."""
    match = _PERF_ANALYZER.match(payload.wire.body) if payload.wire and payload.form == "json" else None
    if match is None:
        return False
    target = resolve(payload)
    model = target.model
    if target.path is not None or model is None or model.max_batch_size is None:
        return False
    return model.signatures[0].input(match[1].decode(errors="replace")) is not None


def _perf_analyzer_requests(payload: Payload) -> Iterator[Payload]:
    from servedebug.formats.perf_analyzer import read_perf_analyzer

    assert payload.wire is not None
    message = "the file was read as perf_analyzer input, which isn't itself a request body"
    note = Finding("converted", Effect.NOTE, message, f"{command('fix')} prints the body.", cause="perf-analyzer")
    for each in read_perf_analyzer(decode_text(payload.wire.body), payload.label):
        yield replace(each, findings=[*each.findings, note])


def _as_perf_analyzer_sends(payload: Payload, model: Model | None) -> Payload:
    """With what perf_analyzer adds to its file: the parameters of a sequence, and the sizes of --shape."""
    assert payload.data is not None
    if model is None or not model.signatures:
        return payload
    if model.sequence and (step := payload.data.step):
        sequence_id = str(step.sequence) if model.sequence_id_dtype == "bytes" else step.sequence
        parameters = {"sequence_id": sequence_id, "sequence_start": step.first, "sequence_end": step.last}
        payload = replace(payload, parameters=parameters | payload.parameters)
    for spec in model.signatures[0].inputs:
        sample = payload.data.columns.get(spec.name) if payload.data else None
        sizes = (spec.shape or ())[bool(model.max_batch_size) :]
        if isinstance(sample, Sample) and sample.shape is None and sizes.count(-1) > 1:
            message = f"the file leaves the sizes of {quote(spec.name)}, {shape_text(sizes)}, to --shape"
            help = 'Write {"content": [...], "shape": [...]} for it.'
            open_sizes = Finding("unchecked", Effect.UNKNOWN, message, help, cause="open-sizes", tensor=spec.name)
            payload = replace(payload, findings=[*payload.findings, open_sizes], unsendable=f"{message}. {help}")
    return payload


def _is_body(data: Data, find_target: Callable[[], Destination]) -> bool:
    """Whether a dictionary is a whole request body, and not inputs by name."""
    keys = data.columns.keys() & _ENVELOPE_KEYS
    is_plain = None not in data.columns and all(isinstance(value, _JSON_TYPES) for value in data.columns.values())
    if data.table or not (keys or is_plain):
        return False
    target = find_target()
    signatures = target.model.signatures if target.model else ()
    if target.front and is_plain and not any(signature.inputs_known for signature in signatures):
        return True  # the backend shows no inputs, so its body may be any JSON
    if not keys:
        return False
    if any(signature.body_schema is not None for signature in signatures):  # its parameters may have any name
        return False
    input_names = {spec.name for signature in signatures for spec in signature.inputs}
    return bool(keys - input_names) or _holds_objects(data.columns.get("inputs", data.columns.get("examples")))


def _holds_objects(value: Any) -> bool:
    if isinstance(value, list) and value:
        value = value[0]
    return isinstance(value, dict)


def _body_of(data: Data) -> Wire:
    try:
        return Wire(to_body(_textual(data.columns)))
    except TypeError as error:
        raise UsageError(
            f"the data has a value that can't be sent ({error}). Convert it to numbers, text or bytes."
        ) from None


def _textual(value: Any) -> Any:
    """With the bytes that are text as strings."""
    if isinstance(value, bytes):
        text = as_text(value)
        return value if text is None else text
    if isinstance(value, dict):
        return {key: _textual(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_textual(item) for item in value]
    return value
