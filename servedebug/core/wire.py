"""Bytes as they travel, and where they go."""

from collections.abc import Mapping
from typing import Any, NamedTuple

HEADER_LENGTH = "Inference-Header-Content-Length"
CONTENT_ENCODING = "Content-Encoding"
CONTENT_TYPE = "Content-Type"
JSON_HEADERS = {CONTENT_TYPE: "application/json"}
INFERENCE_RPCS = ("ModelInfer", "Predict", "Classify", "Regress")
_BODY_HEADERS = {name.lower() for name in (HEADER_LENGTH, CONTENT_ENCODING, CONTENT_TYPE)}


def describes_body(header: str) -> bool:
    return header.lower() in _BODY_HEADERS


def header_of(headers: Mapping[str, str], name: str) -> str | None:
    wanted = name.lower()
    for key, value in headers.items():
        if key.lower() == wanted:
            return value
    return None


def merged(headers: Mapping[str, str], changes: Mapping[str, str | None]) -> dict[str, str]:
    """Headers with changes applied, ignoring letter case; None removes one."""
    changed = {name.lower() for name in changes}
    kept = {name: value for name, value in headers.items() if name.lower() not in changed}
    return kept | {name: value for name, value in changes.items() if value is not None}


class Wire(NamedTuple):
    """A request. `path` is None until a URL names one, and `rpc` is set for a protobuf message."""

    body: bytes
    headers: Mapping[str, str] = {}
    path: str | None = None
    method: str = "POST"
    rpc: str | None = None
    to_grpc: bool = False  # JSON that will be converted for a gRPC port, so that HTTP's own limits don't apply
    # The large JSON arrays that a repair copied into the body, so that judging it needn't read them again.
    blocks: tuple[Any, ...] = ()

    def header(self, name: str) -> str | None:
        return header_of(self.headers, name)


class Reply(NamedTuple):
    """A response. gRPC statuses are mapped onto HTTP's, with their details as the body."""

    body: bytes
    headers: Mapping[str, str] = {}
    status: int | None = None
    rpc: str | None = None

    def header(self, name: str) -> str | None:
        return header_of(self.headers, name)


class Route(NamedTuple):
    """What a URL or the flags ask for. `version` may be a label."""

    model: str | None = None
    version: str | None = None
    signature: str | None = None
    verb: str | None = None
    server_version: str | None = None  # the release that is to load a model on disk
