"""A model's config as Triton passes it to a backend, and what Triton takes back from auto-completion."""

from typing import Any

from servedebug.formats.proto.text_blocks import Block
from servedebug.lint.triton.subject import SIDES, Subject

Document = dict[str, Any]
_IDLE_MICROSECONDS = 1_000_000
_SCHEDULERS = ("dynamic_batching", "sequence_batching", "ensemble_scheduling")
_SCALARS: dict[str, type] = {"string": str, "bool": bool}


def as_passed(subject: Subject) -> Document:
    """Every field is there, with its default, and with what the server fills in. The host is taken to have no GPU."""
    config = subject.config.copy()
    config.put("name", subject.name)
    config.put("backend", subject.backend)
    config.put("default_model_filename", subject.filename)
    if "version_policy" not in config:
        config.add_block("version_policy").add_block("latest").put("num_versions", 1)
    optimization = _block(config, "optimization")
    for name in ("input_pinned_memory", "output_pinned_memory"):
        if name not in optimization:
            optimization.add_block(name).put("enable", True)
    _fill_schedulers(config)
    _fill_instance_groups(config)
    return _document(config)


def _block(parent: Block, name: str) -> Block:
    block: Block = parent[name] if name in parent else parent.add_block(name)
    return block


def _fill_schedulers(config: Block) -> None:
    # A block that the config lacks is an empty stand-in, so changing it changes nothing.
    sequences = config["sequence_batching"]
    if not sequences["max_sequence_idle_microseconds"]:
        sequences.put("max_sequence_idle_microseconds", _IDLE_MICROSECONDS)
    for batcher in (config["dynamic_batching"], sequences["oldest"]):
        if config["max_batch_size"] and not batcher["preferred_batch_size"]:
            batcher.put("preferred_batch_size", [config["max_batch_size"]])


def _fill_instance_groups(config: Block) -> None:
    if not config["instance_group"]:
        config.add_block("instance_group").put("name", config["name"])
    for number, group in enumerate(config["instance_group"]):
        group.put("name", group["name"] or f"{config['name']}_{number}")
        group.put("count", max(group["count"], 1))
        if group["kind"] == "KIND_AUTO":
            group.put("kind", "KIND_CPU")
        if group["kind"] == "KIND_GPU" and not group["gpus"]:
            group.put("gpus", [0])


def _document(block: Block) -> Document:
    document: Document = {}
    for name, field in block.fields.items():
        if field.is_map:
            document[name] = {str(key): _plain(value) for key, value in block[name].items()}
        elif field.repeated:
            document[name] = [_plain(item) for item in block[name]]
        elif name in block or not (field.exclusive or field.kind in block.schema.messages):
            document[name] = _plain(block[name])
    return document


def _plain(value: Any) -> Any:
    return _document(value) if isinstance(value, Block) else value


def take_completed(config: Block, completed: Document) -> str | None:
    """Change `config` as the server does after auto_complete_config.

    The server reads the completed JSON in order, and silently stops at the first value that doesn't fit its field. The
    rest of the config is then lost. This returns that value's description.
    """
    read = Block(config.schema, config.kind)
    misfit = _fill(read, completed)
    config.put("max_batch_size", read["max_batch_size"])
    for side in SIDES:
        written = {tensor["name"]: tensor for tensor in config[side]}
        config.put(side, [_with_places(tensor, written.get(tensor["name"])) for tensor in read[side]])
    if not any(name in config for name in _SCHEDULERS):
        for name in _SCHEDULERS:
            if name in read:
                config.put(name, read[name])
    if "model_transaction_policy" in read:
        config.put("model_transaction_policy", read["model_transaction_policy"])
    return misfit


def _with_places(tensor: Block, written: Block | None) -> Block:
    """What the file says keeps its place in the file, for findings to point at."""
    if written is not None:
        tensor.start = written.start
        for name in written.values:
            if name in tensor and _plain(tensor[name]) == _plain(written[name]):
                tensor.values[name] = written.values[name]
    return tensor


def _fill(block: Block, document: Document) -> str | None:
    for name, value in document.items():
        field = block.fields.get(name)
        if field is None:
            return f"the key {name!r}"
        if field.is_map or value is None:  # the server takes no map from auto-completion
            continue
        for item in value if field.repeated and isinstance(value, list) else [value]:
            if misfit := _add(block, name, item):
                return misfit
    return None


def _add(block: Block, name: str, value: Any) -> str | None:
    kind, schema = block.fields[name].kind, block.schema
    if kind in schema.messages and isinstance(value, dict):
        return _fill(block.add_block(name), value)
    if kind in schema.enums:
        members = schema.enums[kind]
        if type(value) is int and 0 <= value < len(members):
            value = members[value]
        fits = value in members
    elif kind in _SCALARS:
        fits = isinstance(value, _SCALARS[kind])
    else:
        fits = kind not in schema.messages and str(value).removeprefix("-").replace(".", "", 1).isdecimal()
        if fits and kind != "float":
            value = int(float(value))
    if not fits:
        return f"the {name} {value!r}"
    block.add(name, value)
    return None
