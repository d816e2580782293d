"""How a report looks on a terminal: carets, tables, colours, the suggested command, and progress."""

import re
import shlex
import time

import pytest

import servedebug
from servedebug.core import progress
from servedebug.core.load_codes import LOAD_CODES
from servedebug.render.layout import table
from servedebug.render.report import LOAD_LABELS, report_text
from servedebug.render.safety import coloured_text, paint, plain_text
from tests.support.cli import IRIS, cli
from tests.support.mocks import answering
from tests.support.servers import FIXTURES

IRIS_SPEC = ("--spec", FIXTURES / "triton/models/iris")


def test_the_carets_span_the_value_and_have_a_label():
    body = IRIS.replace("[1, 4]", "[4]").replace("features", "特徴")
    text = cli("check", "-", *IRIS_SPEC, stdin=body).out
    assert f'| {" " * 21}^^^^^^ expected "features"\n' in text  # each of the two characters takes two columns
    assert "^^^ expected [-1, 4]\n" in text


def test_a_fault_in_a_config_is_labelled_with_what_is_wrong():
    assert "^ not the folder's name\n" in cli("lint", FIXTURES / "loading/repos/r196").out
    assert LOAD_LABELS.keys() == LOAD_CODES.keys()


def test_wide_characters_keep_a_table_in_line(monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    rows = [("特徴", "長" * 20), ("abcde", "b")]
    assert table(rows, ("name", "remark")).splitlines()[1:] == [
        "  特徴   " + "長" * 15,
        "         " + "長" * 5,
        "  abcde  b",
    ]


@pytest.mark.parametrize(
    ("body", "advice"),
    [
        (IRIS.replace("FP32", "FP64"), "Not sent. --fix repairs"),
        ('{"inputs": []}', "Not sent. --force sends it as it is."),
    ],
)
def test_an_unsent_request_is_offered_only_the_flags_that_help(body, advice):
    with answering(lambda call: None) as mock:
        done = cli("send", "-", *IRIS_SPEC, "--url", mock.url, stdin=body)
    assert advice in done.err and mock.calls == []


def test_a_table_keeps_its_columns_on_a_narrow_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    rows = [("a", "a long remark that needs more room than there is", "1 to 2"), ("b", paint("error", "bad"), "3")]
    lines = plain_text(table(rows, ("name", "remark", "values"), optional=["values"])).splitlines()
    assert lines == [
        "  name  remark",
        "  a     a long remark that needs more",
        "        room than there is",
        "  b     bad",
    ]


def test_a_fault_in_the_table_has_the_colour_of_its_severity():
    text = coloured_text(report_text(servedebug.check(IRIS.replace("FP32", "FP64"), spec=IRIS_SPEC[1])))
    assert "\x1b[1;31mwrong dtype\x1b[0m" in text


@pytest.mark.parametrize("columns", ["40", "200"])
def test_the_suggested_command_works_when_pasted(columns, tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", columns)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my request's.json").write_text(IRIS.replace("FP32", "FP64"))
    options = ("--spec", FIXTURES / "triton/models", "-m", "iris", "--ignore", "ignored-key", "--token", "sesame-99")
    text = cli("check", "my request's.json", *options).out
    (command,) = re.findall(r"`servedebug (fix [^`\n]*)`", text)
    assert "sesame" not in text and "--ignore ignored-key" in command
    assert cli(*shlex.split(command)).out == IRIS


def test_progress_shows_only_on_a_terminal_and_after_a_while(capsys, monkeypatch):
    def drawn(wanted, command_has_run, seconds_a_row):
        monkeypatch.setattr(progress._Screen, "wanted", wanted)
        monkeypatch.setattr(progress._Screen, "since", time.monotonic() - command_has_run)
        for _ in progress.tracked(iter(range(2)), "rows", total=lambda: 2):
            time.sleep(seconds_a_row)
        return capsys.readouterr().err

    assert drawn(False, 60, 0.25) == drawn(True, -60, 0.25) == drawn(True, 60, 0) == ""
    first_frame = drawn(True, 60, 0.25).strip().split("\r")[0]
    assert "1/2" in first_frame and "rows" in first_frame and "?" not in first_frame


def test_an_ensemble_is_not_told_to_copy_a_declaration_that_is_itself_wrong():
    reports = {report.model: report for report in servedebug.lint(FIXTURES / "loading/repos/r210")}
    (wiring,) = (finding for finding in reports["limit_check"].findings if finding.code == "ensemble-wiring")
    assert reports["risk_head"].findings[0].help == "Write data_type: TYPE_FP32."
    assert wiring.help.startswith('Mend the input "head_in" of the step "risk_head" first')
