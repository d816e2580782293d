"""What the first rows of a table are: a title, a header or data."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from servedebug.core.advice import switch
from servedebug.core.findings import Effect, Finding
from servedebug.core.text import quote
from servedebug.formats.tables.numbers import INTEGER, is_missing, is_number

Row = Sequence[str]
INDEX_NAME = re.compile(r"|Unnamed: 0(\.\d+)?")
_YEAR = re.compile(r"(?:19|20)[0-9]{2}")


class FirstRow(NamedTuple):
    is_header: bool
    certain: bool = True  # text above text may be either
    finding: Finding | None = None
    doubt: str | None = None  # what a row of numbers may be instead of data


def title_count(rows: list[Row]) -> int:
    """Lines of text above the table fill fewer cells than its rows do. The rows have no blank one among them."""
    filled = [sum(1 for cell in row if cell.strip()) for row in rows]
    frequencies = Counter(filled)
    usual = max(frequencies, key=lambda cells: (frequencies[cells], cells), default=0)
    if usual <= 1:
        return 0
    for count, (row, below) in enumerate(pairwise(rows)):
        is_short = filled[count] == 1 or (filled[count] < usual - 1 and not any(map(is_number, below)))
        if not is_short or not row[0].strip() or is_number(row[0]):
            return count
    return len(rows) - 1


def judge_first_row(first: Row, below: list[Row]) -> FirstRow:
    first = [cell.strip() for cell in first]
    columns = [[cell.strip() for cell in column if not is_missing(cell)] for column in zip(*below)]
    text_above_numbers = any(_is_text_above_numbers(name, cells) for name, cells in zip(first, columns))
    numbers = [cell for cell in first if is_number(cell)]
    if not numbers:
        return FirstRow(not all(map(is_missing, first)), certain=text_above_numbers)
    if not below or not _count_up(numbers):
        return FirstRow(False)
    under_numbers = [cell for name, cells in zip(first, columns) if is_number(name) for cell in cells]
    if first[first[0] == "" :] == [str(number) for number in range(len(numbers))]:
        return _judge_column_numbers(first, under_numbers)
    return _judge_rising_numbers(first, numbers, under_numbers, text_above_numbers)


def _is_text_above_numbers(name: str, cells: list[str]) -> bool:
    return bool(cells) and all(map(is_number, cells)) and not is_number(name) and not is_missing(name)


def _judge_rising_numbers(first: Row, numbers: list[str], under: list[str], text_above_numbers: bool) -> FirstRow:
    """A first row of rising numbers may be a header, as years and wavelengths name columns too."""
    if len(numbers) < 2:
        return FirstRow(False)
    are_years = all(map(_YEAR.fullmatch, numbers)) and not any(_YEAR.fullmatch(cell[:4]) for cell in under)
    if are_years or text_above_numbers:
        return _read_as(first, "the header")
    if len(numbers) > 2 and _evenly_spaced(numbers) and not any(map(INTEGER.fullmatch, under)):
        return FirstRow(False, doubt="a header")
    return FirstRow(False)


def _judge_column_numbers(first: Row, under: list[str]) -> FirstRow:
    """pandas writes 0,1,2,... for columns without names. Above whole numbers, or as a lone 0, they may be data."""
    if first[0] == "" or (len(first) > 1 and not all(map(INTEGER.fullmatch, under))):
        return _read_as(first, "pandas' column numbers")
    return FirstRow(False, doubt="pandas' column numbers")


def _count_up(cells: list[str]) -> bool:
    return all(map(INTEGER.fullmatch, cells)) and all(int(left) < int(right) for left, right in pairwise(cells))


def _evenly_spaced(cells: list[str]) -> bool:
    return len({int(right) - int(left) for left, right in pairwise(cells)}) == 1


def _read_as(first: Row, what: str) -> FirstRow:
    message = f"the first row, {quote(','.join(first), 30)}, was read as {what}"
    help = f"Pass {switch('--no-header')} if it is data."
    return FirstRow(True, finding=Finding("converted", Effect.NOTE, message, help, cause="header"))
