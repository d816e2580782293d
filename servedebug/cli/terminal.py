"""Where output goes: results to stdout or a file, everything else to stderr."""

import errno
import os
import stat
import sys
from contextlib import suppress
from typing import Any, TextIO

from servedebug.core import progress
from servedebug.formats.writing import is_standard_output, refuse_unwritable, write_atomically
from servedebug.render.layout import terminal_width, wrapped
from servedebug.render.safety import coloured_text, plain_text
from servedebug.transport.credentials import scrub, scrub_bytes, scrub_document

_MOST_SHOWN_INSTEAD = 16_384  # bytes of a result whose file wasn't written


def _stdout() -> TextIO:
    if sys.stdout is None:
        raise OSError(errno.EBADF, "standard output is closed")
    return sys.stdout


class Terminal:
    def __init__(self, json: bool = False) -> None:
        self.json = json
        self.keeps_everything = False  # print a result of any size if its file isn't written
        self._file: str | None = None
        self._held: list[bytes] = []

    @property
    def is_interactive(self) -> bool:
        """Whether results go to a person's screen."""
        return self._file is None and sys.stdout is not None and sys.stdout.isatty()

    @property
    def says_to_a_person(self) -> bool:
        return sys.stderr is not None and sys.stderr.isatty()

    @property
    def prints_to_a_file(self) -> bool:
        with suppress(OSError, ValueError, AttributeError):
            return self._file is not None or stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode)
        return False

    def require_output(self) -> None:
        """Call this before work whose result would be lost, if standard output is closed."""
        if self._file is None:
            _stdout()

    def redirect(self, path: str | None) -> None:
        if path is None or path == "-" or is_standard_output(path):
            self._file = None
            return
        refuse_unwritable(path)
        self._file = path

    @staticmethod
    def _for(stream: TextIO, text: str, wrap: bool = True) -> str:
        """Text as this stream's reader should get it."""
        if wrap and (stream.isatty() or "COLUMNS" in os.environ) and (columns := terminal_width()):
            text = wrapped(scrub(text), columns)
        if stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb":
            return coloured_text(text)
        return plain_text(text)

    def data(self, data: bytes) -> None:
        """Bytes that must arrive unchanged."""
        if self._file:
            self._held.append(data)
            return
        progress.clear()
        stream, view = _stdout().buffer, memoryview(data)
        while view:
            view = view[stream.write(view) or 0 :]
        stream.flush()

    def body(self, data: bytes) -> None:
        """Exact for a file or a pipe; a terminal gets it as harmless text."""
        if self.is_interactive:
            self.verbatim(data.decode(errors="backslashreplace").replace("\r\n", "\n").removesuffix("\n"))
        else:
            self.data(data)

    def answer(self, data: bytes) -> None:
        """A server's own bytes, but for any credential that it echoed."""
        self.body(scrub_bytes(data))

    def line(self, text: str) -> None:
        """A line that is already safe."""
        self.data(f"{text}\n".encode("utf-8" if self._file else _stdout().encoding, "backslashreplace"))

    def result(self, text: str) -> None:
        self.line(plain_text(text) if self._file else self._for(_stdout(), text))

    def verbatim(self, text: str) -> None:
        """A result whose lines mean something, so that they aren't wrapped."""
        self.line(plain_text(text) if self._file else self._for(_stdout(), text, wrap=False))

    def piece(self, text: str, after: str) -> None:
        """Text that goes on from `after`, with no line break. The two together must be as harmless as each."""
        start = plain_text(after)
        whole = plain_text(after + text)
        shown = whole.removeprefix(start) if whole.startswith(start) else "\\" + plain_text(text)
        self.data(shown.encode("utf-8" if self._file else _stdout().encoding, "backslashreplace"))

    def document(self, document: Any) -> None:
        from servedebug.formats.json.strict import json_line

        self.line(json_line(scrub_document(document)))

    def say(self, text: str) -> None:
        progress.clear()
        with suppress(OSError, AttributeError):
            sys.stderr.write(self._for(sys.stderr, text) + "\n")
            sys.stderr.flush()

    def failure(self, code: str, message: str, **context: Any) -> None:
        from servedebug.render.safety import paint

        self.say(f"{paint('error', 'error')}: {message}")
        if self.json and sys.stdout is not None:
            self.document({"schema": 1, "ok": False, **context, "error": {"code": code, "message": message}})

    def finish(self, succeeded: bool) -> None:
        """A file is written only on success; what it would have held is printed instead, unless it is large."""
        path, held, self._file, self._held = self._file, b"".join(self._held), None, []
        if path and succeeded:
            write_atomically(path, held)
        elif path and len(held) > _MOST_SHOWN_INSTEAD and not self.keeps_everything:
            self.say(f"{path} wasn't written. To get the {len(held):,} bytes as they are, leave out -o.")
        elif path:
            if held:
                self.body(held)
            self.say(f"{path} wasn't written.")
