"""What `lint` says of a damaged launch command is what real Triton does with it."""

import os
import re
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
import requests

import servedebug
from tests.support.damaged_launches import damaged
from tests.support.servers import free_ports, running, triton_command

ROUNDS = int(os.environ.get("LAUNCH_ROUNDS", "12"))


def served_by_triton(launch, project, root):
    """The names of the models that become ready; None if the server exits."""
    launch.mount(project, root)
    (root / "opt").mkdir(parents=True)
    folder, ports = Path(tempfile.mkdtemp(prefix="servedebug-triton", dir=root / "opt")), free_ports(2)
    command, environment = triton_command(launch.release, folder, ports)
    flags = [re.sub(r"(^|=)/", rf"\1{root}/", flag) for flag in launch.flags]
    with ExitStack() as stack:
        try:
            command += ["--allow-metrics=false", *flags]
            server = stack.enter_context(running(command, environment, folder, ports, "/v2/health/ready"))
        except AssertionError:
            log = (folder / "log").read_text()
            assert "Started HTTPService" not in log, log
            return None
        index = requests.post(f"{server.url}/v2/repository/index", json={"ready": True}, timeout=10).json()
    return {model["name"] for model in index}


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_lint_agrees_with_triton_on_a_damaged_launch(seed, tmp_path):
    launch = damaged(seed)
    launch.write(tmp_path / "project")
    reports = servedebug.lint(tmp_path / "project/serve.sh")
    served = served_by_triton(launch, tmp_path / "project", tmp_path / "container")
    account = f"{launch.script}Triton serves {served}\n" + "\n".join(map(str, reports))

    if any(report.outcome == "fails" for report in reports):
        assert not served, account
    else:
        assert all(report.ok for report in reports), account
        assert served == {report.model for report in reports if report.model}, account
