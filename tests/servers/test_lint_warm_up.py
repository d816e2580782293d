"""Warm-up files of strings, on real Triton."""

import struct

import requests

from tests.support import servers
from tests.support.repositories import lint_one, write_model

CONFIG = """backend: "python"
input { name: "text" data_type: TYPE_STRING dims: [ 2 ] }
output { name: "same" data_type: TYPE_STRING dims: [ 2 ] }
model_warmup {
  name: "w" batch_size: 1
  inputs { key: "text" value { data_type: TYPE_STRING dims: [ 2 ] input_data_file: "first" } }
}"""
MODEL = """import triton_python_backend_utils as pb_utils

class TritonPythonModel:
    def execute(self, requests):
        return [pb_utils.InferenceResponse([pb_utils.Tensor("same", r.inputs()[0].as_numpy())]) for r in requests]
"""
WORD = struct.pack("<I", 5) + "café".encode()
FILES = {
    "sound": WORD * 2,
    "characters": (struct.pack("<I", 4) + "café".encode()) * 2,
    "too_few": WORD,
    "too_many": WORD * 3,
    "plain_text": b"two plain\nlines of text\n",
}


def test_lint_refuses_the_files_that_triton_refuses(tmp_path):
    for name, data in FILES.items():
        write_model(tmp_path, name, CONFIG, {"1/model.py": MODEL, "warmup/first": data})
    with servers.triton(repository=tmp_path) as triton:
        loaded = {name for name in FILES if requests.get(f"{triton.url}/v2/models/{name}/ready").ok}
    assert loaded == {name for name in FILES if lint_one(tmp_path / name).outcome != "fails"} == {"sound"}
