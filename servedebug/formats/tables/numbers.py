"""A table's cells as numbers. Python parses them; this decides what a cell means, and refuses one with two readings."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np

from servedebug.core.values import Array

SPREADSHEETS_ROUND_FROM = 10**11
INTEGER = re.compile(r"[-+]?[0-9]{1,30}")
_FLOAT = re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|[-+]?(?:inf|infinity)", re.I | re.A)
_COMMA_FLOAT = re.compile(r"[-+]?[0-9]*,[0-9]+(?:[eE][-+]?[0-9]+)?")
_LONG_WHOLE = re.compile(r"([-+]?[0-9]{16,30})[.,]0*")  # more digits than a float keeps
_SCIENTIFIC = re.compile(r"[-+]?([0-9]{1,30}(?:[.,][0-9]{0,30})?)[eE]\+?[0-9]{1,2}")
_GROUPED = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_MISSING = {"", "na", "n/a", "nan", "null", "none", "#n/a", "<na>"}
# A line of its own that shows which decimal mark the file uses, as 1,234 and 1.234 don't.
_TELLING = r"(?m)^ *(?!{grouped} *$)[-+]?[0-9]*{mark}[0-9]+(?:[eE][-+]?[0-9]+)? *$"
_SHOWS_COMMA, _SHOWS_POINT = (re.compile(_TELLING.format(grouped=_GROUPED.pattern, mark=m)) for m in (",", r"\."))


class CellError(Exception):
    def __init__(self, cell: str, line: int, cause: str) -> None:
        super().__init__(cell, line, cause)
        self.cell, self.line, self.cause = cell, line, cause


def _bare(cell: str) -> str:
    return cell.strip().replace("\u2212", "-")


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in _MISSING


def is_number(cell: str) -> bool:
    """Or a boolean or a list, which are no column's name either."""
    text = _bare(cell)
    if text.lower() in ("true", "false", "nan") or (text.startswith("[") and text.endswith("]")):
        return True
    return bool(_FLOAT.fullmatch(text) or _COMMA_FLOAT.fullmatch(text))


def decimal_mark(columns: Iterable[Sequence[str]], delimiter: str) -> str | None:
    """None where the file shows both marks, or has semicolons and shows neither."""
    texts = ["\n".join(column) for column in columns]
    has_commas = any(re.search(",[0-9]", text) and _SHOWS_COMMA.search(text) for text in texts)
    if not has_commas and delimiter != ";":
        return "."
    has_points = any("." in text and _SHOWS_POINT.search(text) for text in texts)
    if has_commas == has_points:
        return None
    return "," if has_commas else "."


def numbers_in(cells: Sequence[str], lines: Sequence[int], decimal: str | None, integers: bool) -> Array | list[Any]:
    """A column as numbers, booleans or lists. `integers`: they are for an integer input. Raises CellError."""
    array = _plain_column(cells, decimal)
    if array is not None:
        return array
    return [_value(cell, line, decimal, integers) for cell, line in zip(cells, lines)]


def _plain_column(cells: Sequence[str], decimal: str | None) -> Array | None:
    """The usual column, in which no cell needs a decision of its own."""
    marks = "".join(cells).encode(errors="replace").translate(None, b"0123456789+- ")
    with suppress(ValueError, OverflowError):
        if not marks and "" not in cells:
            return np.fromiter(map(int, cells), np.int64, len(cells))
        if decimal is None or marks.translate(None, b"eE" + decimal.encode()):
            return None
        if decimal == "," or "" in cells:
            cells = [cell.replace(",", ".") or "nan" for cell in cells]
        floats = np.fromiter(map(float, cells), np.float64, len(cells))
        if not may_be_rounded(floats):
            return floats
    return None


def plain_type(cells: Sequence[str]) -> type:
    """The type that holds a column whose every cell is a plain number; else `object`."""
    if all(map(INTEGER.fullmatch, cells)):
        return np.int64
    return np.float64 if all(map(_FLOAT.fullmatch, cells)) else object


def may_be_rounded(floats: Array) -> bool:
    """Whether some are so large that it matters how they were written."""
    return bool((np.abs(floats) >= SPREADSHEETS_ROUND_FROM).any())


def _value(cell: str, line: int, decimal: str | None, integers: bool) -> Any:
    text = _bare(cell)
    if INTEGER.fullmatch(text):
        return int(text)
    if whole := _LONG_WHOLE.fullmatch(text):
        return int(whole[1])
    if integers and (large := _scientific_integer(text, line)):
        return large
    if is_missing(text):
        return float("nan")
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if text.startswith("[") and text.endswith("]") and "[" not in text[1:]:
        return [_value(item, line, ".", integers) for item in re.split(r"[\s,]+", text[1:-1]) if item]
    if not (_FLOAT.fullmatch(text) or _COMMA_FLOAT.fullmatch(text)):
        raise CellError(cell, line, "text-for-numbers")
    if _GROUPED.fullmatch(text) and not (decimal and decimal in text):
        raise CellError(cell, line, "ambiguous-number")
    return float(text.replace(",", "."))


def _scientific_integer(text: str, line: int) -> int | None:
    """A long id with an exponent, which is exact only if all its digits are written."""
    scientific = _SCIENTIFIC.fullmatch(text)
    if scientific is None:
        return None
    value = Decimal(text.replace(",", "."))
    if abs(value) < SPREADSHEETS_ROUND_FROM or value != int(value):
        return None
    if sum(map(str.isdigit, scientific[1])) < len(str(abs(int(value)))):
        raise CellError(text, line, "rounded-number")
    return int(value)
