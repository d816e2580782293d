"""Answers as .npy and .npz files, which never need unpickling.

NumPy pads every string to the longest. A .npz compresses that padding away. Where the padding would be vast, or where
NumPy's strings can't hold the values, the member is NAME.json in place of NAME.npy.
"""

import io
from typing import IO, Any, BinaryIO

import numpy as np

from servedebug.core import dtypes, limits
from servedebug.core.advice import option
from servedebug.core.binary import as_bytes
from servedebug.core.errors import UsageError, unreadable
from servedebug.core.model import Signature
from servedebug.core.output import Kept, Output
from servedebug.core.result import Result
from servedebug.core.text import listing, quote
from servedebug.core.values import Array, object_array
from servedebug.decode.files import documents
from servedebug.decode.files.table import refuse_repeated_names
from servedebug.formats.json.strict import json_line, parsed_exactly
from servedebug.servers.outputs import text_or_bytes

_PIECE = limits.MIB  # padded strings are written and read this many bytes at a time
_MOST_PADDED = 256 * limits.MIB  # in one .npz, so that it stays well within what we agree to decompress
_MOST_WASTE = 64  # a .npy file may be this many times as large as its strings
_KEPT = b"kept"  # a member's comment is this, or the output's type
_OURS = b"servedebug"


class _Strings:
    """An output's values, as NumPy's strings of one width would hold them."""

    def __init__(self, data: Array) -> None:
        self.shape = data.shape
        self.items = data.reshape(-1).tolist()
        kinds = set(map(type, self.items))
        self.fit = kinds <= {str, bytes}
        if self.fit and bytes in kinds:
            self.items = list(map(as_bytes, self.items))
        kind, zero = ("S", b"\0") if bytes in kinds else ("U", "\0")
        self.fit = self.fit and not any(item.endswith(zero) for item in self.items)  # they would pass for padding
        lengths = list(map(len, self.items)) if self.fit else []
        self.dtype = np.dtype(f"{kind}{max(lengths, default=0) or 1}")
        self.padded = self.dtype.itemsize * len(self.items)
        self.is_wasteful = self.padded > _MOST_WASTE * sum(lengths) + _PIECE

    def write(self, file: IO[bytes]) -> None:
        _write_header(file, self.dtype, self.shape)
        step = max(_PIECE // self.dtype.itemsize, 1)
        for start in range(0, len(self.items), step):
            file.write(np.array(self.items[start : start + step], self.dtype).tobytes())


def _write_header(file: IO[bytes], dtype: np.dtype[Any], shape: tuple[int, ...]) -> None:
    np.lib.format.write_array_header_1_0(file, {"descr": dtype.str, "fortran_order": False, "shape": shape})


def write_array(result: Result, file: BinaryIO) -> None:
    require_one_output([output.name for output in result.outputs])
    (output,) = result.outputs
    if output.data.dtype != object:
        _write_header(file, output.data.dtype, output.shape)  # np.save can't write to a pipe
        file.write(np.ascontiguousarray(output.data).reshape(-1).view(np.uint8).data)
        return
    strings = _Strings(output.data)
    if not strings.fit:
        raise UsageError(f"a .npy file can't hold {quote(output.name)} exactly without pickling. Write a .npz.")
    if strings.is_wasteful:
        raise UsageError(
            f"a .npy file pads each string to the longest, so {quote(output.name)} would take {strings.padded:,} "
            "bytes. Write a .npz."
        )
    strings.write(file)


def require_one_output(names: list[str]) -> None:
    if len(names) != 1:
        raise UsageError(
            f"a .npy file holds one array. Pass {option('--output')} with one of {listing(names)}, or write a .npz."
        )


def write_archive(result: Result, file: BinaryIO) -> None:
    import zipfile

    refuse_repeated_names([*result.kept, *result.outputs])
    members = [(Output(column.name, "object", column.items), _KEPT) for column in result.kept]
    members += [(output, output.dtype.encode()) for output in result.outputs]
    room = _MOST_PADDED
    with zipfile.ZipFile(file, "w") as archive:
        archive.comment = _OURS
        for output, comment in members:
            strings = _Strings(output.data) if output.data.dtype == object else None
            as_json = strings is not None and (not strings.fit or (strings.is_wasteful and strings.padded > room))
            info = zipfile.ZipInfo(output.name + (".json" if as_json else ".npy"))
            info.comment = comment
            if strings and strings.is_wasteful and not as_json:
                info.compress_type = zipfile.ZIP_DEFLATED
                room -= strings.padded
            with archive.open(info, "w", force_zip64=True) as member:
                if as_json:
                    member.write(json_line(output.to_dict()).encode())
                elif strings:
                    strings.write(member)
                else:
                    np.save(member, output.data, allow_pickle=False)


def read(data: bytes, signature: Signature | None) -> Result:
    from servedebug.formats.arrays import read_arrays

    if data.startswith(b"PK") and data.endswith(_OURS):
        return _read_own_archive(data)
    only_name = signature.outputs[0].name if signature and len(signature.outputs) == 1 else "output"
    return Result([_output(name or only_name, array) for name, array in read_arrays(data, "the response").items()])


def _read_own_archive(data: bytes) -> Result:
    import zipfile
    import zlib

    result = Result()
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            compressed = sum(info.file_size for info in archive.infolist() if info.compress_type)
            limits.DECOMPRESSED.enforce(compressed, "the response, decompressed,")
            for info in archive.infolist():
                with archive.open(info) as member:
                    output = _read_member(member, info.filename, bool(info.compress_type))
                if info.comment == _KEPT:
                    result.kept.append(Kept(output.name, output.data.astype(object)))
                    continue
                if (info.comment, output.dtype) == (b"bfloat16", "float32"):
                    output.dtype = "bfloat16"
                result.outputs.append(output)
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError) as error:
        raise ValueError(error) from None
    return result


def _read_member(member: IO[bytes], filename: str, is_compressed: bool) -> Output:
    from servedebug.formats.arrays import read_arrays

    if filename.endswith(".json"):
        return documents.output_of(parsed_exactly(member.read()))
    name = filename.removesuffix(".npy")
    if not is_compressed:
        return _output(name, read_arrays(member.read(), "the response")[None])
    # Only padded strings are compressed. Read in pieces, they never take more memory than their text.
    np.lib.format.read_magic(member)
    shape, _, dtype = np.lib.format.read_array_header_1_0(member)
    if dtype.kind not in "US" or not dtype.itemsize:
        raise ValueError(f"{quote(name)} is compressed, and holds no strings")
    items: list[str | bytes] = []
    while piece := member.read(max(_PIECE // dtype.itemsize, 1) * dtype.itemsize):
        items += map(text_or_bytes, np.frombuffer(piece, dtype).tolist())
    return Output(name, "bytes", object_array(items).reshape(shape))


def _output(name: str, array: Array) -> Output:
    if array.dtype.kind in "US":
        texts = object_array([text_or_bytes(item) for item in array.reshape(-1).tolist()])
        return Output(name, "bytes", texts.reshape(array.shape))
    if array.dtype.kind not in "iufbc" or array.dtype.name not in dtypes.SIZES:
        raise unreadable(f"{quote(name)} is {array.dtype}, which no server returns. Save numbers or text.")
    return Output(name, array.dtype.name, array.astype(array.dtype.newbyteorder("="), copy=False))
