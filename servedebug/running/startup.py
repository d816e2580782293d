"""`lint --run`: settle whether models load by starting them."""

from servedebug.core.advice import marked
from servedebug.core.errors import ServedebugError, UsageError
from servedebug.core.findings import Effect, Finding, has_errors
from servedebug.core.model import Model
from servedebug.core.wire import Route
from servedebug.lint.folders import ModelVerdict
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

        read = Subject(subject.name, subject.folder, subject.file, subject.release, text=subject.text)
        read.config = subject.config.copy()
        read.backend, read.filename = subject.backend, subject.filename
        check_python(read, path)
        for finding in read.findings:
            if finding.effect in _ABOUT_REQUESTS:
                subject.add(finding)

    def with_graph_loaded(self, verdict: ModelVerdict) -> ModelVerdict:
        """Load a model's ONNX file or SavedModel, unless its files have shown already that it won't load."""
        file = None if verdict.model is None or has_errors(verdict.findings) else _graph_file(verdict.path)
        if file is None:
            return verdict
        # The server's runtime may be of another release than this one, so a failure here isn't certain there.
        code, effect = "load-unchecked", Effect.UNKNOWN
        try:
            with open_runner(file, self.seconds) as runner:
                code, effect = "bad-model-file", Effect.BREAKS
                runner.load()
        except UsageError as error:
            problem, _, help = marked(error).rpartition(". ")
            finding = Finding(code, effect, problem, help, cause="runtime", file=file)
            return verdict._replace(findings=[*verdict.findings, finding])
        return verdict


def _graph_file(path: str) -> str | None:
    try:
        model = load_spec(path, Route())
    except ServedebugError:  # it is no model that we can run
        return None
    return model.file if isinstance(model, Model) else None
