"""Find the examples in the README and docs, and run them as a reader would."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from tests.support.servers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
_MARK = "--- exit "


def blocks(page):
    """Each fenced block's language and text."""
    return re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(), re.M | re.S)


def steps(block):
    """Each command of a console block, with the output shown under it."""
    return [tuple(step.split("\n", 1)) for step in re.split(r"^\$ ", block, flags=re.M)[1:]]


class Terminal:
    """A shell in which the addresses of the manual lead to the tests' own servers."""

    def __init__(self, folder, addresses, ports):
        self.folder, self._addresses = folder, addresses
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self._environment = os.environ | {"PATH": path, "PYTHONPATH": str(ROOT), "SERVEDEBUG_PORTS": ports}

    def real(self, text):
        for shown, real in self._addresses.items():
            text = text.replace(shown, real)
        assert not re.search(r"localhost|example\.com", text), f"no test server stands for an address in: {text}"
        return text

    def shown(self, text):
        for shown, real in self._addresses.items():
            text = text.replace(real, shown).replace(real.replace("127.0.0.1", "localhost"), shown)
        return text

    def run(self, commands):
        """Each command's output and exit code. They share a shell, for variables and background jobs."""
        script = "".join(f"{self.real(command)}\necho {_MARK}$?\n" for command in commands)
        options = {"cwd": self.folder, "env": self._environment, "text": True, "start_new_session": True}
        shell = subprocess.Popen(["bash", "-c", f"exec 2>&1\n{script}"], stdout=subprocess.PIPE, **options)
        try:
            parts = re.split(rf"{_MARK}(\d+)\n", shell.communicate(timeout=300)[0])
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
        return [(self.shown(output), int(code)) for output, code in zip(parts[::2], parts[1::2])]
