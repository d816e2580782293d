"""config.pbtxt with every rule that reads it, and the readers of the model files beside it."""

import io
import tempfile
from contextlib import suppress
from pathlib import Path

from servedebug.core.errors import ServedebugError
from servedebug.describe.api import describe
from servedebug.formats.torchscript import read_torch_file
from servedebug.lint.api import lint


def _examine(files: dict[str, bytes]) -> None:
    with tempfile.TemporaryDirectory() as root:
        for name, data in files.items():
            path = Path(root, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
        for report in lint(root):
            str(report)
        with suppress(ServedebugError):
            describe(root)


def triton_config(data: bytes) -> None:
    from tests.support.repositories import CONFIG, LOADING, PYTHON

    (onnx,) = (LOADING / "repos/r141").glob("*/1/model.onnx")
    step = {"wide/config.pbtxt": CONFIG.encode(), "wide/1/model.py": PYTHON.encode()}
    _examine(step | {"m/config.pbtxt": data, "m/1/model.onnx": onnx.read_bytes(), "m/1/model.py": PYTHON.encode()})


def python_model(data: bytes) -> None:
    _examine({"m/1/model.py": data})


def torch_file(data: bytes) -> None:
    read_torch_file(io.BytesIO(data))


def _files(pattern: str) -> list[bytes]:
    from tests.support.repositories import LOADING

    return sorted({path.read_bytes() for path in (LOADING / "repos").glob(pattern)})


def _archives() -> list[bytes]:
    from tests.support.repositories import torchscript

    return [torchscript("x: Tensor, y: Optional[Tensor]=None")]


SEEDS = {
    triton_config: lambda: _files("*/*/config.pbtxt"),
    python_model: lambda: _files("*/*/1/model.py"),
    torch_file: _archives,
}
