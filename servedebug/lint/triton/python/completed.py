"""What Triton takes back from the config that `auto_complete_config` returns."""

from typing import Any

from servedebug.core.findings import Effect, Finding
from servedebug.core.text import closest, shorten
from servedebug.formats.proto.text_blocks import Block
from servedebug.lint.triton.subject import CONFIG, SIDES, Subject

_SCHEDULERS = ("dynamic_batching", "sequence_batching", "ensemble_scheduling")
_SCALARS: dict[str, type] = {"string": str, "bool": bool}


class _Misfit(Exception):
    """A part of the completed config that the server can't parse."""

    def __init__(self, what: str, help: str) -> None:
        self.what, self.help = shorten(what, 100), help


def take_completed(subject: Subject, completed: dict[str, Any], path: str) -> Finding | None:
    """Change the subject's config as the server does. If one value doesn't fit, it takes none, and this says so."""
    config = subject.config
    read = Block(config.schema, config.kind)
    try:
        _fill(read, completed)
    except _Misfit as misfit:
        return _misfit_finding(misfit, subject, path)
    if "max_batch_size" in read and read["max_batch_size"] != config["max_batch_size"]:
        config.put("max_batch_size", read["max_batch_size"])
    for side in completed.keys() & SIDES:
        written = {tensor["name"]: tensor for tensor in config[side]}
        config.put(side, [_with_places(tensor, written.get(tensor["name"])) for tensor in read[side]])
    if not any(name in config for name in _SCHEDULERS):
        for name in read.values.keys() & _SCHEDULERS:
            config.put(name, read[name])
    policy = "model_transaction_policy"
    if policy in read and (policy not in config or read[policy]["decoupled"] != config[policy]["decoupled"]):
        config.put(policy, read[policy])
    return None


def _misfit_finding(misfit: _Misfit, subject: Subject, path: str) -> Finding:
    message = f"auto_complete_config gives {misfit.what}, so Triton drops all that it did"
    effect = Effect.ALTERED
    if subject.text is None:
        message, effect = f"{message}, and there is no {CONFIG}", Effect.REFUSED
    else:
        message += ", or in an older release refuses the model"
    return Finding("bad-model-file", effect, message, misfit.help, cause="auto-complete", file=path)


def _with_places(tensor: Block, written: Block | None) -> Block:
    """What the file says keeps its place in the file, for findings to point at."""
    if written is None:
        return tensor
    merged = written.copy()
    before, after = written.to_dict(), tensor.to_dict()
    for name in tensor.fields:
        if before.get(name, written[name]) != after.get(name, tensor[name]) and name in tensor:
            merged.values[name] = tensor.values[name]
    return merged


def _fill(block: Block, document: dict[str, Any]) -> None:
    for name, value in document.items():
        field = block.fields.get(name)
        if field is None:
            raise _Misfit(f"the key {name!r}", f"Use only the fields that {CONFIG} has.")
        if field.is_map:  # the server takes no map from auto-completion
            continue
        items = value if field.repeated and isinstance(value, list) else [value]
        for item in items:
            if item is not None:
                _add(block, name, item)


def _add(block: Block, name: str, value: Any) -> None:
    kind, schema = block.fields[name].kind, block.schema
    if kind in schema.messages and isinstance(value, dict):
        _fill(block.add_block(name), value)
        return
    help = f"Give it a value that {CONFIG} could have there."
    if kind in schema.enums:
        members = schema.enums[kind]
        if type(value) is int and 0 <= value < len(members):
            value = members[value]
        fits = value in members
        meant = closest(f"TYPE_{value}".upper().replace("BYTES", "STRING"), members) or members[-1]
        help = f'Write it as {CONFIG} does, such as "{meant}".'
    elif kind in _SCALARS:
        fits = isinstance(value, _SCALARS[kind])
    else:
        fits = kind not in schema.messages and str(value).removeprefix("-").replace(".", "", 1).isdecimal()
        if fits and kind != "float":
            value = int(float(value))
    if not fits:
        raise _Misfit(f"the {name} {value!r}", help)
    block.add(name, value)
