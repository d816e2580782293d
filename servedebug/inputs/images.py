"""Photos as payloads. They stay files until the signature says what the model takes."""

from __future__ import annotations

import os
import sys
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from servedebug.core import dtypes
from servedebug.core.advice import input_file, option, switch
from servedebug.core.binary import image_format
from servedebug.core.errors import UsageError
from servedebug.core.findings import Effect, Finding
from servedebug.core.model import Signature, TensorSpec
from servedebug.core.payload import Data, Files, Payload
from servedebug.core.pixels import PhotoOptions, layout_of
from servedebug.core.text import listing, quote
from servedebug.formats.files import read_bytes

if TYPE_CHECKING:
    from servedebug.core.values import Array

SUFFIXES = ("jpg", "jpeg", "png", "webp", "gif", "bmp", "tif", "tiff", "heic", "avif")
_TIFF_MARKS = (b"II*\0", b"MM\0*")
_UNDECODED_SHAPES = ((-1,), (-1, -1), (1, -1))


def is_image(data: bytes) -> bool:
    return image_format(data) is not None or data.startswith(_TIFF_MARKS)


def read(data: bytes, label: str) -> Payload:
    return Payload(label, "image", data=Data({None: Files([data], (label,))}), start=None)


def from_object(value: Any) -> Files | None:
    """A PIL image, the Path of an image, or a list of either. None for anything else."""
    items = [value]
    if isinstance(value, (list, tuple)):
        items = list(value)
    if not items or not all(_is_pil_image(item) or _is_image_path(item) for item in items):
        return None
    contents, names = zip(*map(_as_file, items))
    return Files(list(contents), names)


def _is_pil_image(value: Any) -> bool:
    pillow = sys.modules.get("PIL.Image")  # whoever holds an image has imported it
    return pillow is not None and isinstance(value, pillow.Image)


def _is_image_path(value: Any) -> bool:
    return isinstance(value, os.PathLike) and _has_image_suffix(os.fspath(value))


def _has_image_suffix(path: str) -> bool:
    return os.path.splitext(path)[1][1:].lower() in SUFFIXES


def _as_file(item: Any) -> tuple[bytes, str]:
    if isinstance(item, os.PathLike):
        return read_bytes(os.fspath(item)), os.fspath(item)
    from servedebug.formats.images.decoding import as_png

    return as_png(item, "the PIL image"), "the PIL image"


def prepared(payload: Payload, signature: Signature | None, options: PhotoOptions) -> Payload:
    """The payload with each photo in the form that its input takes, and a note of what was done."""
    data = payload.data
    if data is None or not any(map(holds_photos, data.columns.values())):
        if options != PhotoOptions():
            raise UsageError(
                f"{option('--normalize')}, {option('--fit')} and {switch('--bgr')} are for photos, "
                f"and {payload.label} has none. Drop them."
            )
        return payload
    columns: dict[str | None, Any] = {}
    notes: list[Finding] = []
    for name, value in data.columns.items():
        if holds_photos(value):
            spec = _input_for(name, signature)
            if spec is not None:
                name = name or spec.name
            value = _for_input(value, spec, options, notes)
        columns[name] = value
    return replace(payload, data=data._replace(columns=columns), findings=[*payload.findings, *notes])


def holds_photos(value: Any) -> bool:
    """A photo's suffix counts too, so that a damaged one is refused as a photo."""
    if not isinstance(value, Files):
        return False
    return any(map(is_image, value.contents)) or any(map(_has_image_suffix, value.names))


def _input_for(name: str | None, signature: Signature | None) -> TensorSpec | None:
    from servedebug.diagnosis.names import by_spelling

    if signature is None or not signature.inputs:
        return None
    if spec := signature.input(name) or signature.input(None):
        return spec
    if name is not None:
        guess = by_spelling(name, list(signature.inputs))  # so that a wrong name is the only fault
        return guess[0] if guess else None
    for candidates in (
        [spec for spec in signature.inputs if layout_of(spec.shape or ())],
        [spec for spec in signature.inputs if spec.dtype in ("bytes", "file")],
    ):
        if len(candidates) == 1:
            return candidates[0]
    names = listing(spec.name for spec in signature.inputs)
    raise UsageError(f"which input takes the photo? The model has {names}. Pass it as {input_file()}.")


def _for_input(files: Files, spec: TensorSpec | None, options: PhotoOptions, notes: list[Finding]) -> Files | Array:
    if spec is None or spec.dtype not in dtypes.SIZES:
        if options != PhotoOptions():
            message = (
                f"{option('--normalize')}, {option('--fit')} and {switch('--bgr')} weren't applied, "
                "as no input is known to take pixels"
            )
            notes.append(_note(message, "The file's own bytes were used, for the model to decode.", spec))
        return files
    if spec.dtype == "uint8" and spec.shape in _UNDECODED_SHAPES:
        message = f"{quote(spec.name)} is a list of uint8, so it got the file's own bytes, undecoded and unscaled"
        notes.append(_note(message, "That is what a model that decodes images itself takes.", spec))
        return _undecoded(files, spec)
    from servedebug.formats.images.tensors import as_tensor

    tensor, accounts = as_tensor(files, spec, options)
    for account in accounts:
        notes.append(_note(account, "Your own client has to do the same, and as the model was trained.", spec))
    return tensor


def _undecoded(files: Files, spec: TensorSpec) -> Array:
    import numpy as np

    rows = [np.frombuffer(content, np.uint8) for content in files.contents]
    if len(rows) > 1:
        raise UsageError(f"{quote(spec.name)} takes a file's bytes, and files differ in length. Send one a request.")
    if spec.shape == (-1,):
        return rows[0]
    return rows[0][None]


def _note(message: str, help: str, spec: TensorSpec | None) -> Finding:
    return Finding("converted", Effect.NOTE, message, help, cause="photo", tensor=spec.name if spec else None)
