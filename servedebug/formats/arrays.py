"""NumPy files, read without unpickling and without trusting their headers' sizes."""

import io
import json
import os
import zipfile
import zlib
from functools import lru_cache
from math import prod
from typing import IO, Any

import numpy as np

from servedebug.core import limits
from servedebug.core.errors import unreadable
from servedebug.core.values import Array, object_array
from servedebug.formats import files

_MAGIC = b"\x93NUMPY"
_LONGEST_HEAD = 1 << 17  # NumPy refuses a header long before this
_LARGE = 4 * limits.MIB  # from here on, NumPy asks the system for huge pages
_MALFORMED = (ValueError, EOFError, OSError, TypeError, SyntaxError, RuntimeError, zipfile.BadZipFile, zlib.error)


@lru_cache(64)
def _parsed(header: bytes, is_version_1: bool) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """Parsing takes longer than reading a small array, and a folder of saved answers repeats a few headers."""
    parse = np.lib.format.read_array_header_1_0 if is_version_1 else np.lib.format.read_array_header_2_0
    return parse(io.BytesIO(header))


def _read(file: IO[bytes], label: str, whole: bytes | memoryview | None = None) -> Array:
    """Given the file's `whole` bytes, the array is a view of them."""
    is_version_1 = np.lib.format.read_magic(file) == (1, 0)
    length = file.read(2 if is_version_1 else 4)
    shape, fortran, dtype = _parsed(length + file.read(int.from_bytes(length, "little")), is_version_1)
    if dtype.hasobject:
        raise unreadable(
            f"{label} holds pickled objects, which could run code. Save plain arrays; for text, use astype(str)."
        )
    data = file.read() if whole is None else memoryview(whole)[file.tell() :]
    if len(data) != prod(shape) * dtype.itemsize or not dtype.itemsize:
        raise ValueError("its data isn't as long as its header says")
    array: Array = np.frombuffer(data, dtype).reshape(shape, order="F" if fortran else "C")
    return array


def objects_of(entry: dict[str, Any]) -> Array:
    """An object array from its `shape` and its nested `data`, as we write them in JSON."""
    from servedebug.formats.json.strict import restored

    items = [entry["data"]]
    for _ in entry["shape"]:
        items = [inner for item in items for inner in item]
    return object_array([restored(item) for item in items]).reshape(tuple(entry["shape"]))


def large_npy(path: str) -> memoryview | None:
    """A large .npy file's bytes, in NumPy's memory, which fills in half the time. None for any other file."""
    if path == "-" or not os.path.isfile(path):
        return None
    with files.opened(path) as file:
        size = os.fstat(file.fileno()).st_size
        if not _LARGE <= size <= limits.FILE.value or file.read(len(_MAGIC)) != _MAGIC:
            return None
        file.seek(0)
        return np.fromfile(file, np.uint8).data.toreadonly()


def read_arrays(data: bytes | memoryview, label: str) -> dict[str | None, Array]:
    """The one array of a .npy file has no name."""
    from tokenize import TokenError

    try:
        if data[:2] != b"PK":
            return {None: _read(io.BytesIO(data[:_LONGEST_HEAD]), label, data)}
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            compressed = sum(member.file_size for member in archive.infolist() if member.compress_type)
            limits.DECOMPRESSED.enforce(compressed, f"{label}, decompressed,")
            arrays: dict[str | None, Array] = {}
            for name in archive.namelist():
                # Our own .npz files hold as JSON any strings that a NumPy array would change.
                if name.endswith(".json"):
                    arrays[name.removesuffix(".json")] = objects_of(json.load(archive.open(name)))
                else:
                    arrays[name.removesuffix(".npy")] = _read(archive.open(name), label)
    except (*_MALFORMED, KeyError, TokenError) as error:
        raise unreadable(
            f"{label} isn't a whole NumPy file ({str(error)[:80]}). Save it again with numpy.save() or savez()."
        ) from None
    return {None: arrays["arr_0"]} if list(arrays) == ["arr_0"] else arrays
