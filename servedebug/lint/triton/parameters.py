"""`parameters`: Triton passes them on as text, and a backend refuses the model if it can't read one of its own."""

import os
import re
from typing import NamedTuple

from servedebug.core.findings import Effect
from servedebug.core.text import listing, quote, shorten
from servedebug.formats.proto.text_tokens import PLACEHOLDER
from servedebug.lint.triton.subject import Subject

_ENVIRONMENT = "EXECUTION_ENV_PATH"
_MODEL_FOLDER = "$$TRITON_MODEL_DIRECTORY"


class _Kind(NamedTuple):
    pattern: str
    text: str


_NUMBER = _Kind(r"(?s)\s*[+-]?[0-9].*", "a whole number")
_SWITCH = _Kind(r"(?i)true|false|on|off|1|0", '"true" or "false"')
# Those that each backend reads on any host.
_READ_BY = {
    "onnxruntime": {
        **dict.fromkeys(("intra_op_thread_count", "inter_op_thread_count"), _NUMBER),
        **dict.fromkeys(("enable_mem_arena", "enable_mem_pattern"), _SWITCH),
        "execution_mode": _Kind(r"(?s)\s*\+?0*[01]([^0-9].*)?", '"0" or "1"'),
    },
    "tensorflow": {
        **dict.fromkeys(("TF_NUM_INTRA_THREADS", "TF_NUM_INTER_THREADS", "MAX_SESSION_SHARE_COUNT"), _NUMBER),
        "TF_USE_PER_SESSION_THREADS": _SWITCH,
    },
    "pytorch": dict.fromkeys(("INFERENCE_MODE", "DISABLE_OPTIMIZED_EXECUTION", "ENABLE_WEIGHT_SHARING"), _SWITCH),
    "python": {
        "FORCE_CPU_ONLY_INPUT_TENSORS": _Kind("yes|no", '"yes" or "no"'),
        _ENVIRONMENT: _Kind(rf"(?s)(?!.*(?:{PLACEHOLDER})).*", "a path"),
    },
}


def check_parameters(subject: Subject) -> None:
    is_built_in = not subject.config["runtime"]
    kinds = _READ_BY.get(subject.backend, {}) if is_built_in else {}
    unfilled = []  # a template may have dozens, which get one warning together
    for key, parameter in subject.config["parameters"].items():
        text, at, kind = parameter["string_value"], parameter.at("string_value"), kinds.get(key)
        if "string_value" not in parameter:
            continue
        is_unreadable = kind is not None and not re.fullmatch(kind.pattern, text)
        has_placeholder = re.search(PLACEHOLDER, text)
        if has_placeholder and is_unreadable:
            help = f"Fill it in, as the {subject.backend} backend reads it."
            subject.refuse("placeholder", at, _not_filled_in(key, text), help)
        elif has_placeholder:
            unfilled.append(key)
        elif kind and is_unreadable:
            message = f"the {subject.backend} backend can't read {quote(text)} as its parameter {key}"
            subject.refuse("config-backend", at, message, f"Write {kind.text} as the string_value.")
        elif kind and key == _ENVIRONMENT:
            _check_environment(subject, text, at)
    if unfilled:
        _warn_of_placeholders(subject, unfilled)


def _not_filled_in(key: str, text: str) -> str:
    names = shorten(", ".join(re.findall(PLACEHOLDER, text)), 200)
    return f"the template's placeholder {names} isn't filled in, in the parameter {quote(key)}"


def _warn_of_placeholders(subject: Subject, keys: list[str]) -> None:
    first = subject.config["parameters"][keys[0]]
    message = _not_filled_in(keys[0], first["string_value"])
    if keys[1:]:
        message += f", nor are those in {listing(keys[1:], 4)}"
    help = "Triton passes it on as plain text. Fill it in, unless the model never reads it."
    subject.report(Effect.RISKY, "placeholder", first.at("string_value"), message, help)


def _check_environment(subject: Subject, path: str, at: int | None) -> None:
    label = f"the {_ENVIRONMENT} {shorten(path, 100)}"
    inside = path.removeprefix(_MODEL_FOLDER)
    if subject.folder and inside != path and not os.path.exists(subject.path(inside.lstrip("/"))):
        help = "Pack the environment with conda-pack, and put it there."
        subject.refuse("missing-model-file", at, f"{label} doesn't exist", help)
    else:
        subject.doubt(at, f"the host must have a working environment at {label}")
