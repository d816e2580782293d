"""Start real servers on free loopback ports. A missing one is a failure, never a skip."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import requests

from tests.support.install import HOME, ROOT

FIXTURES = ROOT / "fixtures"
TRITON_MODELS = FIXTURES / "triton/models"
SAVED_MODELS = FIXTURES / "tfserving/models"
_START_SECONDS = 120


class Running(NamedTuple):
    url: str
    grpc: str
    process: subprocess.Popen
    folder: Path

    def stop(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        for region in Path("/dev/shm").glob(f"{self.folder.name}*"):
            region.unlink(missing_ok=True)


def free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


def installed(name):
    assert (HOME / name / "installed").exists(), f"the {name} server isn't installed; run `make test`"
    return HOME / name


@contextmanager
def running(command, environment, folder, ports, ready):
    url, log = f"http://127.0.0.1:{ports[0]}", folder / "log"
    with log.open("w") as output:
        process = subprocess.Popen(
            command, env=environment, cwd=folder, stdout=output, stderr=output, start_new_session=True
        )
    server = Running(url, f"grpc://127.0.0.1:{ports[1]}", process, folder)
    try:
        deadline = time.monotonic() + _START_SECONDS
        while True:
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()[-3000:]
            with suppress(requests.RequestException):
                if requests.get(url + ready, timeout=5).ok:
                    break
            time.sleep(0.1)
        yield server
    finally:
        server.stop()


def triton_command(release, folder, ports):
    """The program with the flags that keep it on loopback, and its environment."""
    home = installed(f"triton-{release}" if release else "triton")
    (root,) = home.glob("lib/python*/site-packages/pytriton/tritonserver")
    base = subprocess.check_output([home / "bin/python", "-c", "import sys; print(sys.base_prefix)"], text=True).strip()
    command = [
        root / "bin/tritonserver",
        f"--backend-directory={root / 'backends'}",
        f"--backend-config=python,shm-region-prefix-name={folder.name}",
        "--http-address=127.0.0.1",
        f"--http-port={ports[0]}",
        "--grpc-address=127.0.0.1",
        f"--grpc-port={ports[1]}",
    ]
    return command, {"PATH": f"{home / 'bin'}:/usr/bin:/bin", "LD_LIBRARY_PATH": f"{base}/lib"}


@contextmanager
def triton(
    *models, release=None, repository=TRITON_MODELS, flags=("--disable-auto-complete-config",), metrics_port=None
):
    """Serve a copy of a repository. Without names, every model but `not_loaded`, as for the recordings."""
    ports = free_ports(2)
    names = models or sorted(path.name for path in Path(repository).iterdir() if path.name != "not_loaded")
    with tempfile.TemporaryDirectory(prefix="servedebug-triton") as scratch:
        folder = Path(scratch)
        shutil.copytree(repository, folder / "models")
        command, environment = triton_command(release, folder, ports)
        command += [
            f"--model-repository={folder / 'models'}",
            "--exit-on-error=false",
            "--model-control-mode=explicit",
            *(f"--load-model={name}" for name in names),
            *flags,
        ]
        if metrics_port:
            command += ["--metrics-address=127.0.0.1", f"--metrics-port={metrics_port}"]
        else:
            command.append("--allow-metrics=false")
        with ExitStack() as stack:
            try:
                server = stack.enter_context(running(command, environment, folder, ports, "/v2"))
            except AssertionError:  # Triton now and then dies while several Python models start at once
                server = stack.enter_context(running(command, environment, folder, ports, "/v2"))
            yield server


_BENTOML_APPS = {
    "bentoml": "import service; app = service.Shop.to_asgi()",
    "bentoml-legacy": (
        "import legacy_service; from bentoml._internal.context import component_context as context;"
        "from bentoml._internal.server.http_app import HTTPAppFactory;"
        "context.bento_name = context.bento_version = 'legacy';"
        "app = HTTPAppFactory(legacy_service.service, enable_metrics=False)()"
    ),
}


@contextmanager
def bentoml(name="bentoml"):
    ports = free_ports(2)
    code = f"{_BENTOML_APPS[name]}; import uvicorn; uvicorn.run(app, host='127.0.0.1', port={ports[0]})"
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copytree(FIXTURES / "bentoml", scratch, dirs_exist_ok=True)
        environment = os.environ | {"BENTOML_DO_NOT_TRACK": "True", "BENTOML_HOME": scratch}
        with running(
            [installed(name) / "bin/python", "-c", code], environment, Path(scratch), ports, "/docs.json"
        ) as server:
            yield server


@contextmanager
def mlserver():
    ports = free_ports(2)
    settings = {
        "HOST": "127.0.0.1",
        "HTTP_PORT": ports[0],
        "GRPC_PORT": ports[1],
        "PARALLEL_WORKERS": 0,
        "METRICS_ENDPOINT": "",
    }
    environment = (
        os.environ | {f"MLSERVER_{name}": str(value) for name, value in settings.items()} | {"PYTHONPATH": "."}
    )
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copytree(FIXTURES / "mlserver", scratch, dirs_exist_ok=True)
        command = [installed("mlserver") / "bin/mlserver", "start", "."]
        with running(command, environment, Path(scratch), ports, "/v2/models/undeclared/ready") as server:
            yield server
