import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support import servers, services
from tests.support.recordings import replaying, replaying_grpc

# No test may reach a server that it didn't start, through the usual ports or the caller's settings.
for variable in [name for name in os.environ if name.startswith("SERVEDEBUG_") or name.lower().endswith("_proxy")]:
    del os.environ[variable]
os.environ.pop("COLUMNS", None)
os.unsetenv("COLUMNS")  # readline sets it where os.environ doesn't look, and child processes would inherit it
os.environ |= {"SERVEDEBUG_PORTS": "none", "SERVEDEBUG_TRACEBACK": "1", "GRPC_VERBOSITY": "NONE"}

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def _server(start, *arguments):
    @pytest.fixture(scope="session")
    def fixture():
        with start(*arguments) as server:
            yield server

    return fixture


triton = _server(servers.triton)
bentoml = _server(servers.bentoml)
bentoml_legacy = _server(servers.bentoml, "bentoml-legacy")
everyday = _server(services.everyday_bentoml)
kserve = _server(services.kserve)
mlserver = _server(servers.mlserver)
recorded_triton = _server(replaying, "triton")
recorded_tfserving = _server(replaying, "tfserving")
recorded_triton_grpc = _server(replaying_grpc, "triton")
recorded_tfserving_grpc = _server(replaying_grpc, "tfserving")


@pytest.fixture(scope="session")
def run_locally():
    """Checks a request with --run, keeping each model's TensorFlow process for the next one."""
    from servedebug.check.pipeline import Pipeline
    from servedebug.core.options import Options
    from servedebug.core.payload import Payload
    from servedebug.core.wire import Wire

    pipelines = {}

    def run(model, body, path=None):
        if model not in pipelines:
            if len(pipelines) > 2:
                pipelines.pop(next(iter(pipelines))).__exit__()
            pipelines[model] = Pipeline(Options(spec=str(servers.SAVED_MODELS / model), run=True, only_checks=True))
        return pipelines[model].report(Payload("request", wire=Wire(body), url=path))

    yield run
    for pipeline in pipelines.values():
        pipeline.__exit__()


@pytest.fixture(autouse=True)
def no_credential_remembered(monkeypatch):
    """A process hides every credential that it has seen, which would change what later tests print."""
    monkeypatch.setattr("servedebug.transport.credentials._remembered", {})


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write
