"""The file of --report, which has one line for each call."""

from collections.abc import Callable
from typing import Any, TextIO

from servedebug.formats.json.strict import json_line
from servedebug.traffic.watch.result import WatchedCall
from servedebug.transport.credentials import scrub_document

_LATEST_HELD, _MOST_HELD = 100, 2000


class ReportLines:
    """A call's line is held for a while. Its answer may yet come on a stream, or be asked for an absent output."""

    def __init__(self, awaits_answer: Callable[[int], bool]) -> None:
        self.file: TextIO | None = None
        self.error: OSError | None = None
        self.held: dict[int, WatchedCall] = {}  # by index, oldest first
        self._awaits_answer = awaits_answer

    def add(self, call: WatchedCall) -> None:
        self.held[call.index] = call
        self.write_settled(but=_LATEST_HELD)

    def write_settled(self, but: int = 0) -> None:
        while len(self.held) > but:
            oldest = next(iter(self.held))
            if self._awaits_answer(oldest) and len(self.held) <= _MOST_HELD:
                return
            self.write(self.held.pop(oldest).to_dict())

    def write_all(self) -> None:
        held, self.held = self.held, {}
        for call in held.values():
            self.write(call.to_dict())

    def write(self, document: dict[str, Any]) -> None:
        if self.file is None or self.error:
            return
        try:
            self.file.write(json_line(scrub_document(document)) + "\n")
            self.file.flush()
        except OSError as error:
            self.error = error
