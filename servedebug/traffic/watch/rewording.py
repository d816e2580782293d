"""A library writes the request, so help that edits a body or a command becomes help that edits the call."""

import re
from collections.abc import Mapping
from dataclasses import replace

from servedebug.core.advice import marked
from servedebug.core.findings import Finding
from servedebug.core.repairs import Change
from servedebug.core.text import quote, shape_text
from servedebug.servers.openinference.datatypes import SPELLINGS
from servedebug.traffic.exchanges import Line
from servedebug.traffic.verdicts import CallVerdict

_ARRAY = re.compile(r"set_data_from_numpy\(\s*(?:input_tensor=)?([A-Za-z_][\w.]*(?:\[[^][]{0,40}\])?)\s*[,)]")


def tensor_lines(finding: Finding, verdict: CallVerdict) -> Mapping[str, Line]:
    """A finding may name the input that was meant, and the client's object has the name that was sent."""
    exchange = verdict.exchange
    if finding.code == "unknown-output":
        return exchange.tensor_lines.get(f"output {finding.actual}", {})
    names = [finding.tensor]
    for spec, tensor in verdict.report.rows:
        if spec and tensor and spec.name == finding.tensor:
            names.append(tensor.name)
    keys = [f"input {name}" for name in names]
    return next((exchange.tensor_lines[key] for key in keys if key in exchange.tensor_lines), {})


def in_terms_of_code(verdict: CallVerdict) -> CallVerdict:
    if not verdict.report.findings:
        return verdict
    findings = [replace(finding, help=_help_for(finding, verdict)) for finding in verdict.report.findings]
    return verdict._replace(report=replace(verdict.report, findings=findings))


def _help_for(finding: Finding, verdict: CallVerdict) -> str:
    help = None
    if verdict.exchange.tensor_lines:
        help = _for_infer_input(finding, tensor_lines(finding, verdict)) or _for_tritonclients_call(finding)
    elif verdict.exchange.wire.rpc == "Predict":
        help = _for_predict_request(finding)
    return help or _for_any_library(finding) or finding.help


def _for_infer_input(finding: Finding, lines: Mapping[str, Line]) -> str | None:
    named = _ARRAY.search(lines["filled"].text) if "filled" in lines else None
    array = named[1] if named else "array"
    datatype = SPELLINGS.get(finding.expected or "")
    match finding.code:
        case "unknown-input" if finding.expected and finding.repair:
            return f"Did you mean InferInput({quote(finding.expected)}, ...)?"
        case "wrong-dtype" if datatype and _is_between_numbers(finding):
            return f'Use {array}.astype("{finding.expected}"), and give InferInput the datatype "{datatype}".'
        case "wrong-dtype" if datatype:
            advice = marked(finding.help).replace(f", and declare {datatype}", "")
            return f'{advice} Give InferInput the datatype "{datatype}".'
        case "wrong-envelope" if "made" in lines and "filled" not in lines:
            return "Call set_data_from_numpy() on this InferInput before the call."
        case "wrong-count" if "filled" in lines:
            return f"Give InferInput the shape of {array}, and call set_data_from_numpy() again after set_shape()."
        case "wrong-shape":
            return _shape_help(finding, array)
    return None


def _is_between_numbers(finding: Finding) -> bool:
    return "bytes" not in (finding.expected, finding.actual)


def _shape_help(finding: Finding, array: str) -> str:
    for edit in finding.repair.edits if finding.repair else ():
        if isinstance(edit, Change) and edit.operation == "reshape":
            return f"Use {array}.reshape({shape_text(edit.arguments[0])[1:-1]}), and give InferInput the new shape."
    help = marked(finding.help)
    if help.startswith("Use array.transpose"):
        step, stop, caution = help.removeprefix("Use array").partition(". ")
        return f"Use {array}{step}, and give InferInput the new shape{stop}{caution}"
    called = "the array" if array == "array" else array
    return f"{help} Then give InferInput the new shape of {called}."


def _for_tritonclients_call(finding: Finding) -> str | None:
    match finding.code:
        case "unknown-input":
            return f"{marked(finding.help)} Each InferInput in the call's list is sent."
        case "missing-input":
            wanted = f", as {finding.expected}" if finding.expected else ""
            return f"Add an InferInput({quote(finding.tensor)}, ...) to the call's list{wanted}."
        case "unknown-output":
            return f"{marked(finding.help)} Correct the name in InferRequestedOutput."
        case "duplicate-name":
            return "Put that name in the call's list once. If a loop fills the list, empty it each time."
        case "wrong-sequence" if "no sequence id" in finding.message:
            return "Pass a non-zero sequence_id= to the call, with sequence_start=True on the first step."
        case "wrong-method" if "decoupled" in finding.message:
            return "Use start_stream() and async_stream_infer() of tritonclient.grpc."
    return None


def _for_predict_request(finding: Finding) -> str | None:
    expected = finding.expected
    match finding.code:
        case "unknown-input" if expected and finding.repair:
            return marked(finding.help).replace(quote(expected), f"request.inputs[{quote(expected)}]", 1)
        case "missing-input":
            return marked(finding.help).replace("Add it", f"Fill request.inputs[{quote(finding.tensor)}]", 1)
        case "wrong-dtype" if expected and _is_between_numbers(finding):
            return f'Use tf.make_tensor_proto(array.astype("{expected}")).'
        case "unknown-signature" if expected:
            return f"Set request.model_spec.signature_name to {quote(expected)}."
    return None


def _for_any_library(finding: Finding) -> str | None:
    if finding.code == "batch-size" and "--batch-size" in marked(finding.help):
        return "Slice the array into smaller batches and make a call for each, or raise max_batch_size."
    if finding.code == "wrong-method" and "curl" in finding.help:
        return "Call post(), with the request as its body."
    if "-d and not -F" in finding.help:
        return "Use json= and not files=."
    return None
