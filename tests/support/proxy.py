"""Run `servedebug proxy` as a user would."""

import json
import re
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from tests.support.cli import COMMAND


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return found


class Proxy:
    def __init__(self, folder, arguments):
        self._out, self._err = folder / "out", folder / "err"
        with self._out.open("w") as out, self._err.open("w") as err:
            command = [*COMMAND, "proxy", "--listen", "127.0.0.1:0", *map(str, arguments)]
            self.process = subprocess.Popen(command, stdout=out, stderr=err)

    @property
    def out(self):
        return self._out.read_text()

    @property
    def err(self):
        return self._err.read_text()

    @property
    def url(self):
        return wait_for(lambda: re.search(r"listening on (\S+),", self.err))[1]

    def reports(self, count):
        wait_for(lambda: self.out.count("\n") >= count)
        return [json.loads(line) for line in self.out.splitlines()]

    def worker(self):
        """The process id of the one that diagnoses."""
        children = Path(f"/proc/{self.process.pid}/task/{self.process.pid}/children").read_text().split()
        return next(int(child) for child in children if b"spawn_main" in Path(f"/proc/{child}/cmdline").read_bytes())

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.process.wait(30)


@contextmanager
def proxying(url, *arguments):
    with tempfile.TemporaryDirectory() as folder:
        proxy = Proxy(Path(folder), ("--url", url, *arguments))
        try:
            yield proxy
        finally:
            if proxy.process.poll() is None:
                proxy.stop()
