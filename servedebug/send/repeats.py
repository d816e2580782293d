"""Calls in a Python loop, which differ only in their arrays' values.

They share one pipeline, so the target is resolved once and a gRPC channel stays open. The request's layout is judged
once too, and its values every time.
"""

import os
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from servedebug.check.case import Case
from servedebug.check.encode import call_from, for_the_port
from servedebug.check.matching import compare
from servedebug.check.pipeline import Pipeline
from servedebug.core.binary import pack
from servedebug.core.model import Model
from servedebug.core.options import Options, from_environment
from servedebug.core.payload import Payload
from servedebug.core.request import Call
from servedebug.core.values import Values

# With any other option, a call may read a file, start a process, or change the request.
_PLAIN_OPTIONS = {"url", "model", "spec", "model_version", "signature", "server", "headers", "token", "timeout"}
_DEFAULTS = Options()


class _Sound(NamedTuple):
    """A request in which nothing was found."""

    layout: Any
    case: Case
    call: Call


class _Repeating(Pipeline):
    _sound: _Sound | None = None

    def case(self, payload: Payload) -> Case:
        layout, sound = _layout_of(payload), self._sound
        if sound and sound.layout == layout and (repeated := _with_other_values(sound, payload)):
            return repeated
        case = super().case(payload)
        if layout and _can_be_repeated(case):
            call, _ = call_from(payload, case.target)
            if call and _is_sent_as_given(call, payload):
                self._sound = _Sound(layout, case, call)
        return case


class _Last:
    """The latest call's settings, and the pipeline that was made for them."""

    entry: tuple[Any, _Repeating] | None = None


def pipeline_for(options: Options) -> Pipeline:
    """The last call's pipeline, if it was for the same fetched Model and address. Nothing in it can be out of date."""
    has_model = isinstance(options.spec, Model) or isinstance(options.model, Model)
    given = {name for name, value, default in zip(options._fields, options, _DEFAULTS) if value != default}
    if not (has_model and options.url and given <= _PLAIN_OPTIONS):
        return Pipeline(options, picks_among_several=False)
    options = options._replace(headers=options.headers and dict(options.headers))
    # A gRPC channel doesn't survive a fork.
    key = (options, id(options.spec), id(options.model), os.getpid(), *map(from_environment, ("TOKEN", "MODEL", "URL")))
    entry = _Last.entry
    if entry is None or entry[0] != key:
        entry = _Last.entry = (key, _Repeating(options, picks_among_several=False))
    return entry[1]


def _layout_of(payload: Payload) -> Any:
    """None unless the payload is arrays of numbers, and nothing else."""
    data = payload.data
    if data is None or data.table or data.step or payload.outputs or payload.parameters or payload.findings:
        return None
    if not all(type(array) is np.ndarray and array.dtype.kind in "iufb" for array in data.columns.values()):
        return None
    return [(name, array.dtype, array.shape) for name, array in data.columns.items()]


def _can_be_repeated(case: Case) -> bool:
    """The values must travel in binary, where no parser looks at them, and no graph may be waiting to."""
    request, model = case.request, case.target.model
    if case.findings or request is None or model is None or model.graph or case.target.front:
        return False
    return all(each.values and each.values.typed and each.spec and not each.spec.facts for each in request.tensors)


def _is_sent_as_given(call: Call, payload: Payload) -> bool:
    assert payload.data is not None
    given = [(array.dtype.name, array.shape) for array in payload.data.columns.values()]
    return [(feed.dtype, np.shape(feed.data)) for feed in call.feeds] == given


def _with_other_values(sound: _Sound, payload: Payload) -> Case | None:
    """None if any rule has something to say, which the full check will then say in its place."""
    earlier, target = sound.case, sound.case.target
    assert payload.data is not None and earlier.request and earlier.wire and target.server
    arrays = {feed.name: array for feed, array in zip(sound.call.feeds, payload.data.columns.values())}
    tensors = [replace(each, values=Values.of_array(arrays[each.label])) for each in earlier.request.tensors]
    request = replace(earlier.request, tensors=tensors, findings=[])
    compare(request, target.model)
    target.server.requests.review(request, target.model)
    if request.findings:
        return None
    if earlier.wire.rpc:
        call = sound.call._replace(feeds=[feed._replace(data=arrays[feed.name]) for feed in sound.call.feeds])
        wire = for_the_port(call, target)
    else:  # the values follow a JSON header, which stays the same
        values = b"".join(pack(array, array.dtype.name) for array in arrays.values())
        header = earlier.wire.body[: len(earlier.wire.body) - len(values)]
        wire = earlier.wire._replace(body=header + values)
    return earlier._replace(payload=payload, wire=wire, request=request)
