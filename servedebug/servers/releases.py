"""Triton's releases: their container tags, the backends in each image, and what their ONNX Runtime takes."""

import re
from typing import NamedTuple

from servedebug.core.advice import option
from servedebug.core.errors import UsageError
from servedebug.core.text import quote

Release = tuple[int, int]
LAST_WITH_TENSORFLOW: Release = (2, 55)
NEWEST_LISTED: Release = (2, 72)

_MONTHLY_TAGS = [f"{year}.{month:02}" for year in range(20, 40) for month in range(1, 13)]
# From 20.06, each month's tag is the next release. There was no 21.01, and 25.07 is a patch of 25.06.
_TAGS = [tag for tag in _MONTHLY_TAGS if tag >= "20.06" and tag not in ("21.01", "25.07")]
_RELEASES: dict[str, Release] = {
    **{tag: (2, minor) for minor, tag in enumerate(_TAGS)},
    "25.07": (2, 59),
    "20.03": (1, 12),
    "20.03.1": (1, 13),
    "20.06-v1": (1, 14),
    "20.07-v1": (1, 15),
}
_TAG = re.compile(
    r"(?:.*:|r)?(?P<month>[23][0-9]\.[01][0-9])(?P<patch>\.[0-9]{1,2})?(?P<v1>-v1)?(?:-(?P<kind>[\w.-]+))?"
)
_NUMBER = re.compile(r"v?(1?[0-9])\.([0-9]{1,4})(?![0-9])")

_PY3_SINCE: dict[str, Release] = {"openvino": (2, 8), "fil": (2, 11)}
_IMAGE_BACKENDS = {
    "py3": {"tensorrt", "onnxruntime", "pytorch", "tensorflow", "python", "dali", *_PY3_SINCE},
    "pyt-python-py3": {"pytorch", "python"},
    "tf2-python-py3": {"tensorflow", "python"},
    "vllm-python-py3": {"vllm", "python"},
    "trtllm-python-py3": {"tensorrtllm", "python"},
}


class OnnxLimits(NamedTuple):
    """The highest numbers that a model may have."""

    ir_version: int
    opset: int
    ml_opset: int

    def takes(self, model: "OnnxLimits") -> bool:
        return all(needed <= limit for needed, limit in zip(model, self))


# Each holds from its release until the next one listed.
_ONNX_LIMITS: dict[Release, OnnxLimits] = {
    (1, 12): OnnxLimits(6, 11, 2),
    (2, 0): OnnxLimits(7, 12, 2),
    (2, 7): OnnxLimits(7, 13, 2),
    (2, 11): OnnxLimits(7, 14, 2),
    (2, 15): OnnxLimits(8, 15, 2),
    (2, 22): OnnxLimits(8, 16, 3),
    (2, 24): OnnxLimits(8, 17, 3),
    (2, 32): OnnxLimits(8, 18, 3),
    (2, 34): OnnxLimits(9, 19, 3),
    (2, 44): OnnxLimits(9, 20, 4),
    (2, 46): OnnxLimits(10, 21, 5),
    (2, 56): OnnxLimits(10, 22, 5),
    (2, 60): OnnxLimits(11, 23, 5),
    (2, 66): OnnxLimits(13, 25, 5),
    (2, 71): OnnxLimits(13, 26, 5),
}


class TritonImage(NamedTuple):
    """One of NVIDIA's tritonserver images."""

    tag: str
    release: Release
    backends: frozenset[str] | None  # None where they aren't established


def image_of(tag: str) -> TritonImage | None:
    """From a tag such as 24.08-trtllm-python-py3, with or without the image's name."""
    match = _TAG.fullmatch(tag.strip())
    if match is None:
        return None
    month, kind = match["month"], match["kind"]
    release = _RELEASES.get(month + (match["v1"] or match["patch"] or "")) or _RELEASES.get(month)
    if release is None:
        return None
    backends = None
    if kind in _IMAGE_BACKENDS:
        backends = frozenset(name for name in _IMAGE_BACKENDS[kind] if _is_shipped(name, release))
    return TritonImage(tag.strip().rpartition(":")[2], release, backends)


def _is_shipped(backend: str, release: Release) -> bool:
    if backend == "tensorflow":
        return release <= LAST_WITH_TENSORFLOW
    return release >= _PY3_SINCE.get(backend, release)


def tag_with(backend: str, release: Release) -> str | None:
    """The tag of the image nearest to a release that has the backend. None for a backend that no image has."""
    kind = next((kind for kind, backends in _IMAGE_BACKENDS.items() if backend in backends), None)
    if kind is None:
        return None
    if backend == "tensorflow":
        release = min(release, LAST_WITH_TENSORFLOW)
    since = _PY3_SINCE | {"vllm": (2, 39), "tensorrtllm": (2, 39)}
    return f"{tag_of(max(release, since.get(backend, release)))}-{kind}"


def parse_release(text: str | None) -> Release | None:
    """From any server's own number, such as 2.51.0, or from the tag of a Triton container, such as 24.10."""
    if image := image_of(text or ""):
        return image.release
    match = _NUMBER.match((text or "").strip())
    return (int(match[1]), int(match[2])) if match else None


def stated_release(text: object) -> Release:
    """The release that a user names."""
    if isinstance(text, str) and (image_of(text) or re.fullmatch(r"\s*v?[0-9.]+\s*", text)):
        release = parse_release(text)
        if release:
            return release
    raise UsageError(
        f'{option("--server-version")} takes a release such as "2.51", or a container\'s tag such as "24.10", '
        f"and {quote(text)} is neither."
    )


def release_text(release: Release) -> str:
    return f"{release[0]}.{release[1]}"


def tag_of(release: Release) -> str | None:
    return next((tag for tag, each in _RELEASES.items() if each == release), None)


def release_title(release: Release) -> str:
    """Such as "Triton 2.51 (24.10)"."""
    tag = tag_of(release)
    return f"Triton {release_text(release)}" + (f" ({tag})" if tag else "")


def onnx_limits(release: Release) -> OnnxLimits:
    """A release after NEWEST_LISTED takes at least these."""
    since = max((each for each in _ONNX_LIMITS if each <= release), default=min(_ONNX_LIMITS))
    return _ONNX_LIMITS[since]


def first_tag_for(ir_version: int = 0, opset: int = 0, ml_opset: int = 0) -> str | None:
    """The first container whose ONNX Runtime takes such a model. None if no listed one does."""
    model = OnnxLimits(ir_version, opset, ml_opset)
    return next((tag_of(release) for release, limits in _ONNX_LIMITS.items() if limits.takes(model)), None)
