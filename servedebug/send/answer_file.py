"""The file that `send` writes: all the answers, or else those that came, under another name."""

import os
from dataclasses import dataclass, field, replace

from servedebug.core.errors import UsageError
from servedebug.core.result import Result
from servedebug.core.text import plural
from servedebug.decode.files.formats import FORMATS, format_for, save
from servedebug.formats.writing import is_stream, refuse_if_written, will_write


@dataclass
class AnswerFile:
    path: str
    format_name: str
    named: bool = False  # there are several requests, so a table says which one each row answers
    answers: list[Result] = field(default_factory=list)
    some_rows: Result | None = None  # of a request whose other chunks weren't answered
    row_numbers: list[int] = field(default_factory=list)  # theirs, in that request
    is_cut_short: bool = False  # one of the answers isn't whole

    @classmethod
    def at(cls, path: str | os.PathLike[str], asked: str | None) -> "AnswerFile":
        path = os.fspath(path)
        return cls(path, format_for(path, asked))

    def expect_several(self) -> None:
        if not FORMATS[self.format_name].holds_several:
            raise UsageError("there are several requests, and a NumPy file holds one answer. Write .json or a table.")
        self.named = True

    def add(self, result: Result) -> None:
        if result.ok:
            self.answers.append(result)
        elif result.outputs:  # a stream that failed midway, or an answer that lacks an output
            self.answers.append(replace(result, error=None, causes=[], findings=[]))
            self.is_cut_short = True

    def write(self) -> None:
        save(self.answers, self.path, self.format_name, self.named)

    @property
    def is_empty(self) -> bool:
        return not self.answers and self.some_rows is None

    def write_partial(self, inputs: tuple[str, ...]) -> str:
        """Keep what was answered, as a request may not be repeatable. Returns the words that say where it is."""
        answers = [*self.answers, *([] if self.some_rows is None else [self.some_rows])]
        if self.is_empty:
            return f"{self.path} wasn't written."
        if is_stream(self.path):
            raise UsageError(f"{self.path} wasn't written.")
        stem, suffix = os.path.splitext(self.path)
        format_name = self.format_name
        if format_name == "npy" and any(answer.kept for answer in answers):  # one array has no room for rows' numbers
            suffix, format_name = ".npz", "npz"
        try:
            path = self._save_beside(answers, f"{stem}.partial{suffix}", format_name, inputs)
        except UsageError:  # JSON holds any answer
            path = self._save_beside(answers, f"{stem}.partial.json", "json", inputs)
        return f"{self.path} wasn't written. {path} has {self._contents()}."

    def _save_beside(self, answers: list[Result], path: str, format_name: str, inputs: tuple[str, ...]) -> str:
        with will_write(path):
            for source in inputs:
                refuse_if_written(source)
        save(answers, path, format_name, self.named)
        return path

    def _contents(self) -> str:
        parts = []
        if self.is_cut_short:
            parts.append("what came of the answers" if self.named else "what came of the answer")
        elif self.answers:
            parts.append(f"the answers to {plural(len(self.answers), 'request')}" if self.named else "the answer")
        if self.some_rows is not None:
            of = f" of {self.some_rows.about.get('payload')}" if self.named else ""
            parts.append(
                f"the answers to {plural(len(self.row_numbers), 'row')}{of} (rows {_ranges(self.row_numbers)})"
            )
        return " and ".join(parts)


def _ranges(numbers: list[int]) -> str:
    """Such as "0 to 39, 50 to 69"."""
    present = set(numbers)
    starts = [number for number in numbers if number - 1 not in present]
    ends = [number for number in numbers if number + 1 not in present]
    return ", ".join(f"{start} to {end}" for start, end in zip(starts, ends))
