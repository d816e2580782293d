"""--set: inputs that are given on the command line."""

import json
from collections.abc import Mapping
from typing import Any

from servedebug.core import dtypes
from servedebug.core.model import Signature, TensorSpec
from servedebug.core.options import Typed
from servedebug.core.shapes import Shape, solve
from servedebug.diagnosis.names import by_spelling
from servedebug.formats.json.literal import plain
from servedebug.formats.json.nested import flattened, nest, outline


def inputs_from(settings: Mapping[str, Any], signature: Signature | None, rows: int | None) -> dict[str, Any]:
    """Each value in its input's type and shape. A single one is repeated for the `rows` of the other inputs."""
    inputs = {}
    for name, given in settings.items():
        spec = _spec_meant(name, signature)
        inputs[name] = _shaped(_value(given, spec), spec, rows)
    return inputs


def json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return str(text)


def _spec_meant(name: str, signature: Signature | None) -> TensorSpec | None:
    """Also for a misspelt name, so that the name is the only fault."""
    if signature is None:
        return None
    guess = by_spelling(name, list(signature.inputs))
    return signature.input(name) or (guess[0] if guess else None)


def _value(given: Any, spec: TensorSpec | None) -> Any:
    dtype = spec.dtype if spec else None
    if not isinstance(given, Typed):
        is_json_text = dtype == "bytes" and isinstance(given, dict)  # such as vLLM's sampling_parameters
        return json.dumps(given) if is_json_text else plain(given)

    if dtype == "bool" and given.lower() in ("true", "false", "1", "0"):
        return given.lower() in ("true", "1")
    value = json_or_text(given)
    if dtype == "bytes":  # "20" and "[INST]" are text; only a list of strings is several
        is_several = isinstance(value, list) and bool(value) and all(isinstance(item, str) for item in flattened(value))
        return value if is_several else str(given)
    if isinstance(value, str) and dtype in dtypes.SIZES:
        return _number_or_text(given)
    return value


def _number_or_text(text: str) -> Any:
    """People write .5 and +3, which JSON doesn't. Anything else stays text, for the check to name."""
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    return str(text)


def _shaped(value: Any, spec: TensorSpec | None, rows: int | None) -> Any:
    """A value or a flat list is one sample. Nested lists keep the shape that they were written in."""
    if spec is None or not spec.shape or len(outline(value)) > 1 or not dtypes.is_known(spec.dtype):
        return value
    leaves = flattened(value)
    if len(leaves) == 1 and rows and spec.shape[0] == -1:
        leaves, pattern = leaves * rows, (rows, *spec.shape[1:])
    else:
        pattern = _one_sample(spec.shape)
    shape = solve(pattern, len(leaves)) or solve(spec.shape, len(leaves))
    return value if shape is None else nest(leaves, shape)


def _one_sample(shape: Shape) -> Shape:
    if len(shape) > 1 and shape[0] == -1:
        return (1, *shape[1:])
    return shape
