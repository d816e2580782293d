"""Model repositories for the tests of `lint`."""

import io
import json
import pickle
import tarfile
import zipfile

import servedebug
from tests.support.servers import FIXTURES

LOADING = FIXTURES / "loading"
PYTHON = "class TritonPythonModel:\n    def execute(self, requests):\n        return []\n"
LFS_POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1000\n"
X = 'input [ { name: "x" data_type: TYPE_FP32 dims: [ 2 ] } ]\n'
Y = 'output [ { name: "y" data_type: TYPE_FP32 dims: [ 2 ] } ]\n'
CONFIG = f'backend: "python"\nmax_batch_size: 4\n{X}{Y}'
MODEL_LIST = """model_config_list {
  config: { name: 'a', base_path: '/models/a', model_platform: 'tensorflow' },
  config { name: "b" base_path: "s3://b" model_platform: "tensorflow"
    model_version_policy { specific { versions: 1 } } }
}
"""
BATCHING_FILE = "max_batch_size { value: 8 }\nallowed_batch_sizes: 4\nallowed_batch_sizes: 8\n"


def tar_of(files, mode="w:gz"):
    """`files` are texts by name. One that starts with "-> " is a link."""
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode=mode) as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            if text.startswith("-> "):
                member.type, member.linkname = tarfile.SYMTYPE, text[3:]
            else:
                member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    return data.getvalue()


def recorded_loads():
    return [json.loads(line) for line in (LOADING / "cases.jsonl").read_text().splitlines()]


def write_model(root, name="m", config=CONFIG, files=None):
    """`files` are texts or bytes by path; a Python model in version 1 by default."""
    files = {"1/model.py": PYTHON} if files is None else files
    for relative, content in ({"config.pbtxt": config} | files).items():
        if content is not None:
            path = root / name / relative
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
    return root / name


def ensemble(*steps, inputs=X, outputs=Y):
    """Each step is its model's name, the tensor that feeds its `x`, and the one that its `y` writes."""
    blocks = [
        f'step {{ model_name: "{name}" model_version: -1 input_map {{ key: "x" value: "{takes}" }} '
        f'output_map {{ key: "y" value: "{gives}" }} }}\n'
        for name, takes, gives in steps
    ]
    return f'platform: "ensemble"\nmax_batch_size: 4\n{inputs}{outputs}ensemble_scheduling {{\n{"".join(blocks)}}}\n'


def lint_one(path, **keywords):
    (report,) = servedebug.lint(path, **keywords)
    return report


def said(report):
    return " ".join(f"{finding.message} {finding.help}" for finding in report.findings)


def torchscript(parameters, scripted=True, returns="Tensor"):
    """The members of torch.jit.save's archive that say what `forward` takes."""
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr("model/data.pkl", b"\x80\x02c__torch__.nets\nNet\nq\x00)\x81.")
        if scripted:
            archive.writestr("model/constants.pkl", pickle.dumps(()))
        forward = "class {}(Module):\n  def forward(self: __torch__.nets.Net,\n    {}) -> {}:\n    return x\n"
        archive.writestr(
            "model/code/__torch__/nets.py",
            forward.format("Inner", "q: int", "int") + forward.format("Net", parameters, returns),
        )
    return data.getvalue()
