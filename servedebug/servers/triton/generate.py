"""/generate and /generate_stream: inputs are plain keys, and any other key is a parameter."""

from math import prod
from typing import Any

from servedebug.core import dtypes
from servedebug.core.findings import Effect
from servedebug.core.model import Model, TensorSpec
from servedebug.core.repairs import Change, Move, Path, Put, repair
from servedebug.core.request import Feed, Request, Tensor
from servedebug.core.shapes import Shape
from servedebug.core.text import plural, quote, shape_text, shorten
from servedebug.diagnosis.names import by_spelling
from servedebug.diagnosis.syntax import RAPIDJSON, open_json
from servedebug.formats.json.literal import dumps
from servedebug.formats.json.nested import expanded, flattened, gather, is_list, length_of, nest
from servedebug.servers.editing import Editor
from servedebug.servers.envelope import report_foreign, report_stringified, report_type
from servedebug.servers.triton.parameters import SCALAR, check_custom, read_id
from servedebug.servers.triton.sequences import needs_id
from servedebug.servers.triton.versions import Rule, Version

_PROMPT_KEYS = ("text", "input", "inputs", "query", "question", "message", "content")  # as other APIs name it
_SETTINGS = "sampling_parameters"  # the vLLM backend's
_FORMAT = 'Send {"INPUT_NAME": value or flat list, ...}, or post this body to /infer.'


class GenerateEditor(Editor):
    def read(self, tensor: Tensor) -> Any:
        leaves = flattened(self.get(tensor.data))
        return leaves if tensor.shape is None else nest(leaves, tensor.shape)

    def only_gains_a_batch(self, tensor: Tensor, shape: Shape) -> bool:
        return False  # its lists are always flat

    def set_parameter(self, name: str, value: Any) -> None:
        self.put((name,) if name in self.tree else ("parameters", name), value)

    def write(self, tensor: Tensor | None, feed: Feed) -> None:
        leaves = flattened(feed.data)
        super().write(tensor, feed._replace(data=leaves[0] if len(leaves) == 1 else leaves))


def parse(request: Request, body: bytes, model: Model | None) -> None:
    version = Version.of(model)
    if not version.has(Rule.GENERATE):
        help = version.advice(Rule.GENERATE, "Use /infer, or gRPC's ModelStreamInfer for a decoupled model.")
        request.refuse("wrong-url", f"{version.title} has no /{request.verb}", help, cause="older-server")
    document = open_json(request, body, RAPIDJSON)
    root, signature = document.root, request.signature
    if not document.readable or (isinstance(root, dict) and not (signature and signature.inputs_known)):
        return
    assert model is not None or not isinstance(root, dict)
    if not isinstance(root, dict) or any(
        is_list(root.get(key)) and signature and not signature.input(key) for key in ("inputs", "instances")
    ):
        report_foreign(request, root, f"/{request.verb} takes the inputs as plain keys", _FORMAT)
        return
    request.form, request.complete = "generate", True
    request.rules = request.rules._replace(extra=Effect.ALTERED)
    if version.has(Rule.GENERATE_CHECKS_ID):
        read_id(request, root)
    if isinstance(root.get("id"), str):
        request.id = root["id"]
    _read_members(request, _members(request, root), version)
    _check_endpoint(request, model)


def _members(request: Request, root: dict[str, Any]) -> list[tuple[Path, Any]]:
    """Triton makes no difference between a key of the body and one inside its `parameters`."""
    members: list[tuple[Path, Any]] = [((key,), value) for key, value in _pairs(root) if key != "parameters"]
    nested = root.get("parameters", {})
    if isinstance(nested, dict):
        members += [(("parameters", key), value) for key, value in _pairs(nested)]
    elif not report_stringified(request, nested, ("parameters",)):
        report_type(request, nested, ("parameters",), "an object", "invalid-parameter")
    return members


def _check_endpoint(request: Request, model: Model | None) -> None:
    if needs_id(model):
        request.add(
            "wrong-method",
            Effect.BREAKS,
            "the model keeps state, and /generate may not pass on a sequence id",
            "Use gRPC's ModelStreamInfer." if model and model.decoupled else "Post to /infer.",
            cause="sequence",
        )
    elif model and model.decoupled and request.verb == "generate":
        message = "the model is decoupled, and /generate fails unless it sends exactly one response"
        request.add("unchecked", Effect.NOTE, message, "Use /generate_stream for any other number.", cause="decoupled")


def _pairs(value: dict[str, Any]) -> list[tuple[str, Any]]:
    return [(key, value[key]) for key, _ in getattr(value, "pairs", value.items())]


def _read_members(request: Request, members: list[tuple[Path, Any]], version: Version) -> None:
    assert request.signature is not None
    given = [str(path[-1]) for path, _ in members]
    absent = [spec for spec in request.signature.inputs if spec.name not in given]
    seen = set()
    for name, (path, value) in zip(given, members):
        spec = request.signature.input(name)
        if spec and name in seen:
            request.refuse(
                "duplicate-name",
                f"the input {quote(name)} is given twice",
                "Give it once.",
                tensor=name,
                path=path,
                at_key=True,
            )
        elif spec:
            request.tensors.append(_tensor(request, spec, path, value))
            _check_list(request, spec, path, value, version)
        elif name != "id" or not version.has(Rule.GENERATE_CHECKS_ID):  # the id is read with the envelope
            _read_other_key(request, path, value, absent, version)
        seen.add(name)


def _prompt_among(required: list[TensorSpec]) -> TensorSpec | None:
    texts = [spec for spec in required if spec.dtype == "bytes"]
    return texts[0] if len(texts) == 1 else None


def _read_other_key(request: Request, path: Path, value: Any, absent: list[TensorSpec], version: Version) -> None:
    """A key that names no input is a parameter to Triton, though it may be meant as one of the `absent` inputs."""
    assert request.signature is not None
    name, required = str(path[-1]), [spec for spec in absent if not spec.optional]
    prompt = _prompt_among(required)
    settings = request.signature.input(_SETTINGS)
    takes_settings = settings is not None and settings.dtype == "bytes"
    if name == "messages" and is_list(value) and prompt:
        _report_chat(request, prompt, path, expanded(value))
    elif is_list(value) and by_spelling(name, required):
        request.tensors.append(Tensor(name, None, None, path, path))
    elif takes_settings and (is_list(value) or isinstance(value, dict)):
        _report_nested_setting(request, path, value)
    elif check_custom(request, value, path, version):
        holds_prompt = prompt and isinstance(value, str) and name.lower() in _PROMPT_KEYS
        if holds_prompt or by_spelling(name, absent):
            request.tensors.append(Tensor(name, None, None, path, path))
        else:
            request.parameters[name] = value


def _report_nested_setting(request: Request, path: Path, value: Any) -> None:
    """There is no repair: a model that gets this input reads none of the settings outside it."""
    sample = shorten(dumps(dumps({path[-1]: expanded(value)})), 80)
    help = f'Send all the sampling settings as JSON text in the input "{_SETTINGS}": {sample}.'
    report_type(request, value, path, SCALAR[0], "invalid-parameter", help)


def _report_chat(request: Request, prompt: TensorSpec, path: Path, messages: list[Any]) -> None:
    """An OpenAI body. Several messages make a prompt only through the model's own chat template."""
    name = quote(prompt.name)
    help, mend = f"Apply the model's chat template to them, and send the text as {name}.", None
    if len(messages) == 1 and isinstance(messages[0], dict) and isinstance(messages[0].get("content"), str):
        help = f"Send the message's text as {name}, in the model's chat template if it has one."
        edits = (Move(path, (*path[:-1], prompt.name)), Put((*path[:-1], prompt.name), messages[0]["content"]))
        mend = repair(f"moved the message's text into {name}", *edits, safe=False)
    request.refuse(
        "wrong-envelope",
        f'the body has a chat\'s "messages", and the model takes its prompt as {name}',
        help,
        cause="chat-messages",
        tensor=prompt.name,
        path=path,
        at_key=True,
        repair=mend,
    )
    request.tensors.append(Tensor(prompt.name, None, None, path, path))  # so that it isn't also reported as missing


def _check_list(request: Request, spec: TensorSpec, path: Path, value: Any, version: Version) -> None:
    """The lists that only some releases take."""
    if not is_list(value):
        return
    name = quote(spec.name)
    if length_of(value) > 1 and spec.dtype != "bytes" and not version.has(Rule.GENERATE_TAKES_LISTS):
        message = f"{name} has several values, and /{request.verb} of {version.title} takes only one"
        help = version.advice(Rule.GENERATE_TAKES_LISTS, "Post to /infer, or use gRPC.")
        request.refuse("wrong-shape", message, help, cause="older-server", tensor=spec.name, path=path)
    elif not length_of(value) and version.has(Rule.GENERATE_REFUSES_EMPTY_LISTS) is not False:
        request.add(
            "wrong-shape",
            version.effect(Rule.GENERATE_REFUSES_EMPTY_LISTS, otherwise=Effect.ALTERED),
            f"{name} is an empty list",
            version.advice(Rule.GENERATE_REFUSES_EMPTY_LISTS, "Leave it out, or give it a value."),
            cause="empty",
            tensor=spec.name,
            path=path,
        )


def _deduced(pattern: Shape, count: int) -> Shape | None:
    """The last variable size takes whatever the fixed ones leave."""
    fixed = prod(size for size in pattern if size != -1)
    if not fixed or count % fixed or (-1 not in pattern and count != fixed):
        return None
    last = max((axis for axis, size in enumerate(pattern) if size == -1), default=None)
    return tuple(count // fixed if axis == last else abs(size) for axis, size in enumerate(pattern))


def _tensor(request: Request, spec: TensorSpec, path: Path, value: Any) -> Tensor:
    values, name = gather(value), quote(spec.name)
    count = length_of(value) if is_list(value) else 1
    tensor = Tensor(spec.name, values, None, path, path)
    if spec.dtype in dtypes.HALVES and request.over_http:
        message = f"{name} is {spec.dtype}, which Triton takes only as binary data"
        request.refuse(
            "unsupported-dtype",
            message,
            "Post to /infer, with the binary extension.",
            cause="needs-binary",
            tensor=spec.name,
            path=path,
        )
    elif count != values.count:
        flatten = repair(f"flattened {name}", Change(spec.name, "reshape", ((values.count,),)), safe=True)
        message = f"{name} is nested, and /{request.verb} counts only the outer list"
        request.refuse(
            "wrong-shape",
            message,
            "Send one flat list.",
            cause="not-flattened",
            tensor=spec.name,
            path=path,
            repair=None if values.ragged else flatten,
        )
    elif spec.shape is not None:
        tensor.shape = _deduced(spec.shape, count)
        if tensor.shape is None:
            message = f"{name} has {plural(count, 'value')}, which don't make the shape {shape_text(spec.shape)}"
            request.refuse(
                "wrong-shape",
                message,
                "Send whole samples, as many as the model takes at once.",
                tensor=spec.name,
                path=path,
                expected=shape_text(spec.shape),
            )
    return tensor
