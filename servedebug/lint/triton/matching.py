"""The config against the model file: names, types, ranks, sizes, and whether it can batch."""

from servedebug.core.shapes import Shape
from servedebug.core.text import listing, plural, quote, shape_text
from servedebug.formats.proto.text_blocks import Block
from servedebug.lint.triton.dims import dims_advice, dims_text
from servedebug.lint.triton.interface import Interface, Port
from servedebug.lint.triton.schema import NO_TYPE
from servedebug.lint.triton.sequences import Control, controls_of
from servedebug.lint.triton.subject import (
    CONFIG,
    SIDES,
    Subject,
    meant_among,
    model_dims,
    refused_if,
)

_CODE = "model-mismatch"
_MOST_SHAPES = 8
_BF16_IN_ONNX_RUNTIME = (2, 67)


def fed_by_triton(subject: Subject) -> list[str]:
    """The model's inputs that the server feeds, and no client."""
    config = subject.config
    names = [control.name for control in controls_of(config)]
    names += [next(iter(entry["target_name"]), "") for entry in config["batch_input"]]
    if subject.backend != "tensorflow":
        names += [state["input_name"] for state in config["sequence_batching"]["state"]]
    return names


def check_against(subject: Subject, interface: Interface) -> None:
    matcher = _Matcher(subject, interface)
    for side in SIDES:
        for tensor in subject.config[side]:
            matcher.check_tensor(side, tensor)
    for control in controls_of(subject.config):
        matcher.check_control(control)
    matcher.check_count()


class _Matcher:
    def __init__(self, subject: Subject, interface: Interface) -> None:
        self.subject, self.interface, self.file = subject, interface, interface.label
        self.is_onnx = subject.backend == "onnxruntime"
        self.fed = fed_by_triton(subject)
        self.unclaimed = {side: self._unlisted(side) for side in SIDES}
        self.strangers = {side: self._count_strangers(side) for side in SIDES}
        self.names_are_right = True

    def _count_strangers(self, side: str) -> int:
        return sum(self._port(side, tensor["name"]) is None for tensor in self.subject.config[side])

    def _unlisted(self, side: str) -> list[str]:
        listed = {tensor["name"] for tensor in self.subject.config[side]}
        return [name for name in self.interface.side(side) if name not in listed and name not in self.fed]

    def _port(self, side: str, name: str) -> Port | None:
        if side == "input" and name in self.interface.overridable:
            return self.interface.overridable[name]
        return self.interface.side(side).get(name)

    def check_tensor(self, side: str, tensor: Block) -> None:
        if "name" in tensor.unknown or not tensor["name"]:
            self.names_are_right = False
            return
        port = self._port(side, tensor["name"]) or self._refuse_name(side, tensor)
        if port is None:
            return
        self._check_type(side, tensor, port)
        if side == "input" and self.is_onnx and tensor["optional"]:
            self._check_optional(tensor)
        if side == "input" and tensor["allow_ragged_batch"]:
            self._check_ragged(tensor, port)
        elif not any(tensor["name"] in entry["target_name"] for entry in self.subject.config["batch_output"]):
            self._check_shape(side, tensor, port)

    def _refuse_name(self, side: str, tensor: Block) -> Port | None:
        """Returns the tensor that was probably meant, so that the rest of the entry is checked too."""
        name, ports, free = tensor["name"], self.interface.side(side), self.unclaimed[side]
        meant = meant_among(name, free)
        if meant is None and len(free) == 1 and self.strangers[side] == 1:
            meant = free[0]
        if meant:
            free.remove(meant)
            help = f"Write name: {quote(meant)}."
        elif free:
            help = f"Write one of {listing(free)} as its name, or remove this {side}."
        else:
            help = f"Remove this {side}."
        if side == "input":
            self.names_are_right = False
        message = f"{CONFIG} names the {side} {quote(name)}, and {self.file} has only {listing(ports)}"
        self.subject.refuse(_CODE, tensor.at("name"), message, help, name)
        return ports.get(meant or "")

    def _check_type(self, side: str, tensor: Block, port: Port) -> None:
        subject, name, written, at = self.subject, tensor["name"], tensor["data_type"], tensor.at("data_type")
        label = f"the {side} {quote(name)}"
        if port.dtype is None or "data_type" in tensor.unknown:
            return
        if port.data_type == NO_TYPE:
            message = f"{label} is {port.dtype} in {self.file}, and Triton has no such type"
            subject.refuse("bad-model-file", at, message, "Export the model with a cast to a usual type.", name)
        elif written not in (NO_TYPE, port.data_type):
            message = f"{label} is {written} in {CONFIG}, and {port.data_type} in {self.file}"
            subject.refuse(_CODE, at, message, f"Write data_type: {port.data_type}.", name)
        elif written == "TYPE_BF16":
            self._check_bfloat16(at, label, name)

    def _check_bfloat16(self, at: int | None, label: str, name: str) -> None:
        subject, help = self.subject, "Export the model with float32 or float16 inputs and outputs."
        if not self.is_onnx:
            subject.refuse(_CODE, at, f"{label} is TYPE_BF16, which the TensorFlow backend lacks", help, name)
        elif subject.release is None or subject.older_than(_BF16_IN_ONNX_RUNTIME):
            message = f"{label} is TYPE_BF16, which the ONNX Runtime backend has only from Triton 2.67"
            subject.report(refused_if(subject.release is not None), _CODE, at, message, help, name)

    def _check_optional(self, tensor: Block) -> None:
        subject, name, at = self.subject, tensor["name"], tensor.at("optional")
        if name in self.interface.inputs:
            return  # the count of inputs reports it
        if subject.batches or tensor["allow_ragged_batch"]:
            message = (
                f"the input {quote(name)} is optional, which the ONNX Runtime backend allows only without batching"
            )
            help = f"Remove this input, as {self.file} has a default for it."
            subject.refuse_as_written(_CODE, at, message, help, name)

    def _check_ragged(self, tensor: Block, port: Port) -> None:
        if port.shape == (-1,) or not (port.shape or self.is_onnx):
            return
        name = tensor["name"]
        message = (
            f"the input {quote(name)} has allow_ragged_batch, so {self.file} must take it as [-1], "
            f"and takes {shape_text(port.shape)}"
        )
        self.subject.refuse(_CODE, tensor.at("allow_ragged_batch"), message, "Remove allow_ragged_batch.", name)

    def _check_shape(self, side: str, tensor: Block, port: Port) -> None:
        subject, dims, name = self.subject, model_dims(tensor), tensor["name"]
        is_filled_in = tensor.start is None and (self.is_onnx or not subject.batches)
        if is_filled_in or dims is None or not tensor["dims"] or subject.batches is None:
            return
        if any(size < 1 and size != -1 for size in dims):
            return  # a fault of the config alone
        label, at = f"the {side} {quote(name)}", tensor.at("reshape" if "reshape" in tensor else "dims")
        full = (-1, *dims) if subject.batches else dims
        if not port.shape:
            self._check_scalar(label, tensor, port, dims)
        elif subject.batches and not port.can_batch:
            self._refuse_fixed_batch(label, tensor, port)
        elif (wrong := _wrong_axes(full, port.shape, exact=side == "output")) is not None:
            certain = _is_surely_wrong(port, full, wrong)
            message = f"{label} has {self._written_text(tensor, dims)}, and {self.file} has {shape_text(port.shape)}"
            message += _shape_remark(side, full, port, certain)
            effect = refused_if(certain and not subject.completes_unseen)
            subject.report(effect, _CODE, at, message, self._shape_help(tensor, port, dims), name)
        elif not port.is_sure:
            message = f"Triton compares {label} with the shape that ONNX Runtime infers, which we can't work out"
            subject.doubt(at, message, "If the load fails, its error gives that shape: write it as the dims.")

    def _check_scalar(self, label: str, tensor: Block, port: Port, dims: Shape) -> None:
        subject = self.subject
        if port.unsure_rank:
            subject.doubt(tensor.at("dims"), f"{self.file} shows no shape for {label}, and ONNX Runtime may infer one")
        elif self.is_onnx and any(size != 1 for size in dims):
            message = f"{label} has no dims in {self.file}, so Triton takes it for a scalar, not {shape_text(dims)}"
            help = "Write dims: [ 1 ] for a scalar; otherwise export the model with this tensor's shape."
            effect = refused_if(not subject.older_than((2, 39)))
            subject.report(effect, _CODE, tensor.at("dims"), message, help, tensor["name"])

    def _refuse_fixed_batch(self, label: str, tensor: Block, port: Port) -> None:
        subject = self.subject
        message = (
            f"max_batch_size is {subject.config['max_batch_size']}, and {label} can't batch: it is "
            f"{shape_text(port.shape)} in {self.file}, and its first size must be -1"
        )
        help = (
            "Write max_batch_size: 0, and give every tensor its whole shape as dims, without a reshape: "
            f"{self._whole_shapes()}; or export the model with a dynamic first axis."
        )
        subject.report(refused_if(port.is_sure_of_batch), _CODE, tensor.at("dims"), message, help, tensor["name"])

    def _whole_shapes(self) -> str:
        """Without batching, no tensor's dims may leave out the first size."""
        config = self.subject.config
        ports: list[Port] = []
        for side in SIDES:
            listed = {tensor["name"] for tensor in config[side]}
            # A misnamed entry may stand for any of the others.
            ports += [
                port for port in self.interface.side(side).values() if port.name in listed or self.strangers[side]
            ]
        texts = [f"{quote(port.name)} {dims_text(port.shape or (1,))}" for port in ports]
        return ", ".join(texts[:_MOST_SHAPES]) + (" and so on" if len(texts) > _MOST_SHAPES else "")

    def _written_text(self, tensor: Block, dims: Shape) -> str:
        config = self.subject.config
        text = f"{'the reshape' if 'reshape' in tensor else 'dims'} {shape_text(dims)}"
        if not self.subject.batches:
            return text
        cause = "max_batch_size"
        if config.at("max_batch_size") is None:
            cause = f"the max_batch_size of {config['max_batch_size']} that auto-completion sets"
        return f"{text}, which {cause} makes {shape_text((-1, *dims))}"

    def _shape_help(self, tensor: Block, port: Port, dims: Shape) -> str:
        right = port.shape[1:] if self.subject.batches else port.shape
        if "reshape" in tensor:
            return f"Write reshape: {{ shape: {dims_text(right)} }} with dims of as many values, or remove the reshape."
        if len(self.subject.served) > 1:
            return (
                f"The served versions share one config. If they all have this shape, its dims are {dims_text(right)}."
            )
        batches = bool(self.subject.batches)
        return dims_advice(port.shape, (-1, *dims) if batches else dims, batches)

    def check_control(self, control: Control) -> None:
        subject, port = self.subject, self.interface.inputs.get(control.name)
        label = f"the sequence control {quote(control.name)}"
        if port is None:
            self.names_are_right = False
            message = f"{label} is no input of {self.file}, which has {listing(self.interface.inputs)}"
            subject.refuse(_CODE, control.at, message, "Remove this control_input, or correct its name.", control.name)
            return
        if control.data_type and port.data_type != control.data_type:
            message = f"{label} is {control.data_type} in {CONFIG}, and {port.data_type} in {self.file}"
            help = "Give it the list of that type (int32_false_true, fp32_false_true or bool_false_true), or data_type."
            subject.refuse(_CODE, control.at, message, help, control.name)
        dims = port.shape[1:] if subject.batches else port.shape
        if dims != (1,) and subject.batches is not None:
            message = f"{label} is {shape_text(port.shape)} in {self.file}, and must be [1] besides any batch"
            subject.refuse(_CODE, control.at, message, "Export the model with that shape for it.", control.name)

    def check_count(self) -> None:
        """Triton only counts the inputs, so that one listed twice can stand in for one that is missing."""
        subject, inputs = self.subject, self.subject.config["input"]
        counted = [tensor for tensor in inputs if not (self.is_onnx and tensor["optional"])]
        expected = len(counted) + len(self.fed)
        if expected == len(self.interface.inputs) and self.names_are_right:
            return
        before = len(subject.findings)
        for name in self.unclaimed["input"]:
            self._refuse_missing(self.interface.inputs[name])
        for tensor in inputs:
            self._refuse_miscounted(tensor)
        if len(subject.findings) == before and self.names_are_right and not subject.fails:
            message = (
                f"{CONFIG} adds up to {plural(expected, 'input')}, and {self.file} has {listing(self.interface.inputs)}"
            )
            help = "List each once: as an input, a control_input, a batch_input or a state."
            subject.refuse(_CODE, subject.config.at("input"), message, help)

    def _refuse_missing(self, port: Port) -> None:
        subject = self.subject
        dims = port.shape[1:] if subject.batches else port.shape
        entry = f"name: {quote(port.name)} data_type: {port.data_type} dims: {dims_text(dims or (1,))}"
        if subject.batches and port.shape and not dims:
            entry += " reshape: { shape: [ ] }"
        message = f"{self.file} has the input {quote(port.name)}, and {CONFIG} leaves it out"
        subject.refuse(_CODE, subject.config.at("input"), message, f"Add the input {{ {entry} }}.", port.name)

    def _refuse_miscounted(self, tensor: Block) -> None:
        name = tensor["name"]
        if name in self.fed:
            message, help = (
                f"{quote(name)} is listed as an input, and Triton also feeds it itself",
                "Remove this input.",
            )
            at = tensor.at("name")
        elif self.is_onnx and tensor["optional"] and name in self.interface.inputs:
            message, help = f"the input {quote(name)} is optional, and {self.file} requires it", "Remove optional."
            at = tensor.at("optional")
        elif name in self.interface.overridable and not tensor["optional"]:
            message = f"the input {quote(name)} has a default in {self.file}, so it may be listed only as optional"
            at, help = tensor.at("name"), "Remove this input, or add optional: true."
        else:
            return
        self.subject.refuse(_CODE, at, message, help, name)


def _wrong_axes(written: Shape, actual: Shape, exact: bool) -> set[int] | None:
    """None if they agree, and empty if the ranks differ. An input may fix a size that the model leaves open."""
    if len(written) != len(actual):
        return set()
    pairs = enumerate(zip(written, actual))
    return {axis for axis, (ours, theirs) in pairs if ours != theirs and (exact or theirs != -1)} or None


def _is_surely_wrong(port: Port, full: Shape, wrong_axes: set[int]) -> bool:
    """Without any axes, it is the rank that is wrong."""
    if port.unsure_rank:
        return False
    sure = (axis not in port.unsure_axes or (axis, full[axis]) in port.ruled_out for axis in wrong_axes)
    return not wrong_axes or any(sure)


def _shape_remark(side: str, written: Shape, port: Port, certain: bool) -> str:
    if not certain:
        return ", unless ONNX Runtime infers other sizes"
    if len(written) != len(port.shape):
        return ""
    differing = [(ours, theirs) for ours, theirs in zip(written, port.shape) if ours != theirs]
    if side == "output" and any(theirs == -1 for _, theirs in differing):
        return "; unlike an input, an output can't fix a size that the model leaves open"
    if any(ours == -1 for ours, _ in differing):
        return "; -1 can't stand for a size that the model fixes"
    return ""
