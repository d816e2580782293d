"""A model's config as Triton passes it to a backend."""

from typing import Any

from servedebug.formats.proto.text_blocks import Block
from servedebug.lint.triton.subject import Subject

Document = dict[str, Any]
_IDLE_MICROSECONDS = 1_000_000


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
