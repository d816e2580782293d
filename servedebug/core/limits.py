"""Caps on what bad input can make us allocate."""

import os
from typing import NamedTuple

from servedebug.core.errors import UsageError

MIB = 1 << 20
MAX_NESTING = 128
MOST_OF_A_KIND = 1000  # findings of one kind in a request


class Limit(NamedTuple):
    variable: str
    default: int
    unit: str

    @property
    def value(self) -> int:
        text = os.environ.get(self.variable, "").strip()
        if not text:
            return self.default
        if not (text.isascii() and text.isdigit() and len(text) < 19):
            raise UsageError(f"{self.variable} must be a whole number of {self.unit}, such as {self.default}.")
        return int(text)

    def excess(self, what: str) -> str:
        return f"{self._problem(what)}. {self._help}"

    def _problem(self, what: str) -> str:
        return f"{what} is over the limit of {self.value:,} {self.unit}"

    @property
    def _help(self) -> str:
        return f"Set {self.variable} to raise it."

    def enforce(self, amount: int, what: str) -> None:
        if amount > self.value:
            raise UsageError(self._problem(what), "over-limit", help=self._help)


FILE = Limit("SERVEDEBUG_MAX_FILE_BYTES", 2048 * MIB, "bytes")
DECOMPRESSED = Limit("SERVEDEBUG_MAX_DECOMPRESSED_BYTES", 512 * MIB, "bytes")
UNPACKED = Limit("SERVEDEBUG_MAX_UNPACKED_BYTES", 2048 * MIB, "bytes")  # of an archive, on disk
RESPONSE = Limit("SERVEDEBUG_MAX_RESPONSE_BYTES", 1024 * MIB, "bytes")
METADATA = Limit("SERVEDEBUG_MAX_METADATA_BYTES", 32 * MIB, "bytes")
ELEMENTS = Limit("SERVEDEBUG_MAX_ELEMENTS", 50_000_000, "values")
EXPANDED_TEXT = Limit("SERVEDEBUG_MAX_EXPANDED_CHARACTERS", 256 * MIB, "characters")
LAUNCH_FILE = Limit("SERVEDEBUG_MAX_LAUNCH_BYTES", MIB, "bytes")
CALLS = Limit("SERVEDEBUG_MAX_CALLS", 10_000, "calls")


def too_deep() -> UsageError:
    return UsageError(
        f"the input is nested more than {MAX_NESTING} levels deep, which no tensor is",
        "over-limit",
        help="Check what wrote it.",
    )
