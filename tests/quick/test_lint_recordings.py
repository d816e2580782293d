"""`lint` and `describe` against what a real Triton with the ONNX Runtime backend loaded."""

import re
from pathlib import Path

import pytest

import servedebug
from servedebug.describe.api import config_of
from tests.support.repositories import LOADING, lint_one, recorded_loads, write_model

CASES = recorded_loads()
LOADERS = [case for case in CASES if case["loads"]]


@pytest.fixture(scope="module")
def reports():
    return {case["id"]: servedebug.lint(LOADING / "repos" / case["id"]) for case in CASES}


def outcome(case, reports):
    """Where the repository is named a level off, no report has the model's name."""
    found = reports[case["id"]]
    (own,) = [report for report in found if report.model == case["model"]] or found
    return own.outcome


def test_no_verdict_is_false(reports):
    impossible = {True: "fails", False: "loads"}
    assert [case["id"] for case in CASES if outcome(case, reports) == impossible[case["loads"]]] == []


def test_every_failure_that_the_files_decide_is_predicted_and_named(reports):
    missed = []
    for case in (case for case in CASES if case["decidable"] and not case["loads"]):
        faults = [each for report in reports[case["id"]] for each in report.findings if each.severity == "error"]
        text = " ".join(f"{Path(each.file).name} {each.message} {each.help}" for each in faults)
        named = any(re.search(rf"(?<![A-Za-z0-9]){re.escape(name)}(?![A-Za-z0-9])", text) for name in case["names"])
        if outcome(case, reports) != "fails" or not named:
            missed.append(case["id"])
    assert missed == []


def test_most_models_that_load_are_said_to(reports):
    decidable = [case for case in LOADERS if case["decidable"]]
    assert sum(outcome(case, reports) == "loads" for case in decidable) >= 0.9 * len(decidable)


def test_a_model_on_disk_has_the_inputs_and_the_batch_limit_that_triton_served():
    for case in LOADERS:
        model = servedebug.describe(LOADING / "repos" / case["id"] / case["model"])
        served = {tensor["name"]: tuple(tensor["shape"]) for tensor in case["metadata"]["inputs"]}
        assert {spec.name: spec.shape for spec in model.signatures[0].inputs} == served, case["id"]
        assert (model.max_batch_size, model.load_failure) == (case["config"]["max_batch_size"], None), case["id"]


def test_the_printed_config_fits_every_onnx_file_that_loaded(tmp_path):
    files = [LOADING / "repos" / case["id"] / case["model"] / "1/model.onnx" for case in LOADERS]
    files = [file for file in files if file.is_file() and len(list(file.parent.iterdir())) == 1]
    assert len(files) > 40
    for index, file in enumerate(files):
        folder = write_model(
            tmp_path, str(index), config_of(servedebug.describe(file)), {"1/model.onnx": file.read_bytes()}
        )
        assert lint_one(folder).ok, file
