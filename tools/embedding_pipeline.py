"""Build a Triton repository with a tokenizer, Xenova/all-MiniLM-L6-v2 and mean pooling, in the folder that is named."""

import shutil
import sys
from pathlib import Path

from huggingface_hub import hf_hub_download, utils

_CODE = Path(__file__).parent.parent / "fixtures/python/embedding"
_DOWNLOADS = {"onnx/model.onnx": "encoder/1/model.onnx", "tokenizer.json": "tokenizer/1/tokenizer.json"}


def build(folder: Path) -> Path:
    shutil.copytree(_CODE, folder)
    for published, own in _DOWNLOADS.items():
        (folder / own).symlink_to(hf_hub_download("Xenova/all-MiniLM-L6-v2", published))
    return folder


if __name__ == "__main__":
    utils.disable_progress_bars()
    utils.logging.set_verbosity_error()
    build(Path(sys.argv[1]))
