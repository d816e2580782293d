"""TensorFlow's DataType enum."""

from servedebug.core import dtypes

_IN_ORDER = (
    "INVALID FLOAT DOUBLE INT32 UINT8 INT16 INT8 STRING COMPLEX64 INT64 BOOL QINT8 QUINT8 QINT32 BFLOAT16 QINT16 "
    "QUINT16 UINT16 COMPLEX128 HALF RESOURCE VARIANT UINT32 UINT64"
)
NUMBERS = {f"DT_{name}": number for number, name in enumerate(_IN_ORDER.split())}
_NAMES = {number: name for name, number in NUMBERS.items()}
OVER_REST = {"float32", "float64", "int8", "int16", "int32", "int64", "uint8", "uint32", "uint64", "bool", "bytes"}


def dtype_of(value: int | str) -> str | None:
    """From the enum's number or name. Types that NumPy lacks keep TensorFlow's name."""
    name = _NAMES.get(value % 100, f"type{value}") if isinstance(value, int) else value.removesuffix("_REF")
    return None if name == "DT_INVALID" else dtypes.from_spelling(name) or name.removeprefix("DT_").lower()


NUMBER_OF = {dtype_of(name): number for name, number in NUMBERS.items()}
