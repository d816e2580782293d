"""`lint` against a real Triton that is asked to load configs and ensembles damaged at random."""

import os
from collections import Counter
from contextlib import suppress

import requests

import servedebug
from tests.support import servers
from tests.support.damaged_configs import STEPS, write_repository
from tests.support.repositories import CONFIG, write_model

SEED = int(os.environ.get("SEED", "13"))


def answers_to_loading(repository, names):
    """Triton now and then never answers a load that it answers the next time, so a fresh server takes over once."""
    answers = {}
    for _ in range(2):
        with servers.triton(*STEPS, repository=repository, flags=()) as triton, suppress(requests.Timeout):
            for name in names[len(answers) :]:
                answers[name] = requests.post(f"{triton.url}/v2/repository/models/{name}/load", timeout=45)
            return answers
    raise AssertionError(
        f"Triton hung twice, last on:\n{(repository / names[len(answers)] / 'config.pbtxt').read_text()}"
    )


def test_lint_agrees_with_triton_on_every_damaged_model(tmp_path):
    names = write_repository(tmp_path, SEED, models=30, ensembles=250)
    reports = {report.model: report for report in servedebug.lint(tmp_path, server_version="2.51")}
    disagreements, verdicts = [], Counter()
    for name, answer in answers_to_loading(tmp_path, names).items():
        verdict = "loads" if answer.ok else "fails"
        verdicts[verdict] += 1
        if reports[name].outcome != verdict:
            disagreements.append(f"{(tmp_path / name / 'config.pbtxt').read_text()}{answer.text}\n{reports[name]}")
    assert not disagreements, "\n\n".join(disagreements)
    assert min(verdicts["loads"], verdicts["fails"]) > 40


def test_a_server_is_compared_with_its_repository(tmp_path):
    for name in ("first", "second", "unloaded"):
        write_model(tmp_path, name)
    write_model(tmp_path, "failed", CONFIG.replace("[ 2 ]", "[ 0 ]"))
    with servers.triton("first", "second", "failed", repository=tmp_path, flags=()) as triton:
        changes = servedebug.diff(tmp_path, triton.url).changes
        assert [(change.model, change.breaking) for change in changes] == [("unloaded", True)]
        assert [model.name for model in servedebug.describe(url=triton.url).described] == ["first", "second"]
