"""The config as a Python model gets it, and what `auto_complete_config` may do to it."""

import json
from typing import Any

from servedebug.formats.proto.text_blocks import Block
from servedebug.lint.triton.python.model_config import ModelConfig
from servedebug.lint.triton.python.values import UNKNOWN, Fault, Memory, Method, Unproved
from servedebug.lint.triton.schema import SCHEMA
from servedebug.lint.triton.subject import CONFIG, SIDES, Subject

_AS_WRITTEN = ("max_batch_size", "input", "output", "parameters", "model_transaction_policy")
_ADDED_BY_THE_SERVER = ("version_policy", "optimization")
_CHANGED_BY = {
    "add_input": "input",
    "add_output": "output",
    "set_max_batch_size": "max_batch_size",
    "set_dynamic_batching": "dynamic_batching",
    "set_model_transaction_policy": "model_transaction_policy",
}
_COMPLETED = tuple(_CHANGED_BY.values())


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
    """The argument of `auto_complete_config`. The backend's own rules are applied to what is known of the config."""

    def __init__(self, subject: Subject) -> None:
        self._config = ModelConfig("{}")
        self.document = self._config.as_dict()
        self.document |= config_document(subject)
        self.known: dict[str, Any] = {}  # the parts that it may change, as they were when we last could tell

    def method(self, name: str) -> Method:
        if not hasattr(self._config, name):
            methods = ", ".join(["as_dict", *_CHANGED_BY])
            raise Fault(f"the config of auto_complete_config has no {name}", f"Its methods are {methods}.")
        if name != "as_dict" and name not in _CHANGED_BY:
            raise Unproved
        return Method(self, name)

    def call(self, method: str, args: list[Any], memory: Memory) -> Any:
        if method == "as_dict" and not args:
            return self.document
        part = self.document.get(_CHANGED_BY.get(method, ""))
        is_known = method == "set_dynamic_batching" or memory.is_plain(part)
        if not (is_known and memory.is_plain(args) and memory.current(self.document) is self.document):
            raise Unproved
        try:
            getattr(self._config, method)(*args)
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            tensor = next((each.get("name") for each in args if isinstance(each, dict)), None)
            message = f"{method} raises {type(error).__name__}: {error}"
            help = f"Correct the call, or make {CONFIG} agree with it."
            raise Fault(message, help, "model-mismatch", tensor if isinstance(tensor, str) else None) from None
        self.take_stock(memory)
        return None

    def take_stock(self, memory: Memory) -> bool:
        """Note the parts that are known now, and say whether all are. The code may change `as_dict`'s document too."""
        if UNKNOWN in (memory.current(self), memory.current(self.document)):
            return False
        parts = {name: self.document[name] for name in _COMPLETED if self.document.get(name, UNKNOWN) is not UNKNOWN}
        plain = {name: part for name, part in parts.items() if memory.is_plain(part)}
        try:
            self.known |= json.loads(json.dumps(plain))
        except TypeError:  # a set, or bytes
            return False
        return plain.keys() == parts.keys() >= {"max_batch_size", *SIDES}


def refuse_items_of(container: Any) -> Any:
    """The container of a `container[key]`, unless it is the argument of `auto_complete_config`."""
    if isinstance(container, CompletingConfig):
        raise Fault("the config of auto_complete_config is no dictionary", "Use its methods, or its as_dict().")
    return container
