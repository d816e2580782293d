"""Strings that are read in place are those that walking their lengths gives."""

import struct

import pytest

from servedebug.core.binary import split_strings
from servedebug.core.packed_strings import PackedStrings
from servedebug.servers.openinference.framing import join_strings, values_from_bytes

USUAL = ["a few words"] * 30_000


@pytest.mark.parametrize("odd", ["é", "", "x" * 256, "x" * 70_000, b"a\0\0b", b"\0", b"\1\0\0\0a"], ids=range(7))
def test_strings_are_joined_and_split_unchanged(odd):
    strings = [*USUAL, odd, *USUAL]
    encoded = [each if isinstance(each, bytes) else each.encode() for each in strings]
    data = join_strings(strings)
    assert data == b"".join(struct.pack("<I", len(each)) + each for each in encoded)
    assert list(values_from_bytes(data, "bytes").others.values()) == split_strings(data) == encoded


def test_lengths_that_do_not_add_up_are_noticed():
    data = join_strings(USUAL)
    assert len(PackedStrings.of(data)) == len(USUAL)
    for damaged in (data[:-1], data + b"x", data[:400] + data[401:]):
        with pytest.raises(ValueError):
            values_from_bytes(damaged, "bytes")


@pytest.mark.parametrize("odd", [[""], ["", ""], ["", "x" * 256], ["", "a", ""]], ids=range(4))
def test_empty_strings_stay_in_place_too(odd):
    data = join_strings([*odd, *USUAL, *odd, "iV", *USUAL, *odd])
    strings = PackedStrings.of(data)
    assert strings.values() == split_strings(data)
    assert list(strings.starting_with([b"iV"]).values()) == [b"iV"]


def test_bytes_between_strings_are_not_taken_for_an_empty_one():
    assert PackedStrings.of(join_strings(USUAL) + b"abcd" + join_strings(USUAL)) is None
