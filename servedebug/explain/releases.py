"""The server's release, as its log or the user gives it, for the errors that come of two releases that don't fit."""

import re
from dataclasses import replace

from servedebug.core.advice import marked
from servedebug.core.cause import Cause
from servedebug.explain.patterns import RELEASES_DIFFER
from servedebug.servers.releases import image_of, parse_release, release_title, tag_of

KEYWORDS = ("server_version", "triton server version", "nvidia release", "tritonserver:", "tensorflow modelserver:")
_TAG = re.compile(r"(?:NVIDIA Release |tritonserver:)(2\d\.\d\d)\b")
_TRITONS_NUMBER = re.compile(r"(?:\| server_version +\||Triton Server Version) ([12]\.\d{1,3})")
_TFSERVINGS_NUMBER = re.compile(r"TensorFlow ModelServer: ([12]\.\d{1,3})")

# The TensorRT-LLM in each trtllm-python-py3 image, from the table of compatibility in Triton's manual.
_TENSORRT_LLM = {
    "0.9.0": "24.04 24.05",
    "0.10.0": "24.06",
    "0.11.0": "24.07",
    "0.12.0": "24.08",
    "0.13.0": "24.09",
    "0.14.0": "24.10",
    "0.15.0": "24.11",
    "0.16.0": "24.12",
    "0.17.0": "25.01 25.02",
    "0.18.0": "25.03",
    "0.18.2": "25.04",
    "0.19.0": "25.05",
    "0.20.0": "25.06 25.07",
    "0.21.0": "25.08",
    "1.0.0": "25.09 25.10",
    "1.0.3": "25.11",
    "1.1.0": "25.12 26.01 26.02",
    "1.2.0": "26.03",
    "1.2.1": "26.04 26.05 26.06 26.07",
}


def release_in(text: str) -> str | None:
    """From a banner. Triton's is given as its container's tag, which tells it from another server's number."""
    if tag := _TAG.search(text):
        return tag[1]
    if number := _TRITONS_NUMBER.search(text):
        return as_tag(number[1])
    number = _TFSERVINGS_NUMBER.search(text)
    return number[1] if number else None


def as_tag(release_of_triton: str) -> str:
    release = parse_release(release_of_triton)
    if release is None or image_of(release_of_triton):
        return release_of_triton
    return tag_of(release) or release_of_triton


def with_release(cause: Cause, release: str | None) -> Cause:
    if cause.cause != RELEASES_DIFFER or release is None:
        return cause
    image = image_of(release)
    if image is None:
        return replace(cause, message=f"{marked(cause.message)}. The server's release is {release}")
    server = release_title(image.release)
    shipped = next((version for version, tags in _TENSORRT_LLM.items() if tag_of(image.release) in tags.split()), None)
    if shipped and "TensorRT-LLM" in cause.message:
        server += f", whose image has TensorRT-LLM {shipped}"
    return replace(cause, message=f"{marked(cause.message)}. The server is {server}")


def rules_out(cause: Cause, release: str | None) -> bool:
    """Whether the cause needs an older Triton than this one."""
    known = parse_release(release)
    return known is not None and cause.cause == "older-release" and known >= (2, 51)
