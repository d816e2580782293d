"""The `id` and the `parameters` of a request, an input and an output."""

import json
from collections.abc import Callable
from typing import Any

from servedebug.core.findings import Effect
from servedebug.core.model import Model
from servedebug.core.repairs import Move, Path, Put, Repair, repair
from servedebug.core.request import Request, Unsigned
from servedebug.core.text import closest, quote
from servedebug.diagnosis.syntax import report_ignored, report_repeated
from servedebug.formats.json.literal import dumps
from servedebug.formats.json.nested import expanded
from servedebug.servers.envelope import report_type
from servedebug.servers.openinference.entries import InputEntry
from servedebug.servers.triton.versions import Rule, Version

Kind = tuple[str, Callable[[Any], bool]]
COUNT: Kind = ("a whole number, 0 or more", lambda value: type(value) is int and 0 <= value < 2**64)
FLAG: Kind = ("true or false", lambda value: isinstance(value, bool))
TEXT: Kind = ("a string", lambda value: isinstance(value, str))
SCALAR: Kind = ("a string, number or boolean", lambda value: isinstance(value, (str, int, float)))
_SIGNED: Kind = ("a whole number", lambda value: type(value) is int)

SHARED_MEMORY = {"shared_memory_region": TEXT, "shared_memory_byte_size": COUNT, "shared_memory_offset": COUNT}
_INPUT = {"binary_data_size": COUNT, **SHARED_MEMORY}
_REQUEST: dict[str, Kind] = {
    "sequence_id": ("a positive whole number or a string", lambda value: COUNT[1](value) or TEXT[1](value)),
    "sequence_start": FLAG,
    "sequence_end": FLAG,
    "priority": COUNT,
    "timeout": COUNT,
    "binary_data_output": FLAG,
}
_OVER_GRPC: dict[str, Kind] = {
    "sequence_id": ("a whole number or a string", lambda value: _SIGNED[1](value) or TEXT[1](value)),
    "timeout": _SIGNED,
    "binary_data_output": SCALAR,
    "triton_enable_empty_final_response": FLAG,
}
REQUEST_KEYS = tuple(_REQUEST)


def _retyped(value: Any, kind: Kind, path: Path) -> Repair | None:
    name = quote(path[-1])
    if value is None:
        return repair(f"removed the null {name}", Move(path, None), safe=True)
    try:
        read = json.loads(value.lower()) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        read = None
    options = [read]
    if type(read) is float and read.is_integer():
        options.append(int(read))
    if type(read) is int and kind is TEXT:
        options.append(str(read))
    if type(read) is int and kind is FLAG and read in (0, 1):
        options.append(bool(read))
    if valid := [option for option in options if kind[1](option)]:
        return repair(f"rewrote {name} as {dumps(valid[0])}", Put(path, valid[0]), safe=True)
    if kind is SCALAR:
        return repair(f"rewrote {name} as a JSON string", Put(path, dumps(expanded(value))), safe=False)
    return repair(f"removed {name}", Move(path, None), safe=False)


def require(request: Request, value: Any, kind: Kind, path: Path, tensor: str | None = None) -> bool:
    if kind[1](value):
        return True
    report_type(request, value, path, kind[0], "invalid-parameter", tensor=tensor, repair=_retyped(value, kind, path))
    return False


def read_id(request: Request, root: dict[str, Any]) -> None:
    if "id" in root:
        require(request, root["id"], TEXT, ("id",))


def read_known(
    request: Request, holder: dict[str, Any], path: Path, kinds: dict[str, Kind], tensor: str | None
) -> dict[str, Any]:
    """An input's or output's parameters; Triton passes over those it doesn't know."""
    given, here = holder.get("parameters", {}), (*path, "parameters")
    if not isinstance(given, dict):
        report_ignored(request, "parameters", path, tensor=tensor)
        return {}
    report_repeated(request, given, here, tensor)
    for key, value in list(given.items())[:50]:
        if key.startswith("shared_memory") and key in kinds and "binary_data_size" in given:
            continue
        if key in kinds:
            require(request, value, kinds[key], (*here, key), tensor)
        else:
            meant = closest(key, kinds, 0.85)
            if key in ("class_count", "top_k") and "classification" in kinds:
                meant = "classification"
            report_ignored(request, key, here, (*here, meant) if meant else None, tensor)
    return given


def read_input_parameters(entry: InputEntry) -> dict[str, Any]:
    return read_known(entry.request, entry.entry, entry.path, _INPUT, entry.name)


def note_shared_memory(request: Request, name: str | None, path: Path, version: Version) -> None:
    message = f"{quote(name)} is in shared memory, which can't be seen from here"
    help = "Register the region first, with room for the whole tensor."
    if version.has(Rule.SHARED_MEMORY_IS_OFF) is not False:
        help += f" {Rule.SHARED_MEMORY_IS_OFF.value.elsewhere}"
    request.add("unchecked", Effect.UNKNOWN, message, help, cause="shared-memory", tensor=name, path=path)


def read_request_parameters(request: Request, root: dict[str, Any], grpc: bool, version: Version) -> None:
    given, path = root.get("parameters", {}), ("parameters",)
    if not isinstance(given, dict):
        mend = repair('removed "parameters"', Move(path, None), safe=not given)
        _report_unchecked_before(request, given, path, "an object", mend, version)
        return
    report_repeated(request, given, path)
    kinds = _REQUEST | _OVER_GRPC if grpc else _REQUEST
    for key, value in given.items():
        here = (*path, key)
        if key in kinds:
            if require(request, value, kinds[key], here):
                request.parameters[key] = value
        elif key.startswith("triton_"):
            request.add(
                "invalid-parameter",
                version.effect(Rule.CHECKS_PARAMETERS, otherwise=Effect.ALTERED),
                f"the parameter {quote(key)} starts with triton_, which is reserved",
                version.advice(Rule.CHECKS_PARAMETERS, "Remove it."),
                cause="reserved",
                path=here,
                at_key=True,
                repair=repair(f"removed {quote(key)}", Move(here, None), safe=False),
            )
        elif check_custom(request, value, here, version):
            request.parameters[key] = value
            _report_misplaced(request, key)


def _report_unchecked_before(
    request: Request, value: Any, path: Path, wanted: str, mend: Repair | None, version: Version
) -> None:
    """A value of the wrong kind, where an old release doesn't look."""
    help = version.advice(Rule.CHECKS_PARAMETERS, f"Make it {wanted}.")
    effect = version.effect(Rule.CHECKS_PARAMETERS, otherwise=Effect.ALTERED)
    report_type(request, value, path, wanted, "invalid-parameter", help, effect=effect, repair=mend)


def check_custom(request: Request, value: Any, path: Path, version: Version) -> bool:
    """Whether Triton passes a parameter of the model's own on to it."""
    if not SCALAR[1](value):
        _report_unchecked_before(request, value, path, SCALAR[0], _retyped(value, SCALAR, path), version)
        return False
    is_double = isinstance(value, float) or (type(value) is int and not -(2**63) <= value < 2**63)
    if is_double and version.has(Rule.REFUSES_FLOAT_PARAMETERS):
        name = quote(path[-1])
        request.refuse(
            "invalid-parameter",
            f"the parameter {name} is a float, which {version.title} refuses",
            f"Send it as a string, and have the model convert it. {Rule.REFUSES_FLOAT_PARAMETERS.value.elsewhere}",
            cause="older-server",
            path=path,
            repair=repair(f"rewrote {name} as a string", Put(path, dumps(value)), safe=False),
        )
    return True


def check_unsigned(request: Request, root: dict[str, Any], version: Version) -> None:
    """gRPC's uint64_param, which Triton takes for `priority` alone. `root` is the message as a body."""
    for key, value in root.get("parameters", {}).items():
        if not isinstance(value, Unsigned):
            continue
        if key == "priority":
            refused = not version.has(Rule.UNSIGNED_PRIORITY)
        else:
            refused = key in _REQUEST or version.has(Rule.CHECKS_PARAMETERS) is True
        if refused:
            _refuse_unsigned(request, value, ("parameters", key), None)
    for side in ("inputs", "outputs"):
        for index, entry in enumerate(root.get(side, ())):
            for key, value in entry.get("parameters", {}).items():
                if isinstance(value, Unsigned) and key in ("classification", *SHARED_MEMORY):
                    _refuse_unsigned(request, value, (side, index, "parameters", key), entry["name"])


def _refuse_unsigned(request: Request, value: int, path: Path, tensor: str | None) -> None:
    name = quote(path[-1])
    mend = repair(f"sent {name} as int64_param", Put(path, int(value)), safe=True)
    request.refuse(
        "invalid-parameter",
        f"the parameter {name} is a uint64_param, which Triton doesn't take there",
        "Set int64_param.",
        cause="unsigned",
        tensor=tensor,
        path=path,
        repair=mend if value < 2**63 else None,
    )


def _report_misplaced(request: Request, key: str) -> None:
    """A custom parameter goes to the model, so only those that look like a mistake are reported."""
    is_input = bool(request.signature and request.signature.input(key))
    if is_input or key in ("classification", "binary_data"):
        where = 'an entry of "inputs"' if is_input else 'the parameters of an entry of "outputs"'
        message = f"{quote(key)} is among the request's parameters, where Triton doesn't act on it"
        request.warn(
            "ignored-key",
            message,
            f"Send it as {where}.",
            cause="misplaced",
            tensor=key if is_input else None,
            path=("parameters", key),
            at_key=True,
        )
    elif meant := closest(key, REQUEST_KEYS, 0.9):
        report_ignored(request, key, ("parameters",), ("parameters", meant))


def lone_step(model: Model) -> dict[str, Any]:
    """The parameters of a sequence that has one step."""
    return {
        "sequence_id": "1" if model.sequence_id_dtype == "bytes" else 1,
        "sequence_start": True,
        "sequence_end": True,
    }
