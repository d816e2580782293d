"""Unpacking a model.tar.gz into a temporary folder, and never outside it."""

import gzip
import os
import shutil
import tarfile
import zlib
from typing import IO, Any

from servedebug.core import limits
from servedebug.core.errors import UsageError, unreadable
from servedebug.core.progress import progress
from servedebug.core.text import quote
from servedebug.formats.compression import compression_of
from servedebug.formats.files import opened

MOST_MEMBERS = 100_000
_LARGEST_HEADER = 4 * limits.MIB  # tarfile holds a member's header in memory


class _Metered:
    """A stream that refuses to give more than it has been granted."""

    def __init__(self, stream: Any, label: str) -> None:
        self.stream, self.label, self.granted = stream, label, _LARGEST_HEADER

    def read(self, size: int) -> bytes:
        self.granted -= size
        if self.granted < 0:
            raise unreadable(f"{self.label} has a header of over {_LARGEST_HEADER:,} bytes. Pack it again with tar.")
        return bytes(self.stream.read(size))


def unpack(path: str, folder: str) -> None:
    try:
        with opened(path) as file:
            is_gzip = compression_of(file.read(2)) == "gzip"
            file.seek(0)
            stream: Any = _Metered(gzip.GzipFile(fileobj=file) if is_gzip else file, path)
            with tarfile.open(fileobj=stream, mode="r|") as archive:
                _unpack_members(archive, stream, os.path.realpath(folder))
    except (tarfile.TarError, EOFError, zlib.error, ValueError, RecursionError) as error:
        raise unreadable(f"{path} is cut short or damaged: {error}. Copy or pack it again.") from None


def _unpack_members(archive: tarfile.TarFile, stream: _Metered, folder: str) -> None:
    label, size, links = stream.label, 0, []
    with progress("B") as advance:
        for count, member in enumerate(archive):
            size += max(member.size, 0) + len(member.name)
            limits.UNPACKED.enforce(size, f"what {label} holds")
            if count >= MOST_MEMBERS:
                raise UsageError(
                    f"{label} has over {MOST_MEMBERS:,} files. Unpack it, and name the folder.", "over-limit"
                )
            stream.granted = member.size + _LARGEST_HEADER
            target = _inside(folder, os.path.join(folder, member.name), member, label)
            os.makedirs(target if member.isdir() else os.path.dirname(target), exist_ok=True)
            if member.issym() or member.islnk():
                links.append((member, target))
            elif member.isfile() and (content := archive.extractfile(member)):
                _write(content, target)
                advance(member.size)
    # Links come last, so that no file is written through one.
    for member, target in links:
        start = os.path.dirname(target) if member.issym() else folder
        _inside(folder, target, member, label)
        if not os.path.lexists(target):
            os.symlink(_inside(folder, os.path.join(start, member.linkname), member, label), target)


def _write(content: IO[bytes], target: str) -> None:
    with open(target, "wb") as file:
        shutil.copyfileobj(content, file)


def _inside(folder: str, path: str, member: tarfile.TarInfo, label: str) -> str:
    real = os.path.realpath(path)
    if real != folder and not real.startswith(folder + os.sep):
        raise unreadable(
            f"{quote(member.name)} in {label} leads outside the archive. Pack it again with relative paths, "
            "and with tar --dereference if it has links."
        )
    return real
