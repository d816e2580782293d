"""Install the real servers that the tests start, each in an environment of its own under .servers/."""

import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
HOME = ROOT / ".servers"
# A file for each environment pins everything in it, so that no other project's release can break the install.
CONSTRAINTS = Path(__file__).parent / "constraints"
REQUIREMENTS = {
    # NVIDIA's wheel holds the real server. Its Python backend needs NumPy 1.
    "triton": ["--no-deps", "nvidia-pytriton==0.7.0", "numpy==1.26.4"],
    "triton-2.44": ["--no-deps", "nvidia-pytriton==0.5.6", "numpy==1.26.4"],
    "triton-2.39": ["--no-deps", "nvidia-pytriton==0.4.2", "numpy==1.26.4"],
    "bentoml": ["bentoml==1.4.40", "numpy>=2", "pandas", "pillow"],
    "bentoml-legacy": ["bentoml==1.1.11", "pydantic<2", "starlette<0.38", "numpy<2", "setuptools<80"],
    "mlserver": ["mlserver==1.7.1", "mlserver-sklearn==1.7.1"],
    "kserve": ["kserve==0.21.0", "scikit-learn", "pandas"],
    # No server: the old libraries of a client that `watch` runs.
    "old-client": ["tritonclient[all]==2.33.0", "numpy<2", "requests==2.31.0", "httpx==0.24.1"],
}


def server_python():
    """The pinned releases are those for Python 3.11, whatever servedebug runs on."""
    if sys.version_info[:2] == (3, 11):
        return sys.executable
    return shutil.which("python3.11") or sys.exit("The test servers need Python 3.11. Put python3.11 on PATH.")


def install(name):
    folder, constraints = HOME / name, CONSTRAINTS / f"{name}.txt"
    stamp, wanted = folder / "installed", " ".join(REQUIREMENTS[name]) + "\n" + constraints.read_text()
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"installing {name}", flush=True)
    subprocess.run([server_python(), "-m", "venv", "--clear", folder], check=True)
    subprocess.run(
        [folder / "bin/pip", "install", "--quiet", "--no-compile", "--constraint", constraints, *REQUIREMENTS[name]],
        check=True,
    )
    if name.startswith("triton"):
        (server,) = folder.glob("lib/python*/site-packages/pytriton/tritonserver")
        version = server.parents[2].name.removeprefix("python")
        shutil.copy(
            server / "python_backend_stubs" / version / "triton_python_backend_stub", server / "backends/python"
        )
    stamp.write_text(wanted)


if __name__ == "__main__":
    for each in sys.argv[1:] or REQUIREMENTS:
        install(each)
