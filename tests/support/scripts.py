"""Run the commands and scripts that `example` prints."""

import subprocess
import sys


def execute(form, script, folder=None):
    command = ["sh"] if form == "curl" else [sys.executable]
    done = subprocess.run(command, input=script, capture_output=True, cwd=folder, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout
