"""Where `lint`'s help gives a line to write, writing it must end the fault and cause no other."""

import os
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest

import servedebug
from tests.support.advice import followed, line_in
from tests.support.damaged_configs import write_repository
from tests.support.repositories import CONFIG, LOADING, X, Y, lint_one, write_model

SEEDS = [int(seed) for seed in os.environ.get("SEED", "13,4").split(",")]


def errors(folder):
    return [finding for finding in lint_one(folder).findings if finding.severity == "error"]


def kind(finding):
    """A fault stays the same one when its tensor is renamed, or when it becomes certain."""
    return re.sub(r'"[^"]*"|, unless.*', "", finding.message)


def failures_of_advice(repository):
    """How many lines were written, and a text for each that didn't work."""
    tried, failures = 0, []
    for report in servedebug.lint(repository):
        before = Counter(map(kind, report.findings))
        for finding in report.findings:
            if finding.severity != "error" or not finding.line or not line_in(finding.help):
                continue
            config = Path(finding.file)
            original = config.read_bytes()
            mended = followed(original.decode(errors="replace").replace("\r\n", "\n"), finding)
            if mended is None:
                continue
            config.write_text(mended)
            after = Counter(map(kind, errors(report.path)))
            config.write_bytes(original)
            tried += 1
            if after[kind(finding)] >= before[kind(finding)] or after - before:
                failures.append(f"{report.path}: {finding.message}\n  {finding.help}\n  {after - before or 'stays'}")
    return tried, failures


def test_the_advice_works_on_the_recorded_repositories(tmp_path):
    results = [failures_of_advice(each) for each in shutil.copytree(LOADING / "repos", tmp_path / "repos").iterdir()]
    assert sum(tried for tried, _ in results) > 30
    assert not (failures := [text for _, texts in results for text in texts]), "\n".join(failures)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_advice_works_on_damaged_configs(seed, tmp_path):
    write_repository(tmp_path, seed, models=150, ensembles=150)
    tried, failures = failures_of_advice(tmp_path)
    assert tried > 50
    assert not failures, "\n".join(failures)


@pytest.mark.parametrize(
    ("config", "line"),
    [
        (CONFIG.replace(Y, Y.replace("] }", "] format: FORMAT_NCHW }")), "format: FORMAT_NCHW"),
        (CONFIG.replace(X, X.replace("] }", '] label_filename: "a" }')), 'label_filename: "a"'),
        (CONFIG + "instance_group { max_batch_size: 2 }", "max_batch_size: 2"),
        (CONFIG + "max_batch_sizes: 2", "max_batch_sizes: 2"),
    ],
)
def test_a_field_that_has_no_other_place_is_to_be_removed(config, line, tmp_path):
    (finding,) = errors(write_model(tmp_path, config=config))
    assert finding.help.startswith("Remove it")
    assert errors(write_model(tmp_path, config=config.replace(line, ""))) == []
