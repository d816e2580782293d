"""Advice names a flag on the command line and a keyword in Python, and only where it was marked."""

import pickle

import pytest

from servedebug.core.advice import (
    command,
    for_command_line,
    for_python,
    header_option,
    input_file,
    marked,
    option,
    switch,
)
from servedebug.core.errors import ModelError
from servedebug.core.findings import Effect, Finding


@pytest.mark.parametrize(
    ("advice", "typed", "called"),
    [
        (option("--model-version"), "--model-version", "model_version=..."),
        (option("-m", "NAME"), "-m NAME", "model=NAME"),
        (option("--charset", "gbk"), "--charset gbk", 'charset="gbk"'),
        (option("--atol", "1e-3"), "--atol 1e-3", "atol=1e-3"),
        (command("fix", switch("--unsafe")), "`servedebug fix --unsafe`", "`servedebug.fix(..., unsafe=True)`"),
        (input_file(), "--input NAME=FILE", 'inputs=["NAME=FILE"]'),
        (header_option("Host"), "-H 'Host: ...'", 'headers={"Host": ...}'),
        ("perf_analyzer's --shape", "perf_analyzer's --shape", "perf_analyzer's --shape"),
    ],
)
def test_each_reader_gets_its_own_wording(advice, typed, called):
    assert for_command_line(advice) == typed
    assert for_python(advice) == called


def test_public_attributes_show_no_marks_and_keep_them():
    help = f"Pass {option('--spec')}."
    finding = pickle.loads(pickle.dumps(Finding("unchecked", Effect.UNKNOWN, "no signature", help)))
    assert finding.to_dict()["help"] == "Pass --spec."
    assert for_python(finding.help) == "Pass spec=...."

    error = ModelError("no such model", finding.help)
    assert str(error) == "no such model. Pass --spec."
    assert for_python(f"Twice: {marked(error)}") == "Twice: no such model. Pass spec=...."
