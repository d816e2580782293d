"""What start-up code can use of Python, NumPy and `pb_utils` with a result that we know."""

import copy
import importlib
import json
import os
import sys
from collections.abc import Callable
from typing import Any

from servedebug.core.text import quote, suggest
from servedebug.lint.triton.python.source import PB_UTILS
from servedebug.lint.triton.python.values import (
    CONTAINERS,
    SCALARS,
    UNKNOWN,
    UNKNOWN_TEXT,
    ConfigJson,
    Fault,
    Library,
    Memory,
    Method,
    Unproved,
)
from servedebug.lint.triton.schema import TYPE_NAMES

_words = str.split
# The backend adds these to pb_utils only after model.py has been imported.
_LATE_NAMES = _words(
    "Tensor InferenceRequest InferenceResponse TritonError TritonModelException Logger PreferredMemory MetricFamily "
    "TRITONSERVER_MEMORY_CPU TRITONSERVER_MEMORY_GPU load_model unload_model is_model_ready get_model_dir"
)
_EARLY_NAMES = _words(
    "get_input_tensor_by_name get_output_tensor_by_name get_input_config_by_name get_output_config_by_name "
    "triton_string_to_numpy triton_to_numpy_type numpy_to_triton_type using_decoupled_model_transaction_policy "
    "serialize_byte_tensor deserialize_bytes_tensor ModelConfig TRITON_STRING_TO_NUMPY "
    "TRITONSERVER_RESPONSE_COMPLETE_FINAL TRITONSERVER_REQUEST_FLAG_SEQUENCE_START "
    "TRITONSERVER_REQUEST_FLAG_SEQUENCE_END TRITONSERVER_REQUEST_RELEASE_ALL "
    "TRITONSERVER_REQUEST_RELEASE_RESCHEDULE np json struct __file__"
)
BACKEND_NAMES = _LATE_NAMES + _EARLY_NAMES
LOGGER_NAMES = _words("log log_info log_warn log_error log_verbose INFO WARNING ERROR VERBOSE LogLevel")
_NUMPY_NAMES = _words(
    "ndarray array asarray dtype bool_ object_ bytes_ int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 "
    "float32 float64 nan inf pi newaxis"
)
_REMOVED_MODULES = _words(
    "imp distutils asynchat asyncore smtpd aifc audioop cgi cgitb chunk crypt imghdr lib2to3 mailcap nis nntplib "
    "pipes sndhdr sunau telnetlib uu xdrlib"
)
_OPTIONAL_MODULES = ["tkinter", "turtle", "idlelib", "msvcrt", "winreg", "winsound", "msilib", "nt"]
# Importing these does nothing else, so our own copy can tell which names they have.
_INSPECTED = _words(
    "abc asyncio base64 collections collections.abc contextlib copy dataclasses datetime enum functools gc io "
    "itertools json logging math os os.path pathlib queue random re string sys threading time traceback typing uuid "
    "warnings"
)
_NEVER_FAIL = {"builtins.print", "time.time", "time.perf_counter", "threading.Lock", "threading.RLock"}
_NEVER_FAIL |= {f"{PB_UTILS}.Logger.{name}" for name in LOGGER_NAMES if name.startswith("log")}
_NEVER_FAIL |= {f"logging.root.{name}" for name in ("info", "debug", "warning", "error")}
_PURE: dict[str, Callable[..., Any]] = {
    **{f"builtins.{each.__name__}": each for each in (int, float, str, bool, len, list, tuple, dict, set, min, max)},
    "json.loads": json.loads,
}
_TEXT_METHODS = ("lower", "upper", "strip", "split", "startswith", "endswith", "encode", "isdigit")


def is_installed(module: str) -> bool:
    """Whether every server's Python has it."""
    package = module.partition(".")[0]
    if package in ("numpy", PB_UTILS, "c_python_backend_utils"):
        return True
    return package in sys.stdlib_module_names and package not in _REMOVED_MODULES + _OPTIONAL_MODULES


def is_known_module(module: str) -> bool:
    """Of an installed package, a submodule may not exist."""
    return "." not in module or module in (*_INSPECTED, "concurrent.futures", "numpy.typing", "urllib.request")


def has_own_pb_utils(version_folder: str) -> bool:
    """A copy in the model's folders is found before the backend's, and may have any name."""
    return any(os.path.isfile(os.path.join(version_folder, up, f"{PB_UTILS}.py")) for up in (os.curdir, os.pardir))


class Libraries:
    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        self.importing = True
        self.why_none: Fault | None = None  # the last look-up that gave None, to blame if that is then used

    def attribute(self, owner: Library, name: str) -> Any:
        full = f"{owner.name}.{name}"
        if full == "typing.TYPE_CHECKING":
            return False
        if owner.name == PB_UTILS and name in _LATE_NAMES and self.importing:
            message = f"pb_utils has no {name} while model.py is imported, as the backend adds it afterwards"
            raise Fault(message, "Use it only inside the methods. For an annotation, put it in quotes.")
        if owner.name in _INSPECTED and hasattr(importlib.import_module(owner.name), name):
            return Library(full)
        known = {PB_UTILS: BACKEND_NAMES, "numpy": _NUMPY_NAMES}.get(owner.name, [])
        if name in known or full in _NEVER_FAIL:
            return Library(full)
        raise Unproved

    def call(self, function: Library, args: list[Any], keywords: dict[str, Any]) -> Any:
        name = function.name
        if name.startswith(f"{PB_UTILS}.Logger."):
            _check_logged(args, keywords)
        if name == "json.load" and args and isinstance(args[0], ConfigJson):
            raise Fault("json.load takes a file, and the config is text", "Write json.loads.")
        if name in _NEVER_FAIL and keywords.keys() <= {"flush", "end", "sep"}:
            return UNKNOWN
        if name == "logging.getLogger":
            return Library("logging.root")
        if name == "json.loads" and len(args) == 1 and isinstance(args[0], ConfigJson):
            return copy.deepcopy(args[0].document, {id(UNKNOWN): UNKNOWN})
        if name.startswith(PB_UTILS) and not keywords:
            return self._call_backend(name.rpartition(".")[2], args)
        if name in _PURE:
            return self.compute(_PURE[name], *args, **keywords)
        raise Unproved

    def compute(self, function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
        """One of Python's own operations, on wholly known data."""
        if not self.memory.is_plain([args, keywords]):
            raise Unproved
        try:
            return function(*args, **keywords)
        except (ValueError, TypeError, LookupError, ArithmeticError) as error:
            if self.why_none and any(each is None for each in args):
                raise self.why_none from None
            raise Fault(f"this raises {type(error).__name__}: {error}", "Correct the code or the value.") from None

    def _call_backend(self, name: str, args: list[Any]) -> Any:
        match name, args:
            case "get_input_config_by_name" | "get_output_config_by_name", [config, str(tensor)]:
                return self._tensor_config(config, name.split("_")[1], tensor)
            case "triton_string_to_numpy", [str(data_type)] if data_type in TYPE_NAMES.values():
                if data_type != "TYPE_BF16":
                    return UNKNOWN
            case "triton_string_to_numpy", [str(data_type)]:
                message = f"triton_string_to_numpy knows no type {quote(data_type)}"
                raise Fault(message, 'Write it as config.pbtxt does, such as "TYPE_FP32".')
            case "using_decoupled_model_transaction_policy", [dict(config)]:
                policy = self.memory.current(config.get("model_transaction_policy", {}))
                if self.memory.is_plain(policy) and isinstance(policy, dict):
                    return policy.get("decoupled", False)
        raise Unproved

    def _tensor_config(self, config: Any, side: str, name: str) -> Any:
        if isinstance(config, ConfigJson):
            raise _unparsed("the config that is passed")
        tensors = config.get(side) if isinstance(config, dict) else None
        if not (isinstance(tensors, list) and self.memory.is_plain(tensors)):
            raise Unproved
        by_name = {tensor.get("name"): tensor for tensor in tensors if isinstance(tensor, dict)}
        if name not in by_name:
            message = f"model.py looks up the {side} {quote(name)}, which the config lacks, and then uses the None"
            self.why_none = Fault(message, suggest(name, list(map(str, by_name)), side)[1], "model-mismatch", name)
        return by_name.get(name)

    def item(self, container: Any, key: Any, written: str) -> Any:
        """`container[key]`. `written` is the container as the source names it."""
        if isinstance(container, ConfigJson) and isinstance(key, str):
            raise _unparsed(written)
        if isinstance(container, dict) and isinstance(key, SCALARS):
            if key not in container:
                raise _absent_key(container, key, written)
            return self.memory.current(container[key])
        if isinstance(container, list | tuple) and type(key) is int and -len(container) <= key < len(container):
            return self.memory.current(container[key])
        return self.compute(lambda whole, part: whole[part], container, key)

    def call_method(self, method: Method, args: list[Any], written: str) -> Any:
        owner = self.memory.current(method.owner)
        match owner, method.name, args:
            case dict(), "get", [str(key), *default] if len(default) < 2:
                if key not in owner and not default:
                    self.why_none = _absent_key(owner, key, written)
                return self.memory.current(owner.get(key, *default))
            case dict(), "items" | "keys" | "values", []:
                return list(getattr(owner, method.name)())
            case list(), "append", [item]:
                return owner.append(item)
            case str(), name, _ if name in _TEXT_METHODS:
                return self.compute(getattr(owner, name), *args)
        raise Unproved


def _check_logged(args: list[Any], keywords: dict[str, Any]) -> None:
    if args and isinstance(args[0], (*CONTAINERS, int, float)):
        raise Fault(f"Logger takes text, and is given a {type(args[0]).__name__}", "Pass str(...) of it.")
    if keywords or len(args) != 1 or not (isinstance(args[0], str) or args[0] is UNKNOWN_TEXT):
        raise Unproved


def _unparsed(written: str) -> Fault:
    return Fault(f"{written} is JSON text, and not a dictionary", "Parse it with json.loads first.")


def _absent_key(container: dict[Any, Any], key: Any, written: str) -> Fault:
    help = suggest(str(key), [str(each) for each in container], "key")[1]
    if "param" in written.lower():
        help += " Or add it to the parameters in config.pbtxt."
    return Fault(f"{written} has no key {quote(key)}", help, "model-mismatch")
