"""Fronts: services that pass a body on to a backend which we can't see."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from servedebug.core.model import Model
from servedebug.servers import urls
from servedebug.servers.parts import Parts
from servedebug.servers.protocols import Identity
from servedebug.servers.registry import SERVERS, Server, server_of_path

if TYPE_CHECKING:
    from servedebug.servers.protocols import Adapter


# The adapters bring NumPy, so each is imported on first use.
def _plain(backend: Server | None) -> Adapter:
    from servedebug.servers.behind import plain

    return plain.Adapter(backend)


def _kserve_v1(backend: Server | None) -> Adapter:
    from servedebug.servers.behind import kserve_v1

    return kserve_v1.Adapter(backend)


def _sagemaker(backend: Server | None) -> Adapter:
    from servedebug.servers.behind import sagemaker

    return sagemaker.Adapter(backend)


def _vertex(backend: Server | None) -> Adapter:
    from servedebug.servers.behind import vertex

    return vertex.Adapter(backend)


_HEAD = 4096  # bytes at each end of a body, in which its keys are sought


class Front(NamedTuple):
    kind: str  # its name for --server
    title: str
    adapter: Callable[[Server | None], Adapter] = _plain
    backend: Server | None = None  # whose signatures it is checked against, if always the same
    path: str | None = None  # where it takes every request

    def before(self, backend: Server | None) -> Server:
        """The server that a request meets. `backend` is that of the model, where we have one."""
        if self is KSERVE_V1:
            return SERVERS["kserve"]._replace(title=self.title, names_outputs=False, front=self.adapter)
        if backend is None:
            return Server(self.kind, self.title, Parts, names_outputs=False, front=self.adapter)
        return backend._replace(front=self.adapter)


KSERVE_V1 = Front("kserve-v1", "KServe V1", _kserve_v1, backend=SERVERS["tfserving"])
SAGEMAKER = Front("sagemaker", "SageMaker", _sagemaker, path="/invocations")
VERTEX = Front("vertex", "Vertex AI", _vertex)
FRONTS = {front.kind: front for front in (KSERVE_V1, SAGEMAKER, VERTEX)}
# These can't be named with --server.
INVOCATIONS = SAGEMAKER._replace(kind="invocations", title="The server at /invocations")
OPENAI = Front("openai", "The OpenAI-style API")
UNKNOWN = Front("unknown", "The server")


def front_of(kind: str | None, path: str | None, spec_kind: str | None = None) -> Front | None:
    """`kind` is what was stated or seen at the address, and `spec_kind` the server that a model on disk is for."""
    if kind in FRONTS:
        return FRONTS[kind]
    if urls.is_vertex(path):
        return VERTEX
    if urls.is_invocation(path):
        return INVOCATIONS if (path or "").startswith("/invocations") else SAGEMAKER
    by_path = server_of_path(path)
    protocol = by_path.kind if by_path else spec_kind
    if kind == "kserve" and protocol == "tfserving":
        return KSERVE_V1
    return None


def front_by_verb(path: str | None) -> Front | None:
    """Where nothing says which server it is, only KServe has :explain."""
    by_path = server_of_path(path)
    is_v1 = by_path is not None and by_path.kind == "tfserving"
    return KSERVE_V1 if is_v1 and urls.read_route(path).verb == "explain" else None


class Rival(NamedTuple):
    """A server that may stand where another was guessed."""

    title: str
    server: Server
    model: Model | None = None  # without inputs, where a server's rules hang on how its models describe themselves


def rivals_of(guessed: Server | None) -> list[Rival]:
    """The other servers whose paths and bodies look like those of the guessed one."""
    if guessed is None:
        return [Rival("a service such as BentoML", UNKNOWN.before(None))]
    if guessed.kind == "tfserving":
        return [Rival("KServe", KSERVE_V1.before(None))]
    if guessed.kind == "triton":
        from servedebug.servers.kserve.metadata import ANY_MODEL

        return [Rival("MLServer", SERVERS["mlserver"]), Rival("KServe", SERVERS["kserve"], ANY_MODEL)]
    return []


def front_by_body(identity: Identity, body: bytes) -> Front | None:
    """KServe's Python server has both of its protocols on one port. With no path given, the body says which."""
    if identity.kind != "kserve":
        return None
    from servedebug.servers.kserve.metadata import calls_itself_kserve

    if not calls_itself_kserve(identity):
        return None
    ends = body[:_HEAD] + body[-_HEAD:]
    has_tensors = b"inputs" in ends and re.search(rb"\b(shape|datatype)\W{0,4}:", ends) and b"instances" not in ends
    return None if has_tensors else KSERVE_V1
