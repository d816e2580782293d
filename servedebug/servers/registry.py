"""The servers that we know. Code that serves every server names none of them, and asks here.

A server is a folder, a class in `parts` and a row here.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from servedebug.core.errors import UsageError
from servedebug.core.limits import MIB
from servedebug.servers.parts import BentoML, KServe, MLServer, Parts, TFServing, Triton

if TYPE_CHECKING:
    from servedebug.core.model import Model
    from servedebug.core.wire import Wire
    from servedebug.servers.protocols import Adapter, Metadata, PrintedMessages, Requests, Responses, Rpc


class Server(NamedTuple):
    kind: str  # its folder, and its name for --server
    title: str
    parts: type[Parts]
    probed: bool = True  # False if another server's probe finds it, by the name that it gives itself
    ports: tuple[int, ...] = ()  # its usual ones, HTTP first
    path_prefix: str | None = None  # how the paths of its protocol start
    body_marks: bytes | None = None  # a pattern that only a body of its protocol holds
    rpcs: tuple[str, ...] = ()  # how the names of its protocol's gRPC methods for inference start
    lists_models: bool = True
    single_model: bool = False  # it has APIs where others have models
    names_signatures: bool = False
    names_outputs: bool = True  # a JSON request can ask for some outputs only
    binary_extension: bool = False
    packs_text: bool = False  # text is best sent as bytes, so its encoder takes a feed of EncodedTexts
    reads_in_place: bool = False  # its rules can read a body that is a formats.mapped.Mapped
    # The largest request, in bytes, that it takes by default.
    http_limit: int | None = None
    grpc_limit: int = 2**31 - 1
    # Given the backend, this makes the adapter through which a front passes its requests and answers.
    front: Callable[[Server | None], Adapter] | None = None

    @property
    def metadata(self) -> Metadata:
        return self.parts.metadata()

    @property
    def requests(self) -> Requests:
        return self.front(SERVERS.get(self.kind)) if self.front else self.parts.requests()

    @property
    def responses(self) -> Responses:
        return self.front(SERVERS.get(self.kind)) if self.front else self.parts.responses()

    @property
    def rpc(self) -> Rpc:
        found = self.parts.rpc()
        if found is None:
            raise UsageError(f"{self.title} has no gRPC API that servedebug speaks. Use its HTTP port.")
        return found


_SERVERS = (
    Server(
        "triton",
        "Triton",
        Triton,
        ports=(8000, 8001),
        path_prefix="/v2/",
        # As a key, and not as the user's own text inside another protocol's envelope.
        body_marks=rb"(?s)\A(?!\W*(instances|examples|signature)).*(datatype|data_type|binary_data_size)\W{0,4}:",
        rpcs=("ModelInfer", "ModelStreamInfer"),
        binary_extension=True,
        packs_text=True,
        reads_in_place=True,
        http_limit=64 * MIB,
    ),
    Server(
        "tfserving",
        "TF Serving",
        TFServing,
        ports=(8501, 8500),
        path_prefix="/v1/",
        body_marks=rb"""\b(instances|signature_name|examples)\b|inputs\W*\{|inputs[\\"':\s]*\[\s*[\[0-9-]""",
        rpcs=("Predict", "Classify", "Regress"),
        lists_models=False,
        names_signatures=True,
        reads_in_place=True,
        names_outputs=False,
    ),
    Server("bentoml", "BentoML", BentoML, ports=(3000,), single_model=True, names_signatures=True, names_outputs=False),
    Server("mlserver", "MLServer", MLServer, probed=False, grpc_limit=4 * MIB),
    Server("kserve", "The Open Inference server", KServe, probed=False, grpc_limit=8 * MIB),
)
SERVERS = {server.kind: server for server in _SERVERS}
# One server of each wire protocol.
PROTOCOLS = tuple(server for server in _SERVERS if server.probed)
# With no sign of whose request it is, the most forgiving parser decides what is certainly wrong.
MOST_FORGIVING = SERVERS["tfserving"]
# The server that a bare ONNX file is taken to be meant for.
FOR_ONNX = SERVERS["triton"]

# Enough of a body to find its keys in. A large tensor may push the data type to the far end.
_HEAD, _TAIL = 4096, 1024


def server_for(kind: str) -> Server:
    if kind not in SERVERS:
        raise UsageError(f"{kind!r} is no server kind. Use one of {', '.join(SERVERS)}.")
    return SERVERS[kind]


def grpc_apis() -> list[Rpc]:
    """The gRPC API of each protocol that has one."""
    return [api for server in PROTOCOLS if (api := server.parts.rpc())]


def printed_messages() -> list[PrintedMessages]:
    """The reader of printed gRPC messages of each protocol that has one."""
    return [reader for server in PROTOCOLS if (reader := server.parts.printed_messages())]


def usual_ports() -> list[tuple[str, int]]:
    """The main protocols' HTTP ports, then their gRPC ports, then the others."""
    ports = [(server, place, port) for server in _SERVERS for place, port in enumerate(server.ports)]
    ports.sort(key=lambda entry: (entry[0].path_prefix is None, entry[1]))
    return [(server.kind, port) for server, _, port in ports]


def server_of_path(path: str | None) -> Server | None:
    """Whose protocol an inference path is in."""
    lowered = (path or "").lower()
    for server in _SERVERS:
        if server.path_prefix and lowered.startswith(f"{server.path_prefix}model"):
            return server
    return None


def server_of_wire(wire: Wire) -> Server | None:
    """Whose protocol a request looks to be in."""
    if wire.rpc:
        return next((server for server in _SERVERS if wire.rpc.startswith(server.rpcs)), None)
    ends = wire.body[:_HEAD].replace(b"\0", b"") + wire.body[-_TAIL:]  # UTF-16 has zeros between the letters
    return next((server for server in _SERVERS if server.body_marks and re.search(server.body_marks, ends)), None)


def behind_gateway(path: str | None) -> list[str]:
    """The kinds whose model metadata is worth asking for where the server doesn't say what it is, likeliest first."""
    likeliest = server_of_path(path)
    candidates = [server for server in PROTOCOLS if server.path_prefix]
    return [server.kind for server in sorted(candidates, key=lambda server: server != likeliest)]


def unannounced_kind(model: Model) -> str:
    """Only Triton has a configuration. Where its protocol gave none, its rules can't be assumed."""
    if model.server == "triton" and model.max_batch_size is None:
        return "kserve"
    return model.server
