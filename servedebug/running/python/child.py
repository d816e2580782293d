"""The process that holds one Python model, and answers the parent's questions until its input ends."""

from __future__ import annotations

import faulthandler
import signal
import sys
from typing import Any

from servedebug.running import channel
from servedebug.running.messages import Answer, Query
from servedebug.running.python import classes, frames
from servedebug.running.python.stub import Stub


class _Parent:
    def __init__(self) -> None:
        self._questions, self._answers = channel.take_over_standard_streams()

    def listen(self) -> Any:
        return channel.read(self._questions)

    def tell(self, kind: str, detail: Any = None) -> None:
        channel.write(self._answers, (kind, detail))

    def call_model(self, name: str, version: int, query: Query, decoupled: bool) -> Answer:
        self.tell("call_model", (name, version, query, decoupled))
        answer: Answer = self.listen()
        return answer

    def is_ready(self, name: str, version: str) -> bool:
        self.tell("is_ready", (name, version))
        return bool(self.listen())

    def notice_debugger(self, event: str, arguments: Any) -> None:
        """An audit hook. A person at a debugger's prompt must not be timed out."""
        if event == "pdb.Pdb":
            self.tell("debugging")


def _debug(error: BaseException) -> None:
    import pdb

    if traceback := frames.own_traceback(error):
        print(frames.headline(error))
        pdb.post_mortem(traceback)


def main() -> None:
    parent = _Parent()
    try:
        path, stacks_file, debugs = parent.listen()
    except (EOFError, KeyboardInterrupt):  # it was started ahead, and wasn't needed
        channel.leave()

    # If the model crashes, or the parent ends it for taking too long, this file says where each thread was.
    stacks = open(stacks_file, "w")  # noqa: SIM115
    faulthandler.enable(stacks)
    if hasattr(faulthandler, "register"):
        faulthandler.register(signal.SIGTERM, stacks, chain=True)
    sys.addaudithook(parent.notice_debugger)
    sys.dont_write_bytecode = True  # the model's folder stays as it is

    stub = Stub(path, parent, _debug if debugs else lambda error: None)
    sys.path += stub.search_path
    sys.modules.update(stub.modules)
    classes.running.append(stub)
    parent.tell("done")
    try:
        while True:
            method, arguments = parent.listen()
            parent.tell("done", getattr(stub, method)(*arguments))
    except EOFError:
        stub.finalize()
    except KeyboardInterrupt:
        pass  # the parent got it too
    channel.leave()
