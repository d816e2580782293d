"""`watch`: explain each inference call of a client, at the line that made it."""

from __future__ import annotations

import os
import re
import shutil
import socket
import sys
import tempfile
import threading
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from contextvars import copy_context
from importlib import import_module
from typing import TYPE_CHECKING, Any, TextIO

from servedebug.core.advice import option
from servedebug.core.errors import Exit, UsageError
from servedebug.core.options import Options, Spec, TargetKeywords, options_from
from servedebug.formats.writing import is_stream
from servedebug.render.safety import in_pythons_terms, inert, paint, plain_text
from servedebug.traffic.watch import launching
from servedebug.traffic.watch.backlog import Backlog
from servedebug.traffic.watch.channel import Channel
from servedebug.traffic.watch.events import Assembler, Event
from servedebug.traffic.watch.home import Home
from servedebug.traffic.watch.hook.starting import Installed
from servedebug.traffic.watch.result import Calls, Observations

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

    from servedebug.traffic.watch.session import Session

Path = str | os.PathLike[str]
_LONGEST_REPORT_LINE = 1 << 24
_LONGEST_FOLDER = 70  # a socket's whole path may have about 100 bytes


def watch(
    command: Sequence[Path] | None = None,
    *,
    model: Spec | None = None,
    report: Path | None = None,
    save: Path | None = None,
    save_all: bool = False,
    ignore: Collection[str] = (),
    strict: bool = False,
    quiet: bool = False,
    say: Callable[[str], None] | None = None,
    **keywords: Unpack[TargetKeywords],
) -> Watch:
    """Watch the calls inside `with servedebug.watch() as calls:`, or run a `command`, given as a list of words.

    Each diagnosis goes to standard error as it is made, unless `quiet`. `say` takes the place of that.
    """
    options = options_from(keywords, model=model, ignore=ignore)
    if isinstance(command, (str, bytes, os.PathLike)) or (command is not None and not command):
        raise UsageError('the command must be a list of words, such as ["python", "client.py"].')
    words = [os.fspath(word) for word in command or ()]
    if report:
        _refuse_another_file(os.fspath(report))
    watching = Watch(
        options, report, os.fspath(save) if save else None, save_all, strict, say or _printer(quiet), say is None
    )
    if words:
        watching.run(words)
    return watching


def _refuse_another_file(report: str) -> None:
    """We can't know which files the client reads, so a report only ever takes the place of an earlier one."""
    if is_stream(report) or not os.path.isfile(report):
        return
    with suppress(OSError), open(report, "rb") as file:
        first_line = file.readline(_LONGEST_REPORT_LINE)
        if first_line.strip() and not re.match(rb'\{"schema": ?1,.*"caller":', first_line):
            raise UsageError(
                f"{option('--report')} would replace {report}, which is no earlier report, and which the client may "
                "need. Nothing was changed; name another file.",
                "unwritable-file",
            )


def _printer(quiet: bool) -> Callable[[str], None]:
    def say(text: str) -> None:
        if not quiet:
            with suppress(OSError, ValueError):
                print(plain_text(text), file=sys.stderr, flush=True)

    return say


class Watch(Calls):
    """The calls, and the means of seeing them: `run` for a command, or `with` for this process."""

    def __init__(
        self,
        options: Options,
        report: Path | None,
        save: str | None,
        save_all: bool,
        strict: bool,
        say: Callable[[str], None],
        for_python: bool,
    ) -> None:
        super().__init__(Observations(keeps_calls=for_python), self._wait_for_diagnosis, strict)
        self._home = Home(options)
        self._report_path, self._save, self._save_all = report, save, save_all
        self._say, self._for_python = say, for_python
        self._report: TextIO | None = None
        self._session: Session | None = None
        self._backlog: Backlog | None = None
        self._folder = ""

    def _wait_for_diagnosis(self) -> None:
        if self._backlog:
            self._backlog.wait()

    def _begin(self) -> Backlog:
        """Whatever is wrong with the options fails here, before the client runs."""
        if self._backlog:
            raise UsageError("this watch has been used. Call servedebug.watch() again for another.")
        options = self._home.shared_options
        to_verify = (options.ignore, options.spec, options.server, options.server_version, self._save, self._save_all)
        if self._for_python or any(to_verify):
            self._made_session()  # with nothing to verify, it is made later, while the client starts
        if self._report_path:
            try:
                self._report = open(self._report_path, "w", encoding="utf-8")  # noqa: SIM115
            except (OSError, ValueError) as error:
                raise _unwritable(self._report_path, error) from None
        parent = tempfile.gettempdir()
        self._folder = tempfile.mkdtemp(prefix="servedebug-", dir=parent if len(parent) < _LONGEST_FOLDER else "/tmp")
        if self._for_python:
            with in_pythons_terms():
                context = copy_context()
        else:
            context = copy_context()
        self._backlog = Backlog(self._ready_session, context, is_sparing=self._outcome.is_of_a_command)
        return self._backlog

    def _made_session(self) -> Session:
        from servedebug.traffic.diagnosing import Setup, refuse_unusable
        from servedebug.traffic.watch.session import Session

        if self._session is None:
            setup = Setup(self._home.shared_options, "", self._save, self._save_all)
            refuse_unusable(setup)
            self._session = Session(setup, self._home, self._outcome, self._say)
        return self._session

    def _ready_session(self) -> Session:
        session = self._made_session()
        import_module("servedebug.transport.http")  # a server that the client stops as it ends must be asked at once
        session.report.file = self._report
        return session

    def _end(self, backlog: Backlog) -> None:
        try:
            backlog.finish()
            self._made_session().summarise(backlog.turned_away)
        finally:
            shutil.rmtree(self._folder, ignore_errors=True)
            if self._report:
                with suppress(OSError):
                    self._report.close()

    def _tell(self, text: str) -> None:
        self._outcome.texts.append(plain_text(text))
        self._say(text)

    def _no_call_text(self, subject: str) -> str:
        text = f"{paint('warning', 'no call seen')}: {subject} made no inference call that reached a server."
        if self._outcome.exception or self._home.servers:
            return text
        return f"{text} If the server has paths of its own, as BentoML does, name it with {option('--url')}."

    def run(self, command: Sequence[str]) -> None:
        if not hasattr(socket, "AF_UNIX"):
            raise UsageError("watching a command needs Linux or macOS. Use `servedebug proxy`, or a `with` block.")
        self._outcome.is_of_a_command = True
        backlog = self._begin()
        try:
            channel = Channel(self._folder, backlog.offer)
            try:
                client = launching.start(command, self._folder, self._home.servers)
                # Diagnosis begins with imports, which would hold the interpreter's lock and so delay the launch.
                code = launching.wait_for(client, meanwhile=backlog.start)
            finally:
                channel.close()
            is_reached = launching.word_from_hook(self._folder, "reached") is not None
            failure = launching.word_from_hook(self._folder, "failed")
        finally:
            self._end(backlog)
        if failure and self._outcome.count:
            self._tell(f"{paint('warning', 'not seen')}: one Python process, where the hook failed: {inert(failure)}.")
        elif failure or not is_reached:
            is_reached = False
            self._tell(_not_reached_text(failure))
        elif not self._outcome.count:
            self._tell(self._no_call_text("the client's Python was watched, and it"))
        self.exit_code = code or self._own_exit_code(is_reached)

    def _own_exit_code(self, is_reached: bool) -> int:
        error = self._made_session().report.error
        if error and self._report_path:
            self._tell(f"{paint('error', 'error')}: {_unwritable(self._report_path, error)}")
        if self.has_faults:
            return Exit.WRONG
        return Exit.OK if is_reached and not error else Exit.USAGE

    def __enter__(self) -> Self:
        backlog = self._begin()
        backlog.start()
        self._assembler, lock, process = Assembler(0, self._folder), threading.RLock(), os.getpid()

        def receive(event: Event, body: bytes) -> None:
            if os.getpid() == process:  # a forked child has no thread that diagnoses
                with lock:
                    for seen in self._assembler.feed(event, body):
                        backlog.offer(seen)

        self._installed = Installed(receive, self._home.servers)
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        assert self._backlog is not None
        if isinstance(error, Exception) and not isinstance(error, AssertionError):
            self._installed.report_exception(error)
        self._installed.remove()
        for seen in self._assembler.close():
            self._backlog.offer(seen)
        with in_pythons_terms():
            self._end(self._backlog)
            if not self._outcome.count:
                self._tell(self._no_call_text("the block"))
            self._own_exit_code(is_reached=True)


def _not_reached_text(failure: str | None) -> str:
    why = (
        "the hook didn't get into any Python process. The client may be in another language or in a container, "
        "run with `python -I`, `-E` or `-S`, or have its PYTHONPATH set anew"
    )
    if failure:
        why = f"the hook didn't get into the client's Python: {inert(failure)}"
    help = "Run `servedebug proxy --url SERVER`, and point the client at the proxy."
    return f"{paint('error', 'nothing was watched')}: {why}.\n  help: {help}"


def _unwritable(path: Path, error: Exception) -> UsageError:
    reason = getattr(error, "strerror", None) or "that is no file name"
    return UsageError(f"can't write {os.fspath(path)}: {reason}. Pick another place for the report.", "unwritable-file")
