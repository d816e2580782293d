"""What will this server do? A folder a server, loaded only when it is needed."""

from functools import cache
from importlib import import_module

from servedebug.core.errors import UsageError
from servedebug.servers.base import Server

# kind: its package, and the class in it
_KINDS = {
    "triton": ("triton", "Triton"),
    "tfserving": ("tfserving", "TFServing"),
    "bentoml": ("bentoml", "BentoML"),
    "mlserver": ("openinference", "MLServer"),
    "kserve": ("openinference", "OpenInference"),
}
KINDS = tuple(_KINDS)
# One of each wire protocol; the rest are told apart by what they call themselves.
PROTOCOLS = ("triton", "tfserving", "bentoml")
# Fronts that pass a body on to a backend which we can't see.
OPAQUE_FRONTS = {"sagemaker": "SageMaker", "kserve-v1": "KServe V1"}
USUAL_PORTS = (("triton", 8000), ("tfserving", 8501), ("triton", 8001), ("tfserving", 8500), ("bentoml", 3000))


@cache
def server_for(kind: str) -> Server:
    if kind not in _KINDS:
        raise UsageError(f"{kind!r} is no server kind. Use one of {', '.join(KINDS)}.")
    package, name = _KINDS[kind]
    server: Server = getattr(import_module(f"{__name__}.{package}"), name)()
    return server
