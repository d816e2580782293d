"""TF Serving runs a SavedModel's warm-up requests at each load, and any fault in them fails that version."""

import os
from collections.abc import Iterable
from typing import Any

from servedebug.core.findings import Effect, Finding
from servedebug.core.limits import MIB
from servedebug.core.model import DEFAULT_SIGNATURES, Signature
from servedebug.core.text import listing, quote
from servedebug.formats.proto.classes import parse_binary
from servedebug.formats.tf_record import DamagedRecord, records
from servedebug.lint.folders import file_fault, stand_in_fault
from servedebug.servers.tfserving.datatypes import dtype_of
from servedebug.servers.tfserving.messages import WARM_UP_FILE, messages

_MOST_RECORDS = 1000
_MOST_BYTES = 512 * MIB
_HELP = "Write it with tf.io.TFRecordWriter, uncompressed, one PredictionLog a record; or delete it."


def warm_up_faults(folder: str, signatures: tuple[Signature, ...]) -> list[Finding]:
    path = os.path.join(folder, WARM_UP_FILE)
    size = os.path.getsize(path) if os.path.isfile(path) else 0
    if not size:
        return []
    if pointer := stand_in_fault(path):
        return [pointer]
    if size > _MOST_BYTES or not os.access(path, os.R_OK):
        message = "the warm-up file is too large to check, or can't be read"
        return [file_fault("load-unchecked", path, message, "Only loading the model settles this.", Effect.UNKNOWN)]
    try:
        with open(path, "rb") as file:
            fault = _first_fault(records(file, size), {signature.name: signature for signature in signatures})
    except DamagedRecord as error:
        fault = f"is no sound TFRecord file: {error}", _HELP
    if fault is None:
        return []
    problem, help = fault
    return [file_fault("bad-model-file", path, f"the warm-up file {problem}", help)]


def _first_fault(logs: Iterable[bytes], signatures: dict[str, Signature]) -> tuple[str, str] | None:
    for number, record in enumerate(logs, 1):
        log = parse_binary(messages()["PredictionLog"], record)
        if log is None:
            return f"holds something else than a PredictionLog as record {number}", _HELP
        if log.HasField("session_run_log") or log.HasField("predict_streamed_log"):
            return f"holds a kind of log that TF Serving can't replay as record {number}", "Use predict_log."
        if number > _MOST_RECORDS:
            return f"has more than {_MOST_RECORDS:,} records", "Keep a few, one for each batch size in use."
        request = parse_binary(messages()["PredictRequest"], log.predict_log.request)
        if log.HasField("predict_log") and request is not None and (problem := _refusal(request, signatures)):
            return (
                f"has a request, record {number}, that {problem}",
                "Write the file again for this export.",
            )
    return None


def _refusal(request: Any, signatures: dict[str, Signature]) -> str | None:
    name = request.model_spec.signature_name or DEFAULT_SIGNATURES[0]
    if name not in signatures:
        return f"calls the signature {quote(name)}, and the model has {listing(signatures)}"
    specs = {spec.name: spec for spec in signatures[name].inputs}
    required = {spec.name for spec in specs.values() if not spec.has_default}
    if not required <= set(request.inputs) <= specs.keys():
        return f"sends {listing(sorted(request.inputs))}, and the signature takes {listing(specs)}"
    for key in sorted(request.inputs):
        sent, wanted = dtype_of(request.inputs[key].dtype), specs[key].dtype
        if sent and wanted and sent != wanted:
            return f"sends {quote(key)} as {sent}, and the signature takes {wanted}"
    return None
