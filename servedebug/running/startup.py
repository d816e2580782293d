"""`lint --run`: settle whether models load by starting them."""

import os
from dataclasses import replace

from servedebug.core.advice import marked
from servedebug.core.errors import ServedebugError, UsageError
from servedebug.core.findings import Effect, Finding
from servedebug.core.model import Model
from servedebug.core.wire import Route
from servedebug.lint.triton.python.model import check_python
from servedebug.lint.triton.subject import Subject
from servedebug.running.host import Host
from servedebug.running.runner import open_runner
from servedebug.target.disk.table import load_spec

# A finding with one of these effects is about the model's requests. Starting the model doesn't test it.
_ABOUT_REQUESTS = (Effect.ALTERED, Effect.RUNS_WRONG)


class Starter(Host):
    def start_python(self, subject: Subject, path: str) -> None:
        """The run decides whether it loads, and reading the code still warns of what requests will meet."""
        super().start_python(subject, path)
        self.close()  # a repository may hold more models than fit in memory together

        read = Subject(subject.name, subject.folder, subject.file, subject.release, subject.text, subject.config.copy())
        read.backend, read.filename = subject.backend, subject.filename
        check_python(read, path)
        for finding in read.findings:
            if finding.effect in _ABOUT_REQUESTS:
                subject.add(finding)

    def load_graph(self, path: str) -> list[Finding]:
        """Load a model's ONNX file or SavedModel. The server's runtime may be of another release than this one."""
        try:
            model = load_spec(path, Route())
        except ServedebugError:  # its files have findings of their own
            return []
        if not isinstance(model, Model) or model.file is None or not os.path.exists(model.file):
            return []
        finding = Finding("load-unchecked", Effect.UNKNOWN, "", "Then run this again.", file=model.file)
        try:
            with open_runner(model.file, self.seconds) as runner:
                finding = replace(finding, code="bad-model-file", effect=Effect.BREAKS, cause="runtime")
                runner.load()
        except UsageError as error:
            problem, _, help = marked(error).rpartition(". ")
            return [replace(finding, message=problem, help=help)]
        return []
