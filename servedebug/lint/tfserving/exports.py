"""The rules for one SavedModel: its files, tags, signatures, variables and operations."""

import os
import re
from typing import Any

from servedebug.core.errors import UsageError
from servedebug.core.findings import Effect, Finding
from servedebug.core.text import listing, quote
from servedebug.formats import tf_checkpoint
from servedebug.formats.files import read_bytes
from servedebug.lint.folders import (
    contents,
    file_fault,
    own_name,
    stand_in_fault,
    visible_folders,
)
from servedebug.lint.stand_ins import known_as
from servedebug.lint.tfserving.folders import FILES, KERAS_SUFFIXES, model_file
from servedebug.lint.tfserving.graph_file import operations, read_meta_graphs, top_nodes
from servedebug.lint.tfserving.signatures import signature_fault
from servedebug.lint.tfserving.warm_up import warm_up_faults
from servedebug.servers.tfserving.graph import SavedGraph
from servedebug.servers.tfserving.signature import INTERNAL, from_messages

_EXPORT = "Export it with model.export(path) in Keras, or pass signatures= to tf.saved_model.save."
_VARIABLES = ("VarHandleOp", "VariableV2", "Variable")
_SHARD = re.compile(r"variables\.data-([0-9]{5})-of-([0-9]{5})")


def check_export(folder: str) -> list[Finding]:
    graph, findings = open_graph(folder, "serve")
    if graph is None:
        return findings
    file, signatures = model_file(folder) or folder, from_messages(graph.signature_def)
    saved = SavedGraph(graph, folder)
    findings += asset_faults(saved, folder) + warm_up_faults(folder, signatures) + signature_faults(graph, file)
    by_remedy: dict[str, Finding] = {}  # signatures share their graph, and so most often their fault
    for signature in signatures:
        if fault := signature_fault(saved, signature, file):
            by_remedy.setdefault(fault.help, fault)
    findings += by_remedy.values()
    return findings + _operation_faults(graph, file)


def asset_faults(graph: SavedGraph, folder: str) -> list[Finding]:
    findings = []
    for name, is_read in graph.absent_assets().items():
        path, help = os.path.join(folder, "assets", name), "Copy the whole export, with its assets folder."
        if is_read:
            message = f"loading the model fills a table from {quote(f'assets/{name}')}, which is absent"
            findings.append(file_fault("missing-file", path, message, help))
        else:
            message = f"the graph names the file {quote(f'assets/{name}')}, which is absent"
            findings.append(file_fault("missing-file", path, message, help, Effect.RISKY))
    return findings


def open_graph(folder: str, tag: str) -> tuple[Any | None, list[Finding]]:
    """The MetaGraphDef with that tag alone, or else the nearest, and the faults of the SavedModel's files."""
    file = model_file(folder)
    if file is None:
        return None, [_absent(folder)]
    if fault := stand_in_fault(file):
        return None, [fault]
    try:
        graphs = read_meta_graphs(file)
    except UsageError as error:
        return None, [file_fault("load-unchecked", file, str(error), "Only loading it settles this.", Effect.UNKNOWN)]
    if not graphs:
        message = f"{os.path.basename(file)} isn't a SavedModel: it is cut short, damaged, or a frozen graph"
        return None, [file_fault("bad-model-file", file, message, "Export or fetch it again.")]
    graph = min(graphs, key=lambda each: (tag not in each.meta_info_def.tags, len(set(each.meta_info_def.tags))))
    findings = []
    if set(graph.meta_info_def.tags) != {tag}:
        found = "; ".join(listing(each.meta_info_def.tags) for each in graphs)
        message = f"no graph has the tag {quote(tag)} and no other, and the tags here are {found}"
        help = f"Export it with that tag alone, or start TF Serving with --saved_model_tags={_tags_text(graph)}."
        findings.append(file_fault("no-serving-signature", file, message, help))
    return graph, findings + _variable_faults(graph, folder, file)


def _tags_text(graph: Any) -> str:
    return ",".join(graph.meta_info_def.tags)


def _absent(folder: str) -> Finding:
    where = own_name(folder)
    keras_files = [name for name in contents(folder) if name.endswith(KERAS_SUFFIXES)]
    if keras_files:
        message = f"{where} holds the Keras file {keras_files[0]}, and no SavedModel"
        return file_fault(
            "wrong-layout", folder, message, f"Load it in Keras, and call model.export({quote(known_as(folder), 200)})."
        )
    if nested := [child for child in visible_folders(folder) if model_file(child)]:
        message = f"saved_model.pb is one level too deep, in {where}/{own_name(nested[0])}"
        return file_fault("wrong-layout", nested[0], message, f"Move what is in it up into {known_as(folder)}.")
    help = "Export the model there, or remove the folder."
    return file_fault("missing-model-file", os.path.join(folder, FILES[0]), f"{where} has no saved_model.pb", help)


def signature_faults(graph: Any, file: str) -> list[Finding]:
    names = sorted(name for name in graph.signature_def if name not in INTERNAL)
    if not names:
        message = "the SavedModel has no signature, so it loads and nothing can call it"
        return [file_fault("no-serving-signature", file, message, _EXPORT, Effect.RUNS_WRONG)]
    if "serving_default" not in names:
        message = f"there is no signature serving_default, so each request must name one of {listing(names)}"
        help = f'Send "signature_name": {quote(names[0])}.'
        return [file_fault("no-serving-signature", file, message, help, Effect.NOTE)]
    return []


def _variable_faults(graph: Any, folder: str, file: str) -> list[Finding]:
    variables = os.path.join(folder, "variables")
    names = contents(variables)
    if "variables.index" in names:
        return _shard_faults(variables, names) + _keras_faults(graph, file)
    if not any(node.op in _VARIABLES for node in top_nodes(graph)):
        return []
    # TensorFlow skips the restore without a word, so the model is reported as available.
    message = "the graph has variables, and variables/variables.index is missing, so requests find no weights"
    help = "Copy the whole export, with its variables folder."
    return [file_fault("missing-model-file", variables, message, help, Effect.RUNS_WRONG)]


def _shard_faults(variables: str, names: list[str]) -> list[Finding]:
    shards = [match for name in names if (match := _SHARD.fullmatch(name))]
    if not shards or len(shards) < int(shards[0][2]):
        message = "variables/ has its index, and lacks a variables.data file with the weights"
        return [file_fault("missing-model-file", variables, message, "Copy the whole variables folder.")]
    files = ["variables.index", *(shard[0] for shard in shards)]
    paths = (os.path.join(variables, name) for name in files)
    # A model without weights has an empty data file.
    faults = (stand_in_fault(path) for path in paths if os.path.isfile(path) and os.path.getsize(path))
    if pointers := [fault for fault in faults if fault]:
        return pointers
    return _cut_weights(variables, {int(shard[1]): shard[0] for shard in shards})


def _cut_weights(variables: str, shards: dict[int, str]) -> list[Finding]:
    path, help = os.path.join(variables, "variables.index"), "Copy or download the variables folder again."
    try:
        index = read_bytes(path)
    except UsageError as error:
        return [file_fault("load-unchecked", path, str(error), "Only loading it settles this.", Effect.UNKNOWN)]
    if not tf_checkpoint.is_index(index):
        return [file_fault("bad-model-file", path, "variables/variables.index is empty, cut short or damaged", help)]
    for number, needed in sorted(tf_checkpoint.needed_sizes(index).items()):
        path = os.path.join(variables, shards.get(number, ""))
        if os.path.isfile(path) and (size := os.path.getsize(path)) < needed:
            message = f"variables/{shards[number]} is cut short: it has {size:,} bytes, and its index needs {needed:,}"
            return [file_fault("bad-model-file", path, message, help)]
    return []


def _keras_faults(graph: Any, file: str) -> list[Finding]:
    """Given a Keras 3 model, tf.saved_model.save stores copies of its variables, and signatures use the originals."""
    if b"/Initializer/ReadVariableOp" not in graph.graph_def:
        return []
    nodes = top_nodes(graph)
    calls = {info.name.partition(":")[0] for each in graph.signature_def.values() for info in each.outputs.values()}
    served = {
        name for node in nodes if node.name in calls and node.op.endswith("PartitionedCall") for name in node.input
    }
    touched = {name for node in nodes if node.name not in calls and node.op != "ReadVariableOp" for name in node.input}
    handles = {node.name for node in nodes if node.op == "VarHandleOp"}
    never_set = sorted((handles & served) - touched)
    if not never_set:
        return []
    message = (
        f"the weights of this Keras 3 model, such as {quote(never_set[0])}, are never loaded, as it was saved with "
        'tf.saved_model.save: every request fails with "Could not find variable"'
    )
    return [file_fault("bad-model-file", file, message, "Export it with model.export(path).", Effect.RUNS_WRONG)]


def _operation_faults(graph: Any, file: str) -> list[Finding]:
    used = operations(graph)
    findings = []
    # A library's operations are named LIBRARY>Operation, and TF Serving has those of TensorFlow Text built in.
    if foreign := sorted(name for name in used if ">" in name and not name.startswith("TFText>")):
        message = f"the graph uses operations from outside TensorFlow: {listing(foreign)}"
        help = "Build the server with their library, or export the model without them."
        findings.append(file_fault("load-unchecked", file, message, help, Effect.RISKY))
    if used & {"PyFunc", "PyFuncStateless", "EagerPyFunc"}:
        message = "the graph calls back into Python, with tf.py_function or tf.numpy_function, and a server has none"
        help = "Write that step with TensorFlow operations, or do it in the client."
        findings.append(file_fault("load-unchecked", file, message, help, Effect.RISKY))
    return findings
