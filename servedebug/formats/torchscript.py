"""What a TorchScript model's `forward` takes and returns, read without PyTorch and without unpickling."""

import ast
import pickletools
import re
import zipfile
import zlib
from typing import BinaryIO, Literal, NamedTuple

from servedebug.core.limits import MIB

_MOST_BYTES = 16 * MIB  # of one source file in the archive
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, RuntimeError, NotImplementedError)


class ForwardArgument(NamedTuple):
    name: str
    type: str  # as written, such as Tensor or Dict[str, Tensor]


class TorchFile(NamedTuple):
    kind: Literal["torchscript", "checkpoint", "cut-off", "unknown"]
    arguments: tuple[ForwardArgument, ...] | None = None  # None where they can't be read
    returns: str | None = None  # as written, such as Tuple[Tensor, List[str]]


def read_torch_file(file: BinaryIO) -> TorchFile:
    head = file.read(4)
    if head[:2] in (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"):  # a bare pickle, as before PyTorch 1.6
        return TorchFile("checkpoint")
    if head != b"PK\x03\x04":
        return TorchFile("unknown")
    try:
        if not zipfile.is_zipfile(file):
            return TorchFile("cut-off")
        with zipfile.ZipFile(file) as archive:
            members = {name.partition("/")[2]: name for name in archive.namelist()}  # all lie in one folder
            if "data.pkl" not in members:
                return TorchFile("unknown")
            if "constants.pkl" not in members:
                return TorchFile("checkpoint")
            return _with_forward(_forward_header(archive, members))
    except _DAMAGE:
        return TorchFile("unknown")


def _forward_header(archive: zipfile.ZipFile, members: dict[str, str]) -> str:
    with archive.open(members["data.pkl"]) as pickled:
        start = pickled.read(4096)
    # The pickle starts with the model's class, as "__torch__.package.module Class".
    root = next((str(text) for opcode, text, _ in pickletools.genops(start) if opcode.name == "GLOBAL"), "")
    module, _, class_name = root.partition(" ")
    member = members.get(f"code/{module.replace('.', '/')}.py")
    if member is None:
        return ""
    with archive.open(member) as code:
        source = code.read(_MOST_BYTES).decode(errors="replace")
    body = source.partition(f"class {class_name}(")[2].partition("\nclass ")[0]
    header = re.match(r"[^)]{0,100000}\) -> [^\n]{1,10000}:", body.partition("\n  def forward(")[2])
    return header[0] if header else ""


def _with_forward(header: str) -> TorchFile:
    try:
        function = ast.parse(f"def forward({header} pass").body[0]
    except (SyntaxError, MemoryError):
        return TorchFile("torchscript")
    if not isinstance(function, ast.FunctionDef) or function.returns is None:
        return TorchFile("torchscript")
    after_self = function.args.args[1:]
    arguments = tuple(
        ForwardArgument(each.arg, ast.unparse(each.annotation or ast.Name("Tensor"))) for each in after_self
    )
    return TorchFile("torchscript", arguments, ast.unparse(function.returns))
