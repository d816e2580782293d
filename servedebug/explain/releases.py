"""The server's release, as its log or the user gives it, for the errors that come of two releases that don't fit."""

import re
from dataclasses import replace

from servedebug.core.advice import marked
from servedebug.core.cause import Cause
from servedebug.explain.patterns import RELEASES_DIFFER

KEYWORDS = ("server_version", "triton server version", "nvidia release", "tritonserver:")
_BANNER = re.compile(
    r"(?:\| server_version +\||Triton Server Version) ([12]\.\d{1,3})|"
    r"(?:NVIDIA Release |tritonserver:)(\d\d\.\d\d)"
)


def release_in(text: str) -> str | None:
    banner = _BANNER.search(text)
    return banner[1] or banner[2] if banner else None


def with_release(cause: Cause, release: str | None) -> Cause:
    if cause.cause != RELEASES_DIFFER or release is None:
        return cause
    return replace(cause, message=f"{marked(cause.message)}. The server is Triton {release}")
