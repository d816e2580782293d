"""The config as a Python model gets it, and what `auto_complete_config` may do to it."""

from typing import Any

from servedebug.core.text import listing, quote
from servedebug.formats.proto.text_blocks import Block
from servedebug.lint.triton.python.values import UNKNOWN, Fault, Memory, Unproved
from servedebug.lint.triton.schema import NO_TYPE, SCHEMA, TYPE_NAMES
from servedebug.lint.triton.subject import SIDES, Subject

_AS_WRITTEN = ("max_batch_size", "input", "output", "parameters", "model_transaction_policy")
_ADDED_BY_THE_SERVER = ("version_policy", "optimization")
_COMPLETED = ("max_batch_size", "input", "output", "model_transaction_policy", "dynamic_batching")
_KEYS = {"input": ("name", "data_type", "dims", "optional"), "output": ("name", "data_type", "dims")}


def config_document(subject: Subject) -> dict[str, Any]:
    """The JSON that the backend passes, in which the parts that the server fills in or normalises are unknown."""
    written = _with_defaults(subject.config)
    document = dict.fromkeys([*written, *_ADDED_BY_THE_SERVER], UNKNOWN)
    document |= {name: written[name] for name in _AS_WRITTEN if name in written}
    if subject.completes_unseen:
        document |= dict.fromkeys(_COMPLETED, UNKNOWN)
    return {**document, "name": subject.name}


def _with_defaults(block: Any) -> Any:
    """Protobuf's JSON has every field but the messages that are absent."""
    if not isinstance(block, Block):
        return UNKNOWN if isinstance(block, str) and ("${" in block or "{{" in block) else block
    document: dict[str, Any] = {}
    for name, field in block.fields.items():
        if name in block.unknown:
            document[name] = UNKNOWN
        elif field.is_map:
            document[name] = {key: _with_defaults(value) for key, value in block[name].items()}
        elif field.repeated:
            document[name] = [_with_defaults(value) for value in block[name]]
        elif name in block or field.kind not in SCHEMA.messages:
            document[name] = _with_defaults(block[name])
    return document


class CompletingConfig:
    """The argument of `auto_complete_config`. Each change goes straight into the subject's config."""

    def __init__(self, subject: Subject) -> None:
        self.config = subject.config
        self.document = config_document(subject)
        self.mistyped: list[tuple[str, str, str]] = []  # a side, a name, and a type that Triton doesn't know

    def call(self, method: str, args: list[Any], memory: Memory) -> Any:
        if not memory.is_plain(args):
            raise Unproved
        match method, args:
            case "as_dict", []:
                return self.document
            case "set_max_batch_size", [int(size)]:
                self._set_batch_limit(size)
            case "set_dynamic_batching", []:
                self._set_dynamic_batching()
            case "set_model_transaction_policy", [{"decoupled": bool(decoupled), **rest}] if not rest:
                self._set_decoupled(decoupled)
            case "add_input" | "add_output", [dict(tensor)]:
                self._add(method.removeprefix("add_"), tensor)
            case _:
                raise Unproved
        self._show_changes()
        return None

    def _show_changes(self) -> None:
        written = _with_defaults(self.config)
        self.document |= {name: written[name] for name in _COMPLETED if name in written}

    def is_as_shown(self, memory: Memory) -> bool:
        """Whether the code left the document of `as_dict` alone, which would change the config too."""
        written = _with_defaults(self.config)
        shown = {name: self.document.get(name) for name in (*SIDES, "max_batch_size", "model_transaction_policy")}
        is_known = memory.current(self) is self and memory.current(self.document) is self.document
        return is_known and memory.is_plain(shown) and shown == {name: written.get(name) for name in shown}

    def _set_batch_limit(self, size: int) -> None:
        written = self.config["max_batch_size"]
        if written > size:
            raise _conflict(f"lowers max_batch_size from the config's {written} to {size}")
        if size > written:
            self.config.put("max_batch_size", size)

    def _set_dynamic_batching(self) -> None:
        if "sequence_batching" in self.config:
            raise _conflict("sets dynamic batching, and the config has sequence_batching")
        if "dynamic_batching" not in self.config:
            self.config.add_block("dynamic_batching")

    def _set_decoupled(self, decoupled: bool) -> None:
        policy = self.config["model_transaction_policy"]
        if policy.unknown:
            raise Unproved
        if "model_transaction_policy" not in self.config:
            self.config.add_block("model_transaction_policy").put("decoupled", decoupled)
        elif policy["decoupled"] != decoupled:
            raise _conflict(f"sets decoupled to {decoupled}, and the config says otherwise")

    def _add(self, side: str, tensor: dict[Any, Any]) -> None:
        if set(tensor) - set(_KEYS[side]) or set(_KEYS["output"]) - set(tensor):
            message = f"auto_complete_config adds an {side} with the keys {listing(tensor)}"
            raise Fault(message, 'Give it "name", "data_type" and "dims". Only an input can also have "optional".')
        name, data_type, dims = tensor["name"], tensor["data_type"], tensor["dims"]
        if not (isinstance(name, str) and isinstance(dims, list) and all(type(size) is int for size in dims)):
            raise Unproved
        block = next((each for each in self.config[side] if each["name"] == name), None)
        if block is not None:
            _check_agreement(block, side, tensor)
        if data_type not in TYPE_NAMES.values():
            self.mistyped.append((side, name, str(data_type)))
            raise Unproved
        block = block or self.config.add_block(side)
        for key, value in tensor.items():
            if block[key] != value:
                block.put(key, value)


def _check_agreement(block: Block, side: str, tensor: dict[Any, Any]) -> None:
    if block.unknown:
        raise Unproved
    for key, value in tensor.items():
        if block[key] != value and block[key] not in (NO_TYPE, []):
            name = tensor["name"]
            raise _conflict(f"gives the {side} {quote(name)} the {key} {value}, and the config has {block[key]}", name)


def _conflict(what: str, tensor: str | None = None) -> Fault:
    return Fault(
        f"auto_complete_config {what}", "Make the two agree, or leave it to one of them.", "model-mismatch", tensor
    )
