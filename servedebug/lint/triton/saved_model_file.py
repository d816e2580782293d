"""What the TensorFlow backend makes of a SavedModel."""

import os

from servedebug.core.findings import Effect
from servedebug.core.model import Signature, TensorSpec
from servedebug.core.text import listing, quote
from servedebug.lint.folders import file_fault
from servedebug.lint.tfserving.exports import asset_faults, open_graph
from servedebug.lint.tfserving.signatures import signature_fault
from servedebug.lint.triton.interface import Interface, Port
from servedebug.lint.triton.subject import Subject
from servedebug.servers.tfserving.graph import SavedGraph
from servedebug.servers.tfserving.signature import from_messages


def read_interface(subject: Subject, path: str, label: str) -> Interface | None:
    """None, with a finding, where there is no one signature to hold the config to."""
    if not os.path.isdir(path):
        help = "Make it the folder that holds saved_model.pb and variables/."
        subject.add(file_fault("wrong-layout", path, f"{label} is a file, and a SavedModel is a folder", help))
        return None
    graph, findings = open_graph(path, _parameter(subject, "TF_GRAPH_TAG") or "serve")
    for finding in findings:
        subject.add(finding)
    if graph is None:
        return None
    signature = _chosen(subject, from_messages(graph.signature_def), path, label)
    if signature is None:
        return None
    saved = SavedGraph(graph, path)
    for finding in filter(None, [*asset_faults(saved, path), signature_fault(saved, signature, path)]):
        subject.add(finding)
    return interface_of(signature, label)._replace(file=path, graph=saved)


def interface_of(signature: Signature, label: str) -> Interface:
    return Interface(label, _ports(signature.inputs), _ports(signature.outputs), {})


def _ports(specs: tuple[TensorSpec, ...]) -> dict[str, Port]:
    return {spec.name: Port(spec.name, spec.dtype, spec.shape or (), graph_name=spec.graph_name) for spec in specs}


def _parameter(subject: Subject, key: str) -> str:
    parameter = subject.config["parameters"].get(key)
    return str(parameter["string_value"]) if parameter else ""


def _chosen(subject: Subject, signatures: tuple[Signature, ...], path: str, label: str) -> Signature | None:
    """Without a signature of the wanted name, the backend takes any other."""
    wanted = _parameter(subject, "TF_SIGNATURE_DEF") or "serving_default"
    for signature in signatures:
        if signature.name == wanted:
            return signature
    if not signatures:
        help = "Export it with model.export(path) in Keras, or pass signatures= to tf.saved_model.save."
        subject.add(file_fault("no-serving-signature", path, f"{label} has no signature", help))
        return None
    if len(signatures) == 1 and wanted == "serving_default":
        return signatures[0]
    message = f"{label} has no signature {quote(wanted)}, only {listing(each.name for each in signatures)}"
    help = 'Choose one: parameters { key: "TF_SIGNATURE_DEF" value { string_value: "NAME" } }.'
    subject.add(file_fault("no-serving-signature", path, message, help, Effect.RISKY))
    return None
