"""Auto-completion: what the ONNX Runtime and TensorFlow backends add to a config from the model file."""

from servedebug.core.text import quote, shape_text
from servedebug.formats.proto.text_blocks import Block
from servedebug.lint.triton.interface import Interface, Port
from servedebug.lint.triton.schema import NO_TYPE
from servedebug.lint.triton.sequences import controls_of
from servedebug.lint.triton.subject import SIDES, Subject, model_dims, refused_if

DEFAULT_BATCH_SIZE = 4


def _fill_tensor(tensor: Block, port: Port, batches: bool) -> None:
    """Gives a tensor the type and dims that it lacks."""
    if tensor["data_type"] == NO_TYPE and "data_type" not in tensor.unknown:
        tensor.put("data_type", port.data_type)
    if "dims" in tensor or "dims" in tensor.unknown:
        return
    dims = port.shape[1:] if batches else port.shape
    tensor.put("dims", dims or (1,))
    if batches and not dims and "reshape" not in tensor:
        tensor.add_block("reshape")


def _add_tensors(subject: Subject, side: str, ports: list[Port], batches: bool) -> None:
    for port in ports:
        tensor = subject.config.add_block(side)
        tensor.put("name", port.name)
        _fill_tensor(tensor, port, batches)
        if not port.is_sure:
            subject.unsure_outputs.add(port.name)


def _set_batching(subject: Subject, batches: bool) -> None:
    if batches and subject.batches is False:
        subject.config.put("max_batch_size", DEFAULT_BATCH_SIZE)


def _refuse_batching(subject: Subject, interface: Interface, fixed: list[Port]) -> None:
    """Auto-completion holds every tensor of the file to the batch, also those that the config leaves out."""
    sure = [port for port in fixed if port.is_sure_of_batch]
    port, limit = (sure or fixed)[0], subject.config["max_batch_size"]
    message = (
        f"max_batch_size is {limit}, and {interface.label} can't batch: {quote(port.name)} is "
        f"{shape_text(port.shape)}, and every tensor's first size must be -1"
    )
    help = "Write max_batch_size: 0, or export the model with a dynamic first axis."
    at = subject.config.at("max_batch_size")
    subject.report(refused_if(bool(sure)), "model-mismatch", at, message, help, port.name)
    subject.config.put("max_batch_size", 0)


def complete_as_onnx_runtime(subject: Subject, interface: Interface) -> None:
    """A side that is empty is filled in whole. With both written, nothing changes."""
    config = subject.config
    written = {"input": bool(config["input"] or config["batch_input"]), "output": bool(config["output"])}
    if all(written.values()):
        return
    fixed = [port for port in interface.ports() if not port.can_batch]
    if not any(port.is_sure_of_batch for port in fixed):
        _doubt_batching(subject, interface, matters=any(written.values()) or bool(subject.batches))
    if fixed and subject.batches:
        _refuse_batching(subject, interface, fixed)
    _set_batching(subject, not fixed)
    for side in SIDES:
        if not written[side]:
            _add_tensors(subject, side, sorted(interface.side(side).values()), not fixed)


def _doubt_batching(subject: Subject, interface: Interface, matters: bool) -> None:
    unsure = [port for port in interface.outputs.values() if not port.is_sure_of_batch]
    if not unsure:
        return
    reason = f"whether Triton batches hangs on the first size that ONNX Runtime infers for {quote(unsure[0].name)}"
    subject.completes_unseen = True
    if matters:
        subject.doubt(
            subject.config.at("max_batch_size"), reason, "List both the inputs and the outputs in the config."
        )
    if subject.batches is False:
        subject.provisional = reason


def complete_as_tensorflow(subject: Subject, interface: Interface) -> None:
    """Adds the inputs that are missing, the types and dims that are missing, and the outputs if there are none."""
    config = subject.config
    fixed = [port for port in interface.ports() if port.shape and not port.can_batch]
    if fixed and subject.batches:
        _refuse_batching(subject, interface, fixed)
    batches = not fixed and _config_hints_at_batching(subject, interface)
    _set_batching(subject, batches)
    fed = {control.name for control in controls_of(config)}
    fed.update(name for entry in config["batch_input"] for name in entry["target_name"])
    for side in SIDES:
        _complete_side(subject, interface, side, fed, batches)


def _complete_side(subject: Subject, interface: Interface, side: str, fed: set[str], batches: bool) -> None:
    """`fed` are the inputs that the server itself gives."""
    written = {tensor["name"]: tensor for tensor in subject.config[side]}
    for name, port in interface.side(side).items():
        if name in written:
            if not written[name]["dims"] and not written[name].unknown:
                _refuse_rankless(subject, interface, port, written[name])
            _fill_tensor(written[name], port, batches)
        elif (side == "input" and name not in fed) or (side == "output" and not written):
            _refuse_rankless(subject, interface, port, None)
            _add_tensors(subject, side, [port], batches)


def _refuse_rankless(subject: Subject, interface: Interface, port: Port, tensor: Block | None) -> None:
    if port.shape:
        return
    message = f"{quote(port.name)} has no dims in {interface.label}, so Triton can't fill them in"
    help = f"List it with its dims: {{ name: {quote(port.name)} data_type: {port.data_type} dims: [ 1 ] }}."
    subject.refuse("model-mismatch", tensor.start if tensor else None, message, help, port.name)


def _config_hints_at_batching(subject: Subject, interface: Interface) -> bool:
    """The TensorFlow backend batches if the written dims are one shorter than the signature's."""
    config = subject.config
    if not (config["input"] or config["output"]) or any(tensor["allow_ragged_batch"] for tensor in config["input"]):
        return True
    hints = []
    undimensioned = False
    for side in SIDES:
        for tensor in config[side]:
            port, dims = interface.side(side).get(tensor["name"]), model_dims(tensor)
            if port is None or not port.shape or dims is None:
                continue
            if dims:
                hints.append(len(dims) == len(port.shape) - 1)
            else:
                undimensioned = True
    # Hints that contradict each other stop the load, and then some tensor's rank is reported as wrong.
    return hints[0] if hints else undimensioned
