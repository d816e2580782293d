"""Each pattern against its own sample: the text of a real error."""

import pytest

import servedebug
from servedebug.core.catalogue import CODES
from servedebug.explain import tables
from servedebug.explain.causes import Setting, read_error, read_failed_load
from servedebug.explain.keywords import keywords_of
from servedebug.explain.loads import LoadOutcome
from servedebug.explain.texts import one_line

ROWS = tables.every_row()


def first_row(row):
    if row in tables.WHILE_LOADING:
        return read_failed_load([LoadOutcome("net", row.pattern.sample, "triton")], Setting()).row
    return read_error(row.pattern.sample, Setting()).row


def test_every_sample_gets_its_own_pattern_first():
    strays = [(row.pattern.sample, first_row(row)) for row in ROWS if first_row(row) is None or first_row(row) != row]
    assert [(sample, other and other.pattern.regex[:60]) for sample, other in strays] == []


def test_every_sample_gets_an_answer_with_a_known_code_and_help():
    for row in ROWS:
        causes = servedebug.explain(row.pattern.sample).causes
        assert causes, row.pattern.sample
        assert all(cause.code in CODES and cause.message and cause.help for cause in causes), row.pattern.sample


def test_the_keywords_hide_no_match():
    """A pattern is only tried on a text with one of its keywords, so any text that it matches must have one."""
    samples = [one_line(row.pattern.sample) for row in ROWS]
    for pattern, _ in ROWS:
        matched = [sample for sample in samples if pattern.search(sample)]
        assert all(any(word in sample.lower() for word in pattern.keywords) for sample in matched), pattern.regex


@pytest.mark.parametrize(
    ("regex", "keywords"),
    [
        (r"Plain words", ("plain words",)),
        (r"colou?r chart", ("r chart",)),
        (r"errors? in \d+", ("error",)),
        (r"one\.two|three", ("one.two", "three")),
        (r"(?:a very long option )?short", ("short",)),
        (r"(?:a long option){0,3}end", ("end",)),
        (r"x(?:first|second)y", ("first", "second")),
        (r"(?!something long)(?P<name>[abc|)]{1,200}) is", (" is",)),
        (r"name '(?P<a>\w+)'|\d+", ("name ", "")),
    ],
)
def test_keywords(regex, keywords):
    assert keywords_of(regex) == keywords
