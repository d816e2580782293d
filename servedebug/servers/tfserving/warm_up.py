"""The requests that a SavedModel carries for TF Serving to run on loading it, and which are therefore known to work."""

import io
import os
from typing import Any

from servedebug.core.limits import MIB
from servedebug.core.model import DEFAULT_SIGNATURES, Signature
from servedebug.core.request import Call, Feed
from servedebug.formats.proto.classes import parse_binary
from servedebug.formats.proto.tf_example import features_of
from servedebug.formats.tf_record import DamagedRecord, records
from servedebug.graphs.walker import CANT_TELL
from servedebug.servers.tfserving.messages import WARM_UP_FILE, messages
from servedebug.servers.tfserving.tensor_proto import to_array

_MOST_BYTES = 16 * MIB  # we need only the first request of each signature
_VERBS = {"predict_log": "predict", "classify_log": "classify", "regress_log": "regress"}


def warm_up_call(folder: str, signature: Signature) -> Call | None:
    """The first warm-up request for a signature. None where there is none that we can read."""
    path = os.path.join(folder, WARM_UP_FILE)
    if not os.path.isfile(path):
        return None
    try:
        with open(path, "rb") as file:
            return first_call(file.read(_MOST_BYTES), signature)
    except (OSError, DamagedRecord):
        return None


def first_call(data: bytes, signature: Signature) -> Call | None:
    for record in records(io.BytesIO(data), len(data)):
        log = parse_binary(messages()["PredictionLog"], record)
        for field, entry in log.ListFields() if log else ():
            verb = _VERBS.get(field.name)
            if verb is None:
                continue
            kind = "PredictRequest" if verb == "predict" else "ClassificationRequest"  # a regression's is the same
            request = parse_binary(messages()[kind], entry.request)
            if request is None or (request.model_spec.signature_name or DEFAULT_SIGNATURES[0]) != signature.name:
                continue
            if verb == "predict":
                return _predict_call(request, signature)
            return _examples_call(request.input, signature, verb)
    return None


def _predict_call(request: Any, signature: Signature) -> Call | None:
    if set(request.inputs) != {spec.name for spec in signature.inputs}:
        return None
    try:
        feeds = [Feed(spec.name, *to_array(request.inputs[spec.name])) for spec in signature.inputs]
    except CANT_TELL:  # a malformed tensor
        return None
    return Call(feeds, signature, verb="predict")


def _examples_call(given: Any, signature: Signature, verb: str) -> Call | None:
    with_context = given.example_list_with_context
    context = features_of(with_context.context)
    examples = [context | features_of(example) for example in (*given.example_list.examples, *with_context.examples)]
    return Call([], signature, examples=examples, verb=verb) if examples else None
