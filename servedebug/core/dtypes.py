"""Data types, under NumPy's names plus `bfloat16` and `bytes`."""

import re

SIZES = {
    "bool": 1,
    **{f"{sign}int{bits}": bits // 8 for sign in ("", "u") for bits in (8, 16, 32, 64)},
    "float16": 2,
    "bfloat16": 2,
    "float32": 4,
    "float64": 8,
    "complex64": 8,
    "complex128": 16,
}
HALVES = ("float16", "bfloat16")

_ALIASES = {
    "fp16": "float16",
    "half": "float16",
    "bf16": "bfloat16",
    "fp32": "float32",
    "float": "float32",
    "fp64": "float64",
    "double": "float64",
    "long": "int64",
    "boolean": "bool",
    **dict.fromkeys(("bytes", "string", "str", "object"), "bytes"),
}


def is_int(dtype: str | None) -> bool:
    return dtype in SIZES and "int" in str(dtype)


def is_float(dtype: str | None) -> bool:
    return dtype in SIZES and "float" in str(dtype)


def is_known(dtype: str | None) -> bool:
    return dtype in SIZES or dtype == "bytes"


def int_range(dtype: str) -> tuple[int, int]:
    bits = SIZES[dtype] * 8
    return (0, (1 << bits) - 1) if dtype.startswith("u") else (-(1 << bits - 1), (1 << bits - 1) - 1)


def from_spelling(text: str) -> str | None:
    """The type meant by any framework's spelling: FP32, TYPE_FP32, DT_FLOAT, np.float32."""
    name = re.sub(r"^(type_|dt_|np\.|numpy\.|tf\.|torch\.)", "", text.strip().lower()).rstrip("_")
    return name if name in SIZES else _ALIASES.get(name)
