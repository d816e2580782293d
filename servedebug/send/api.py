"""`send`: check, send, then decode the answer or explain the error."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, suppress
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, NamedTuple

from servedebug.check.case import Case
from servedebug.check.pipeline import Pipeline
from servedebug.core.advice import option, switch
from servedebug.core.errors import UsageError
from servedebug.core.options import RequestKeywords, Spec, options_from
from servedebug.core.output import Kept
from servedebug.core.payload import Paths, Payload
from servedebug.core.progress import tracked
from servedebug.core.result import Result
from servedebug.decode.ranking import Ranking, rank
from servedebug.formats.images.drawing import Drawing, PicturePath, drawing
from servedebug.formats.writing import refuse_if_written, will_write
from servedebug.send.exchange import Delivery
from servedebug.send.labels import label
from servedebug.send.repeats import pipeline_for
from servedebug.send.rows import answered_rows, set_aside
from servedebug.send.sending import BatchSize, Sending, Sent, send_each

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from servedebug.send.answer_file import AnswerFile


class Listener:
    """Hears of each step as it happens. The command line prints them, and Python's callers get the result."""

    wants_text = False  # whether `text` is to be given a stream's pieces as they arrive
    several = False  # set before the first answer, if there is more than one request

    def say(self, words: str) -> None:
        """A retry, or what became of the file."""

    def text(self, piece: str) -> None:
        """The next piece of a stream."""

    def answered(self, sent: Sent) -> None:
        """A request's outcome, which may be that it wasn't sent."""

    def unranked(self, sent: Sent, error: UsageError) -> None:
        """An answer that the options for ranking don't fit. The error is raised next."""

    def unsaved(self, results: list[Result]) -> None:
        """Answers that no file could be written for."""


def send(
    payload: Any = None,
    *,
    model: Spec | None = None,
    outputs: Sequence[Any] | None = None,
    force: bool = False,
    fix: bool = False,
    unsafe: bool = False,
    batch_size: BatchSize = None,
    concurrency: int = 1,
    retries: int | None = None,
    raw: bool = False,
    run: bool = False,
    python: str | os.PathLike[str] | None = None,
    pdb: bool = False,
    keep: str | Sequence[str] = (),
    output: str | Sequence[str] = (),
    top: int | None = None,
    labels: str | os.PathLike[str] | Sequence[str] | None = None,
    softmax: bool = False,
    skip_index: int | Sequence[int] = (),
    out: str | os.PathLike[str] | None = None,
    format: str | None = None,
    picture: PicturePath = None,
    schema: str | os.PathLike[str] | None = None,
    ignore: Collection[str] = (),
    no_model: bool = False,
    input_format: str | None = None,
    inputs: Sequence[str] = (),
    listener: Listener | None = None,
    **keywords: Unpack[RequestKeywords],
) -> Result:
    """Check a request, send it unless it has errors, and decode the answer. Raises ServerError if none comes.

    `out` names a file for every value of the answer. If only some rows are answered, they go to NAME.partial.SUFFIX.
    `picture` names a PNG of the outputs. With `run`, the model that `spec` names answers here, with no server.
    """
    named = {"schema": schema, "ignore": ignore, "no_model": no_model, "input_format": input_format, "inputs": inputs}
    options = options_from(keywords, RequestKeywords, model=model, run=run, python=python, pdb=pdb, **named)
    listener = listener or Listener()
    file = _file_for(out, format, raw)
    sources = _files_in(payload)
    with (
        will_write(*([file.path] if file else [])),
        drawing(picture, listener.say) as draw,
        pipeline_for(options) as pipeline,
    ):
        for source in sources:
            refuse_if_written(source)
        ranking = Ranking.of(
            output, top, labels, softmax, skip_index, options.charset, file.format_name if file else None
        )
        delivery = Delivery(retries, raw, listener.say, listener.text if listener.wants_text else None)
        session = _Session(pipeline, ranking, listener, file, sources, draw, {})
        how = Sending(force, fix, unsafe, batch_size, concurrency, delivery, session.before, session.some_rows)
        payloads = pipeline.payloads_of(payload, outputs)
        if keep and (raw or (file and file.format_name == "npy")):
            raise UsageError(f"{option('--keep')} needs a table of answers. Write a .csv or .parquet file.")
        return session.run(session.set_aside(payloads, keep) if keep else payloads, how)


def _file_for(out: str | os.PathLike[str] | None, format_name: str | None, raw: bool) -> AnswerFile | None:
    if out is None:
        return None
    if raw:
        raise UsageError(f"with {switch('--raw')}, the answer is the result's body. Write that to the file yourself.")
    from servedebug.send.answer_file import AnswerFile

    return AnswerFile.at(out, format_name)


def _files_in(payload: Any) -> tuple[str, ...]:
    if isinstance(payload, Paths):
        return payload.paths
    return (os.fspath(payload),) if isinstance(payload, (str, os.PathLike)) else ()


class _Session(NamedTuple):
    """What the requests of one call share."""

    pipeline: Pipeline
    ranking: Ranking
    listener: Listener
    file: AnswerFile | None
    sources: tuple[str, ...]
    draw: Drawing
    kept: dict[tuple[str, int], list[Kept]]  # by each table's name and place

    def set_aside(self, payloads: Iterator[Payload], keep: str | Sequence[str]) -> Iterator[Payload]:
        for payload in payloads:
            rest, columns = set_aside(payload, keep, self.pipeline)
            self.kept[payload.label, payload.index] = columns
            yield rest

    def run(self, payloads: Iterator[Payload], how: Sending) -> Result:
        """The first failure, or else the last answer."""
        first = list(islice(payloads, 1 if len(self.sources) > 1 else 2))
        self.listener.several = len(first) > 1 or len(self.sources) > 1 or first[0].one_of_many
        if self.file and (len(first) > 1 or len(self.sources) > 1):
            self.file.expect_several()
        outcome = Result()
        ahead: list[Sent] = []
        try:
            with closing(send_each(self.pipeline, chain(first, payloads), how, ahead)) as answers:
                for sent in tracked(answers, "requests") if self.listener.several else answers:
                    self._take(sent)
                    outcome = sent.result if outcome.ok else outcome
            if self.file and outcome.ok:
                self.file.write()
        except BaseException:
            for sent in ahead:
                with suppress(UsageError):  # it is in the file by then, as it came
                    self._add(sent)
            if self.file and not self.file.is_empty:
                self._keep_partial(outcome)
            raise
        if not outcome.ok:
            self._keep_partial(outcome)
        return outcome

    def before(self, case: Case) -> None:
        """Refuse, before the request goes, a file that is certain not to hold its answer."""
        request = case.request
        if self.file is None or self.file.format_name != "npy" or request is None or request.signature is None:
            return
        from servedebug.decode.files.numpy_files import require_one_output

        declared = [spec.name for spec in request.signature.outputs]
        names = list(self.ranking.names) or [str(output.get("name")) for output in request.outputs] or declared
        if len(names) > 1 and request.verb not in ("classify", "regress"):
            require_one_output(names)

    def some_rows(self, sent: Sent) -> None:
        """The answer to the other rows, when a chunk has failed."""
        self._describe(sent)
        rows = answered_rows(sent.result)
        sent.result.kept += [column._replace(items=column.items[rows]) for column in self._kept_for(sent)]
        try:
            rank(sent.result, self.ranking)
        except UsageError as error:
            self.listener.say(f"the rows that were answered aren't ranked, as {error}")
        if self.file:
            self.file.some_rows, self.file.row_numbers = sent.result, rows.tolist()

    def _kept_for(self, sent: Sent) -> list[Kept]:
        return self.kept.get((sent.case.payload.label, sent.case.payload.index), [])

    def _add(self, sent: Sent) -> None:
        self._describe(sent)
        if sent.result.outputs:
            sent.result.kept = self._kept_for(sent)
        if self.file:
            self.file.add(sent.result)
        if sent.result.body is None:
            label(self.pipeline, sent, self.ranking)
            rank(sent.result, self.ranking)

    def _take(self, sent: Sent) -> None:
        try:
            self._add(sent)
        except UsageError as error:
            self.listener.unranked(sent, error)
            raise
        self.draw(sent.result)
        self.listener.answered(sent)

    def _describe(self, sent: Sent) -> None:
        names = ("payload", "source", "server", "model", "version", "signature")
        sent.result.about = {name: getattr(sent.report, name) for name in names}
        if sent.report.one_of_many or sent.report.index:
            sent.result.about["index"] = sent.report.index

    def _keep_partial(self, outcome: Result) -> None:
        if self.file is None:
            return
        try:
            words = self.file.write_partial(self.sources)
        except UsageError:
            words = f"{self.file.path} wasn't written, so the answers are printed."
            self.listener.unsaved([*self.file.answers, *filter(None, [self.file.some_rows])])
        self.listener.say(words)
        outcome.notes.append(words)
