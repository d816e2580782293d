"""Values that pass every check, and are probably not what was meant."""

import base64
import binascii
import re
from math import prod

import numpy as np

from servedebug.core.advice import input_file
from servedebug.core.binary import image_format
from servedebug.core.findings import Effect
from servedebug.core.packed_strings import PackedStrings
from servedebug.core.repairs import Change, repair
from servedebug.core.request import Request, Tensor
from servedebug.core.shapes import fits
from servedebug.core.text import quote
from servedebug.core.values import BOOL, FLOAT, INT, Array, Values
from servedebug.diagnosis import tokens

_UNLESS_IT_DECODES = "If the model decodes base64 itself, ignore this."
_FEWEST_PICTURE_AXES = 3
_MOST_AXES = 4  # of a picture or a mask
_BASE64 = re.compile(rb"(?:data:[\w/+.-]+;base64,)?([A-Za-z0-9+/]+={0,2})")
_BASE64_IMAGE_STARTS = (b"iV", b"/9", b"R0", b"Uk", b"Qk", b"da")  # PNG, JPEG, GIF, WebP, BMP, and a data: URL
_SURROGATE = re.compile("[\ud800-\udfff]")
_IMAGE_PATH = re.compile(r"[^\n]{1,2000}\.(png|jpe?g|gif|bmp|webp)", re.I)
_WANTS_IMAGE = re.compile(r"image|img|jpe?g|png|photo", re.I)
_WANTS_TEXT = re.compile(r"b64|base64|url|uri|path|file_?name", re.I)

_FAULTS = {
    "bare-base64": ("undecoded-base64", "has base64 text, which {server} passes to the model undecoded", ""),
    "base64-twice": ("undecoded-base64", "has an image that is still base64 when the model gets it", "Encode it once."),
    "not-utf-8": (
        "invalid-text",
        "has text that isn't valid UTF-8",
        "Save the request as UTF-8, and cut text only between characters.",
    ),
    "path-for-image": (
        "suspect-values",
        "has an image's path, not its contents",
        f"Send the file's bytes: `{input_file()}` does.",
    ),
    "cut-image": ("suspect-values", "has a PNG image that is cut short", "Read the whole file, in binary mode."),
}


def check(request: Request, tensor: Tensor) -> None:
    values = tensor.values
    dtype = tensor.spec.dtype if tensor.spec else tensor.dtype
    if values is None:
        return
    if dtype == "bytes" and tensor.spec and tensor.spec.features:
        from servedebug.diagnosis import features

        features.check_serialized(request, tensor)
    elif dtype == "bytes":
        _strings(request, tensor, values)
    elif _are_integer_bytes(values):
        request.warn(
            "suspect-values",
            f"every value of {quote(tensor.label)} is below 1e-37, as when integers' bytes are read as floats",
            f'Use astype("{dtype}") before tobytes().',
            cause="integer-bytes",
            tensor=tensor.key,
            path=tensor.entry,
        )
    elif (_may_be_a_picture(tensor) or may_be_a_mask(tensor)) and (array := _whole_array(tensor, values)) is not None:
        from servedebug.diagnosis import images, masks

        images.check(request, tensor, array, dtype)
        masks.check(request, tensor, array)


def looks_closely(tensor: Tensor) -> bool:
    """Whether even ordinary numbers or words may get a finding here. A mask is the caller's to know about."""
    return _may_be_a_picture(tensor) or _WANTS_IMAGE.search(tensor.label) is not None


def _may_be_a_picture(tensor: Tensor) -> bool:
    return len(tensor.shape or ()) >= _FEWEST_PICTURE_AXES


def may_be_a_mask(tensor: Tensor) -> bool:
    return tokens.is_token_mask(tensor.spec.name if tensor.spec else tensor.label)


def _are_integer_bytes(values: Values) -> bool:
    numbers = values.numbers
    if not (values.typed and numbers.dtype.kind == "f" and numbers.itemsize >= 4 and values.extent):
        return False
    return bool(0 < max(map(abs, values.extent)) < np.finfo(numbers.dtype).tiny)


def _whole_array(tensor: Tensor, values: Values) -> Array | None:
    """The numbers in their shape, unless that shape or a value is itself at fault."""
    shape = tensor.shape
    if shape is None or values.ragged or not 0 < values.count == prod(shape) or len(shape) > _MOST_AXES:
        return None
    if not values.present <= {INT, FLOAT, BOOL} or values.numbers.dtype.kind == "c":
        return None
    if tensor.spec and not fits(shape, tensor.spec.shape):
        return None
    return values.numbers.reshape(shape)


def decoded_base64(value: str | bytes) -> bytes | None:
    """The bytes behind text that is evidently base64, and not a word that happens to use its alphabet."""
    data = value.encode("ascii", "replace") if isinstance(value, str) else value
    match = _BASE64.fullmatch(data.replace(b"\n", b"")) if len(data) >= 8 else None
    if not match or len(match[1]) % 4:
        return None
    try:
        decoded = base64.b64decode(match[1])
    except binascii.Error:
        return None
    return decoded if data.rstrip().endswith(b"=") or image_format(decoded) else None


def _fault(value: object, wants_image: bool, wants_text: bool) -> str | None:
    """The flags say what the input's name suggests. Most values are prose, which a space tells from base64."""
    if isinstance(value, str):
        if not value.isascii() and _SURROGATE.search(value):
            return "not-utf-8"
        if wants_text:
            return None
        if wants_image and _IMAGE_PATH.fullmatch(value):
            return "path-for-image"
        if " " not in value and decoded_base64(value) is not None:
            return "bare-base64"
    if isinstance(value, bytes):
        if wants_image and image_format(value) == "PNG" and b"IEND" not in value:
            return "cut-image"
        if not wants_text and b" " not in value and image_format(decoded_base64(value) or b""):
            return "base64-twice"
    return None


def _server_decodes(tensor: Tensor) -> bool:
    """Whether the request or the model's metadata declares the input as base64, for the server to decode."""
    declared = (tensor.spec and tensor.spec.parameters) or {}
    return (tensor.parameters.get("content_type") or declared.get("content_type")) == "base64"


def _strings(request: Request, tensor: Tensor, values: Values) -> None:
    found: dict[str, list[int]] = {}
    wants_image, wants_text = (bool(pattern.search(tensor.label)) for pattern in (_WANTS_IMAGE, _WANTS_TEXT))
    strings = values.others
    if isinstance(strings, PackedStrings) and not wants_image:
        strings = strings.starting_with(_BASE64_IMAGE_STARTS)
    for index, value in strings.items():
        if cause := _fault(value, wants_image, wants_text):
            found.setdefault(cause, []).append(index)
    for cause, places in found.items():
        code, message, help = _FAULTS[cause]
        if code == "undecoded-base64" and _server_decodes(tensor):
            continue
        decode = repair(
            f"decoded the base64 in {quote(tensor.label)}", Change(tensor.name, "decode_base64"), safe=False
        )
        request.add(
            code,
            Effect.ALTERED,
            f"{quote(tensor.label)} {message.format(server=request.rules.server)}",
            help or request.rules.bytes_help or "Send the bytes themselves.",
            hedge="" if help else _UNLESS_IT_DECODES,
            cause=cause,
            tensor=tensor.key,
            path=tensor.path_of(values.path_of(places[0])),
            count=len(places),
            repair=decode if code == "undecoded-base64" and len(places) == values.count else None,
        )
