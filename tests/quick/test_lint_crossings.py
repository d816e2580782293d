"""Slips in an ensemble's maps."""

import pytest

import servedebug
from tests.support.repositories import CONFIG, X, Y, ensemble, said, write_model

KEEP = {"1/.keep": ""}


def lint_chain(root, config):
    for name in ("first", "second"):
        write_model(root, name)
    return servedebug.lint(write_model(root, "chain", config, KEEP))[0]


@pytest.mark.parametrize("entry", ['key: "x" value: "mid"', 'key: "y" value: "mid"'])
def test_an_exchanged_key_and_value_is_one_finding(entry, tmp_path):
    config = ensemble(("first", "x", "mid"), ("second", "mid", "y"))
    _, key, _, value = entry.split()
    config = config.replace(entry, f"key: {value} value: {key}")
    (finding,) = lint_chain(tmp_path, config).findings
    assert f"Write {entry}." in finding.help


def test_a_step_is_never_offered_what_is_made_from_it(tmp_path):
    steps = ("first", "source", "a"), ("second", "b", "c"), ("first", "c", "y")
    report = lint_chain(tmp_path, ensemble(*steps, inputs=X.replace('"x"', '"source"')))
    assert 'Write one of "source", "a" as the value' in said(report)


@pytest.mark.parametrize(("names", "warnings"), [(("mask", "types"), 1), (("INPUT0", "INPUT1"), 0)])
def test_crossed_wires_are_one_warning(names, warnings, tmp_path):
    inputs = "".join(X.replace('"x"', f'"{name}"') for name in names)
    write_model(tmp_path, "step", CONFIG.replace(X, inputs))
    maps = "".join(f'input_map {{ key: "{key}" value: "{value}" }} ' for key, value in (names, names[::-1]))
    step = f'step {{ model_name: "step" model_version: -1 {maps} output_map {{ key: "y" value: "y" }} }}'
    config = f'platform: "ensemble" max_batch_size: 4 {inputs} {Y} ensemble_scheduling {{ {step} }}'
    (report,) = servedebug.lint(write_model(tmp_path, "chain", config, KEEP))
    assert report.outcome == "loads"
    assert ["crossed" in finding.message for finding in report.findings] == [True] * warnings
