"""What the PyTorch backend asks of a TorchScript model and its config. It compares no shapes while it loads."""

import re

from servedebug.core.errors import UsageError
from servedebug.core.findings import Effect
from servedebug.core.text import listing, plural, quote
from servedebug.formats.files import opened
from servedebug.formats.torchscript import ForwardArgument, TorchFile, read_torch_file
from servedebug.lint.folders import file_fault
from servedebug.lint.triton.matching import fed_by_triton
from servedebug.lint.triton.sequences import controls_of
from servedebug.lint.triton.subject import ASK_THE_SERVER, CONFIG, SIDES, Subject, model_dims

_UNSUPPORTED = ("TYPE_UINT16", "TYPE_UINT32", "TYPE_UINT64", "TYPE_BF16")
_SAVE_AS_SCRIPT = "Save it with torch.jit.script(model).save(path), or torch.jit.trace(model, example).save(path)."


def check_torchscript(subject: Subject, path: str | None, label: str) -> None:
    arguments = _read_arguments(subject, path, label) if path else None
    for side in SIDES:
        _check_side(subject, side)
    takes_dictionary = bool(arguments and len(arguments) == 1 and arguments[0].type.startswith("Dict"))
    is_sequence = "sequence_batching" in subject.config
    if is_sequence:
        _check_sequence_names(subject, ("output",) if takes_dictionary else SIDES)
    if takes_dictionary:
        return  # the inputs' names are its keys
    if arguments and path:
        _check_arguments(subject, arguments, path, label)
    if not is_sequence:
        _check_binding(subject, arguments)


def _read_arguments(subject: Subject, path: str, label: str) -> tuple[ForwardArgument, ...] | None:
    try:
        with opened(path) as file:
            found = read_torch_file(file)
    except UsageError:
        found = TorchFile("unknown")
    if found.kind == "checkpoint":
        message = f"{label} was written by torch.save, and Triton loads only TorchScript"
        subject.add(file_fault("bad-model-file", path, message, _SAVE_AS_SCRIPT))
    elif found.kind == "cut-off":
        subject.add(file_fault("bad-model-file", path, f"{label} is cut off", "Copy or download it again."))
    elif found.kind == "unknown":
        message = f"{label} doesn't look like a TorchScript archive"
        subject.add(file_fault("load-unchecked", path, message, _SAVE_AS_SCRIPT, Effect.RISKY))
    else:
        message = f"the operators in {label} must be ones that the server's PyTorch has"
        subject.add(file_fault("load-unchecked", path, message, ASK_THE_SERVER, Effect.UNKNOWN))
    if found.returns:
        _check_result(subject, found.returns, path, label)
    return found.arguments


def _check_result(subject: Subject, returns: str, path: str, label: str) -> None:
    """The backend takes a tensor, a list of strings, or a tuple of those. It looks only once a request has run."""
    is_dictionary = returns.startswith("Dict[")
    has_other_list = re.match(r"(Tuple\[([^][]*, )?)?List\[(?!str\])", returns)
    if is_dictionary or has_other_list or returns in ("int", "float", "bool", "str", "NoneType"):
        what = f"a dictionary, {returns}" if is_dictionary else returns
        message = f"forward in {label} returns {what}, so the model loads and every request fails"
        help = "Wrap the model in a module whose forward returns a tensor or a tuple of tensors, and export that."
        subject.add(file_fault("bad-model-file", path, message, help, Effect.RUNS_WRONG))


def _check_side(subject: Subject, side: str) -> None:
    if not subject.config[side]:
        message = f"the config lists no {side}, and the PyTorch backend fills in none"
        help = f'Add {side} [ {{ name: "{side.upper()}__0" data_type: TYPE_FP32 dims: [ ... ] }} ] to {CONFIG}.'
        subject.refuse("config-tensor", None, message, help)
    for tensor in subject.config[side]:
        name, data_type, dims = tensor["name"], tensor["data_type"], model_dims(tensor)
        label = f"the {side} {quote(name)}"
        if data_type in _UNSUPPORTED:
            message = f"{label} is {data_type}, which the PyTorch backend lacks"
            help = "Use TYPE_INT32, TYPE_INT64 or TYPE_FP32, and cast inside the model."
            subject.refuse("config-tensor", tensor.at("data_type"), message, help, name)
        if data_type == "TYPE_STRING" and dims and len(dims) + bool(subject.batches) > 1:
            message = f"{label} holds strings, which the PyTorch backend takes only in one dimension, batch included"
            help = "Write max_batch_size: 0 with dims: [ -1 ], or dims: [ 1 ] with reshape: { shape: [ ] }."
            subject.refuse("config-tensor", tensor.at("dims"), message, help, name)


def _check_arguments(subject: Subject, arguments: tuple[ForwardArgument, ...], path: str, label: str) -> None:
    for name, kind in arguments:
        if kind != "Tensor" and not kind.startswith("List["):
            message = f"forward in {label} takes {name}: {kind}, and Triton passes only tensors, or one dictionary"
            help = "Wrap the model in a module whose forward takes only tensors, and export that."
            subject.add(file_fault("bad-model-file", path, message, help))
    count = len(subject.config["input"]) + len(fed_by_triton(subject))
    if subject.config["input"] and count != len(arguments):
        names = listing(argument.name for argument in arguments)
        message = f"{CONFIG} has {plural(count, 'input')}, and forward in {label} takes {len(arguments)}: {names}"
        help = "List one input for each argument, also for one with a default."
        subject.refuse("model-mismatch", subject.config.at("input"), message, help)


def _is_indexed(name: str) -> bool:
    _, separator, index = name.partition("__")
    return bool(separator and re.fullmatch("[0-9]+", index))


def _check_sequence_names(subject: Subject, sides: tuple[str, ...]) -> None:
    """The backend asks this of a model with state, and the config that it gets always has a list of states."""
    config = subject.config
    names = [tensor["name"] for side in sides for tensor in config[side]]
    names += [state[f"{side}_name"] for state in config["sequence_batching"]["state"] for side in sides]
    names += [control.name for control in controls_of(config)]
    if plain := [name for name in names if not _is_indexed(name)]:
        message = f"with sequence_batching, PyTorch needs names of the form NAME__INDEX, unlike {listing(plain)}"
        help = f"End each name with its place among forward's arguments or results, as in {quote(plain[0] + '__0')}."
        subject.refuse("config-tensor", config.at("sequence_batching"), message, help)


def _check_binding(subject: Subject, arguments: tuple[ForwardArgument, ...] | None) -> None:
    inputs = subject.config["input"]
    names = [tensor["name"] for tensor in inputs]
    known = [argument.name for argument in arguments or ()]
    if len(names) < 2 or all(map(_is_indexed, names)) or set(names) <= set(known):
        return
    tensor = next((each for each in inputs if each["name"] not in known and not _is_indexed(each["name"])), inputs[0])
    indexed = listing(f"{name.partition('__')[0]}__{index}" for index, name in enumerate(names))
    if arguments is None:
        message = "unless the inputs are named as the arguments of forward, Triton binds them by position in this file"
        help = f"Name them as the arguments, or with each one's place in forward: {indexed}."
    else:
        pairs = ", ".join(f"{quote(name)} as {argument}" for name, argument in zip(names, known))
        message = f"Triton binds the inputs by position in this file, whatever their names: {pairs}"
        help = f"Name them as the arguments of forward: {listing(known)}."
    subject.warn("bound-by-position", tensor.at("name"), message, help, tensor["name"])
