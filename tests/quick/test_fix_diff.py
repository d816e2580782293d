"""`fix --diff` prints a patch that gives the repaired text."""

import re

from hypothesis import given
from hypothesis import strategies as st

from servedebug.render.safety import plain_text
from servedebug.render.unified_diff import diff_text

LINES = st.lists(st.sampled_from(["0,", "1,", "],", "["]), max_size=40)


def patched(old, patch):
    new, position = [], 0
    for line in patch.splitlines()[2:]:
        if header := re.fullmatch(r"@@ -(\d+)(?:,(\d+))? \+\d+(?:,\d+)? @@", line):
            start = int(header[1]) - (header[2] != "0")
            new, position = new + old[position:start], start
            continue
        if line[0] != "+":
            assert old[position] == line[1:]
            position += 1
        if line[0] != "-":
            new.append(line[1:])
    return new + old[position:]


@given(LINES, LINES, LINES, LINES)
def test_the_patch_turns_the_old_text_into_the_new(head, was, now, tail):
    old, new = head + was + tail, head + now + tail
    assert patched(old, plain_text(diff_text(old, new, "body"))) == new


def test_two_small_changes_far_apart_are_two_small_hunks():
    values = ["0,"] * 100_000
    patch = plain_text(diff_text(["a", *values, "end"], ["A", *values, "more", "end"], "body"))
    assert patch.count("@@ -") == 2 and len(patch.splitlines()) < 20
