"""The protocol's names for data types."""

from servedebug.core import dtypes

DTYPES = {
    **{name.upper(): name for name in dtypes.SIZES if name == "bool" or dtypes.is_int(name)},
    "FP16": "float16",
    "FP32": "float32",
    "FP64": "float64",
    "BF16": "bfloat16",
    "BYTES": "bytes",
}
SPELLINGS: dict[str | None, str] = {dtype: spelling for spelling, dtype in DTYPES.items()}
