"""Launch commands for Triton with seeded damage, and the files that a container would get from them."""

import random
import shutil
from pathlib import Path
from typing import NamedTuple

TAGS = {None: "24.10", "2.44": "24.03", "2.39": "23.10"}
_TENSORS = """max_batch_size: 0
input { name: "x" data_type: TYPE_FP32 dims: [ 1 ] }
output { name: "y" data_type: TYPE_FP32 dims: [ 1 ] }
"""
_CODE = "class TritonPythonModel:\n    def execute(self, requests):\n        return []\n"
_COMPLETING = """class TritonPythonModel:
    @staticmethod
    def auto_complete_config(config):
        config.add_input({"name": "x", "data_type": "TYPE_FP32", "dims": [1]})
        config.add_output({"name": "y", "data_type": "TYPE_FP32", "dims": [1]})
        return config

    def execute(self, requests):
        return []
"""
_STEP = """step { model_name: "scale" model_version: -1
input_map { key: "x" value: "x" } output_map { key: "y" value: "y" } }"""
FILES = {
    "models/scale/config.pbtxt": f'backend: "python"\n{_TENSORS}',
    "models/scale/1/model.py": _CODE,
    "pipelines/chain/config.pbtxt": f'platform: "ensemble"\n{_TENSORS}ensemble_scheduling {{ {_STEP} }}',
    "pipelines/chain/1/.keep": "",
    "drafts/broken/config.pbtxt": 'backend: "python"\nmax_batch: 4\n',
    "drafts/broken/1/model.py": _CODE,
    "plain/bare/1/model.py": _COMPLETING,
    "empty/notes.txt": "",
}
_MORE_FILES = ["models/.git/HEAD", "models/docs/index.md", "models/README.md", "models/scale/2/notes.txt"]
_MOUNTS = [
    [("model_repo", "/models")],
    [("empty", "/models")],
    [(".", "/models")],
    [("models/scale", "/models")],
    [("models", "/mnt")],
    [("models", "/models/repository")],
    [("models/scale", "/models/scale")],
    [("models/scale", "/models/renamed")],
    [("models/scale/1", "/models/scale/3"), ("models/scale/config.pbtxt", "/models/scale/config.pbtxt")],
    [("models", "/models"), ("drafts/broken", "/models/broken")],
    [("models", "/models"), ("pipelines/chain", "/models/chain")],
    [("models", "/models"), ("absent", "/models/extra")],
    [("pipelines", "/models")],
    [("plain", "/models")],
    [("empty/notes.txt", "/models")],
    [],
]
_REPOSITORIES = [
    *("--model-repository /models", "--model-store=/models", "--model-repo=/models/", "--model=/models", ""),
    *("--model_repository=/models", "-model-repository=/models", "--model-repository = /models"),
    *("--model-repository=/models/scale", "--model-repository=/models/models", "--model-repository=models"),
    *("--model-repository=/models,/pipelines", "--model-repository=../../models", "--model-repository"),
    *(
        f"--model-repository=/models --model-repository={other}"
        for other in ("/pipelines", "/drafts", "/models/", "/x")
    ),
]
_EXPLICIT = "--model-control-mode=explicit"
_FLAGS = [
    *(
        "--log-verbose=1",
        "--log-verbose",
        "--log-verbose true",
        "--log_verbose=1",
        "--log-verbose=high",
        "--shm-size=1g",
    ),
    *("--strict-readiness=yes", "--strict-readiness=OFF", "--strict-readiness", "--exit-timeout-secs=5s", "--log=1"),
    *("--disable-auto-complete-config", "--disable-auto-complete-config=true", "--strict-model-config=true"),
    *("--model-control-mode=POLL", "--model-control-mode=manual", "--log-format=iso8601", "--log-format=ISO8601"),
    *("--backend-config=python", "--backend-config=python,grpc-timeout-milliseconds=9", "--rate-limit=on", "stray"),
    *(
        "--model-config-name=small",
        "--enable-peer-access=false",
        "--http-max-input-size=9",
        "--model-load-retry-count=1",
    ),
    *("--model-namespacing=true", "--cuda-memory-pool-byte-size=1024", "--load-model=scale", _EXPLICIT),
    *(f"{_EXPLICIT} --load-model{names}" for names in ("=scale", "=chain", "=scal", "=scale,chain", " scale chain")),
    *(f"{_EXPLICIT} --load-model={names}" for names in ("*", "* --load-model=scale", "broken", "bare")),
]


class Damaged(NamedTuple):
    release: str | None
    files: dict[str, str]
    mounts: list[tuple[str, str]]
    flags: list[str]

    @property
    def script(self):
        mounts = " ".join(f'-v "$(pwd)/{source}:{target}"' for source, target in self.mounts)
        flags = " ".join(f"'{flag}'" for flag in self.flags)
        return f"docker run --rm {mounts} nvcr.io/nvidia/tritonserver:{TAGS[self.release]}-py3 tritonserver {flags}\n"

    def write(self, project: Path):
        for name, text in {**self.files, "serve.sh": self.script}.items():
            (project / name).parent.mkdir(parents=True, exist_ok=True)
            (project / name).write_text(text)

    def mount(self, project: Path, root: Path):
        """Copy into `root` what Docker would mount, the deeper mounts last. An absent source is an empty folder."""
        for source, target in sorted(self.mounts, key=lambda mount: len(mount[1])):
            inside = root / target.lstrip("/")
            inside.parent.mkdir(parents=True, exist_ok=True)
            if (project / source).is_dir():
                shutil.copytree(project / source, inside)
            elif (project / source).exists():
                shutil.copy(project / source, inside)
            else:
                inside.mkdir()


def damaged(seed):
    rng = random.Random(seed)
    damages = rng.sample(["files", "mounts", "mounts", "repository", "flags", "flags"], rng.choice([1, 1, 2, 3]))
    files = FILES | ({rng.choice(_MORE_FILES): ""} if "files" in damages else {})
    mounts = rng.choice(_MOUNTS) if "mounts" in damages else [("models", "/models")]
    repository = rng.choice(_REPOSITORIES) if "repository" in damages else "--model-repository=/models"
    others = [(name, f"/{name}") for name in ("pipelines", "drafts") if f"/{name}" in repository]
    flags = [repository, *rng.sample(_FLAGS, damages.count("flags"))]
    rng.shuffle(flags)
    return Damaged(rng.choice([None, None, "2.44", "2.39"]), files, mounts + others, " ".join(flags).split())
