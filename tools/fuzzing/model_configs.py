"""config.pbtxt with every rule that reads it, and the readers of the model files beside it."""

import io
import tempfile
from contextlib import suppress
from pathlib import Path

from servedebug.core.errors import ServedebugError, UsageError
from servedebug.describe.api import describe
from servedebug.formats.torchscript import read_torch_file
from servedebug.lint.api import lint


def _examine(files: dict[str, bytes], named: str = "") -> None:
    with tempfile.TemporaryDirectory() as root:
        for name, data in files.items():
            path = Path(root, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
        with suppress(UsageError):
            for report in lint(Path(root, named)):
                str(report)
        with suppress(ServedebugError):
            describe(root)


def triton_config(data: bytes) -> None:
    from tests.support.repositories import CONFIG, LOADING, PYTHON

    (onnx,) = (LOADING / "repos/r141").glob("*/1/model.onnx")
    step = {"wide/config.pbtxt": CONFIG.encode(), "wide/1/model.py": PYTHON.encode()}
    _examine(step | {"m/config.pbtxt": data, "m/1/model.onnx": onnx.read_bytes(), "m/1/model.py": PYTHON.encode()})


def python_model(data: bytes) -> None:
    from tests.support.python_faults import PARAMETER

    _examine({"m/config.pbtxt": PARAMETER.encode(), "m/1/model.py": data})


def serving_config(data: bytes) -> None:
    _examine({"models.config": data}, "models.config")


def model_archive(data: bytes) -> None:
    _examine({"model.tar.gz": data}, "model.tar.gz")


def torch_file(data: bytes) -> None:
    read_torch_file(io.BytesIO(data))


def _files(pattern: str) -> list[bytes]:
    from tests.support.repositories import LOADING

    return sorted({path.read_bytes() for path in (LOADING / "repos").glob(pattern)})


def _archives() -> list[bytes]:
    from tests.support.repositories import torchscript

    return [torchscript("x: Tensor, y: Optional[Tensor]=None")]


def _python_sources() -> list[bytes]:
    from tests.support.python_faults import START_UPS

    return _files("*/*/1/model.py") + [source.encode() for _, source, _, _ in START_UPS]


def _serving_configs() -> list[bytes]:
    from tests.support.repositories import BATCHING_FILE, MODEL_LIST

    return [MODEL_LIST.encode(), BATCHING_FILE.encode()]


def _model_archives() -> list[bytes]:
    from tests.support.repositories import CONFIG, PYTHON, tar_of

    return [tar_of({"m/config.pbtxt": CONFIG, "m/1/model.py": PYTHON}, mode) for mode in ("w", "w:gz")]


SEEDS = {
    triton_config: lambda: _files("*/*/config.pbtxt"),
    python_model: _python_sources,
    serving_config: _serving_configs,
    model_archive: _model_archives,
    torch_file: _archives,
}
