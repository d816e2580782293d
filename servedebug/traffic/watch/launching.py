"""Run the client with the hook on its PYTHONPATH, and otherwise just as the shell would have."""

import os
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from servedebug.core.environment import users_environment
from servedebug.core.errors import UsageError
from servedebug.core.text import quote
from servedebug.traffic.watch.hook.patching import FOLDER
from servedebug.traffic.watch.hook.starting import FOLDER_VARIABLE, SERVERS_VARIABLE

_KILLED_BY_A_SIGNAL = 128
_SECONDS_FOR_CTRL_C = 1.0
_SECONDS_A_SPELL = 0.1


def start(command: Sequence[str], folder: str, servers: Sequence[str]) -> "subprocess.Popen[bytes]":
    environment = users_environment() | {FOLDER_VARIABLE: folder, SERVERS_VARIABLE: " ".join(servers)}
    paths = [os.path.join(FOLDER, "boot"), environment.get("PYTHONPATH")]
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    try:
        return subprocess.Popen(command, env=environment, close_fds=False)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or "that is no command"
        raise UsageError(f"can't run {quote(command[0], 200)}: {reason}. {_advice_for(command[0])}") from None


def _advice_for(program: str) -> str:
    if program.endswith(".py"):
        return "Put the client's own `python` before it."
    if " " in program:
        return "Give the command's words one by one, without quotes around the whole."
    return "Give the command that runs the client, such as `python client.py`."


def wait_for(client: "subprocess.Popen[bytes]", meanwhile: Callable[[], None]) -> int:
    """Its exit code, as a shell would give it. `meanwhile` is called as soon as signals are passed on."""
    with _signals_passed_to(client):
        # A signal that comes just before a wait doesn't end it, so the thread that handles signals waits in spells.
        waiter = threading.Thread(target=client.wait, daemon=True)
        waiter.start()
        meanwhile()
        while waiter.is_alive():
            waiter.join(_SECONDS_A_SPELL)
    code = client.wait()
    return code if code >= 0 else _KILLED_BY_A_SIGNAL - code


@contextmanager
def _signals_passed_to(client: "subprocess.Popen[bytes]") -> Iterator[None]:
    """The client decides what a signal means, and we stay to report its last calls."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def pass_on(number: int, frame: Any = None) -> None:
        with suppress(ProcessLookupError):
            if client.returncode is None:
                os.kill(client.pid, number)

    def interrupt(number: int, frame: Any) -> None:
        # A terminal's Ctrl-C has reached the client too. One from `kill` may not have, so it follows after a while.
        if not _is_in_foreground():
            timer = threading.Timer(_SECONDS_FOR_CTRL_C, pass_on, [number])
            timer.daemon = True
            timer.start()

    handlers: dict[int, Any] = dict.fromkeys((signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2), pass_on)
    handlers[signal.SIGINT] = interrupt
    earlier = {number: signal.signal(number, handler) for number, handler in handlers.items()}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def _is_in_foreground() -> bool:
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


def word_from_hook(folder: str, name: str) -> str | None:
    """What the hook's start-up wrote to `reached` or `failed`."""
    with suppress(OSError), open(os.path.join(folder, name), errors="replace") as file:
        return file.read(200)
    return None
