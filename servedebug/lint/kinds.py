"""What a file or folder is, by its content. Nothing gets a verdict as something that it isn't."""

import os
import re
from enum import Enum, auto

from servedebug.core.errors import UsageError
from servedebug.core.findings import Finding
from servedebug.core.text import quote
from servedebug.formats.files import decode_text
from servedebug.lint.folders import contents, file_fault, first_bytes

_HEAD = 64 << 10  # bytes that tell a kind
_OTHER_LANGUAGES = (".py", ".ipynb", ".sh", ".md", ".rst", ".yaml", ".yml", ".json", ".toml", ".ini", ".proto")
_COMMENT = re.compile(r"(?m)^\s*(#|//|```).*")
_MODEL_LIST = re.compile(r"\s*(model_config_list|custom_model_config)\b|\s*config\s*:?\s*\{[^{}]*\bbase_path\b")
_IS_SURELY_A_LIST = re.compile(r"\s*model_config_list\s*:?\s*\{\s*config\b")
_ONLY_A_BATCH_SIZE = re.compile(r"\s*max_batch_size\s*:\s*[0-9]+\s*")
_BATCHING = re.compile(
    r"(?m)^\s*(batch_timeout_micros|max_enqueued_batches|num_batch_threads|max_execution_batch_size"
    r"|allowed_batch_sizes|pad_variable_length_inputs|enable_large_batch_splitting)\s*[:{]"
    r"|^\s*max_batch_size\s*:?\s*\{\s*value\b"
)
_STARTS_AS_TRITONS = re.compile(
    r"\s*(name|backend|platform|max_batch_size|input|output|default_model_filename|version_policy|instance_group"
    r"|parameters|optimization|dynamic_batching|sequence_batching|ensemble_scheduling|model_transaction_policy"
    r"|model_warmup|response_cache|runtime)\s*[:=\[{]"
)
_TRITON_FIELD = re.compile(
    r"""\bdata_type\s*[:=]\s*["']?TYPE_|\b(backend|platform)\s*[:=]\s*["'\u201c]|\bmax_batch_size\s*:\s*[0-9$]"""
    r"|\b(instance_group|dynamic_batching|ensemble_scheduling|version_policy)\s*:?\s*[\[{]"
)
_GRAPH_TEXT = re.compile(r"\s*node\s*\{[^{}]*\bop\s*:")
# A GraphDef starts with a node, which starts with its name. A SavedModel starts with a number.
_GRAPH_BYTES = re.compile(rb"\x0a[\x80-\xff]{0,4}[\x01-\x7f]\x0a[\x01-\x7f][A-Za-z0-9_.]")
_CHECKPOINT = re.compile(r"checkpoint|.*\.ckpt([-.].*)?|.*\.(meta|index|data-[0-9]{5}-of-[0-9]{5})")
_CHECKPOINT_DATA = re.compile(r"(?!variables\.).*\.data-[0-9]{5}-of-[0-9]{5}|.*\.ckpt(-[0-9]+)?\.(meta|index)")
_OTHER_SERVERS = {
    "model-settings.json": "MLServer's model settings. Read them with `servedebug describe {path}`",
    "MLmodel": "an MLflow model. Serve it with MLServer, and run `servedebug describe --url URL`; "
    "or lint the ONNX file or SavedModel in it, once that is in a model's version folder",
    "bentofile.yaml": "a BentoML service. Start it, and run `servedebug describe --url URL`",
}


class Kind(Enum):
    ARCHIVE = auto()
    MODEL_LIST = auto()
    BATCHING = auto()
    TRITON_CONFIG = auto()
    FROZEN_GRAPH = auto()
    CHECKPOINT = auto()


def kind_of(file: str) -> Kind | None:
    head, name = first_bytes(file, _HEAD) or b"", os.path.basename(file)
    if _is_archive(head):
        return Kind.ARCHIVE
    if name.endswith((".pb", ".graphdef")):
        return Kind.FROZEN_GRAPH if _GRAPH_BYTES.match(head) else None
    text = _COMMENT.sub("", decode_text(head))
    if name.endswith(_OTHER_LANGUAGES) and not _IS_SURELY_A_LIST.match(text):
        return None
    if _MODEL_LIST.match(text):
        return Kind.MODEL_LIST
    if _BATCHING.search(text) and "data_type" not in text:
        return Kind.BATCHING
    if "batching" in name and _ONLY_A_BATCH_SIZE.fullmatch(text):  # which could also be a config of Triton's
        return Kind.BATCHING
    if _STARTS_AS_TRITONS.match(text) and _TRITON_FIELD.search(text):
        return Kind.TRITON_CONFIG
    if _GRAPH_TEXT.match(text):
        return Kind.FROZEN_GRAPH
    if _CHECKPOINT.fullmatch(name) and is_checkpoint(contents(os.path.dirname(file) or os.curdir)):
        return Kind.CHECKPOINT
    return None


def is_tfserving_file(file: str) -> bool:
    """A model config or a batching file, which may even be called config.pbtxt."""
    return kind_of(file) in (Kind.MODEL_LIST, Kind.BATCHING)


def _is_archive(head: bytes) -> bool:
    from servedebug.formats.compression import compression_of, inflate

    if compression_of(head) == "gzip":
        head = inflate(head[:2048])[0]
    return head[257:262] == b"ustar"


def is_checkpoint(names: list[str]) -> bool:
    return any(map(_CHECKPOINT_DATA.fullmatch, names))


def other_servers_file(names: list[str]) -> str | None:
    """The file that marks a folder as a model of another server."""
    return next((name for name in _OTHER_SERVERS if name in names), None)


def not_read(path: str, marker: str | None = None) -> UsageError:
    """Why `lint` gives no verdict on a path. `marker` is from `other_servers_file`."""
    if marker:
        what = _OTHER_SERVERS[marker].format(path=path)
        return UsageError(f"lint checks models for Triton and TF Serving, and {path} holds {what}.")
    if os.path.isdir(path) or kind_of(path) is Kind.ARCHIVE:
        return UsageError(
            f"{quote(path, 200)} holds no model for Triton or TF Serving. Triton's is MODEL/config.pbtxt with "
            "MODEL/1/model.onnx or the like, and TF Serving's is MODEL/1/saved_model.pb."
        )
    name = os.path.basename(path).lower()
    is_kubernetes = name.endswith((".yaml", ".yml")) and b"apiVersion:" in (first_bytes(path, _HEAD) or b"")
    if "dockerfile" in name or is_kubernetes:
        return UsageError(
            f"lint doesn't read Dockerfiles or Kubernetes files, such as {path}. Name the folder with the models, "
            "or the script or compose file that starts the server."
        )
    if name.endswith((".sh", ".md")) or "compose" in name:
        return UsageError(
            f"{path} starts no Triton or TF Serving that we can see. Name the folder with the models, "
            "or a file with the server's `docker run`, `tritonserver` or `tensorflow_model_server` command."
        )
    return UsageError(
        f"{path} is nothing that lint reads. Name a project, a model's folder, a config.pbtxt, TF Serving's "
        "models.config or batching file, a model.tar.gz, or a script or compose file that starts the server."
    )


def needs_export(path: str, kind: Kind) -> Finding:
    """For a frozen graph or a checkpoint, neither of which TF Serving loads."""
    target = quote(os.path.join("MODEL", "1"))
    if kind is Kind.CHECKPOINT:
        message = "this is a training checkpoint, which has no signature to serve, and not a SavedModel"
        help = f"Restore it into the model's code, and export that with model.export({target}) or tf.saved_model.save."
    else:
        message = "this is a frozen graph (a GraphDef), and not a SavedModel"
        help = (
            f"Import it with tf.graph_util.import_graph_def, and export it to {target} with a signature. "
            "Triton up to 25.02 also takes it as MODEL/1/model.graphdef, with a config."
        )
    return file_fault("wrong-layout", path, message, help)
