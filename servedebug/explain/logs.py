"""Read a whole log, and give each distinct failure once, with the line that first explains it."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain
from typing import NamedTuple

from servedebug.core.advice import marked
from servedebug.core.cause import Cause
from servedebug.core.text import shorten
from servedebug.explain import loads, releases, tables, unknown
from servedebug.explain.causes import Reading, Setting, at_frame, read_error, read_failed_load, read_harmless
from servedebug.explain.entries import LogEntry, Sieve, cleaned, entries_in, every_line, without_prefixes
from servedebug.explain.loads import LoadOutcome
from servedebug.explain.origin import origin_of
from servedebug.explain.patterns import ECHOES, UNEXPLAINED
from servedebug.explain.texts import message_of, one_line, unwrapped
from servedebug.formats.files import without_fence
from servedebug.transport.credentials import remember_quoted

MOST_FAILURES = 100  # distinct ones that are kept, of those that we know and of those that we don't
MOST_FAILED_MODELS = 10_000
_MOST_REASONS = 8
_MOST_REMEMBERED = 10_000
_LONGEST_PASTE = 40_000  # bytes
_LOOK_BACK = 8  # errors

# In a long log, only the lines with one of these or with a pattern's keyword are read.
_SIGNS = [
    "error",
    "exception",
    "traceback",
    "fail",
    "fatal",
    "critical",
    "unable",
    "invalid",
    "expect",
    "must",
    "cannot",
    "missing",
    "attempt",
]
_LEVELS = ("[e]", "[f]", "[e ", " e ", " f ")
_GLOG_LEVELS = tuple(before + level + month for before in " \t\n" for level in "ef" for month in "01")
_SHORTEST_KEYWORD = 9  # a shorter one, such as 404 or "server", is on too many sound lines
_TROUBLE = re.compile(r"(?i)(?<![\w.])(?:error|fail)|\wError\b")
_EXCEPTION_LINE = re.compile(r"[\w.]*(?:Error|Exception)\b")
# Entries that differ only in numbers, such as times and ids, are the same one. These numbers do make a difference.
_DIGITS = b"0123456789abcdef"
_NAMES = re.compile(rb"'[^' \n]{1,200}'|(?:servable|name:|model|ensemble|\|) \S+|\[\d\d\d\]|py\(\d+")


class LoggedFailure(NamedTuple):
    reading: Reading
    times: int = 1


class Findings(NamedTuple):
    """What a text holds."""

    failures: list[LoggedFailure]
    clues: list[Cause]  # for each error that we don't know, what can be said of it
    left_out: int = 0  # entries past the limits

    @property
    def has_a_cause(self) -> bool:
        readings = [failure.reading for failure in self.failures]
        return any(not reading.is_vague and reading.causes[0].code != "success" for reading in readings)


@dataclass(eq=False)
class _Error:
    """A distinct error that isn't a model's failure to load."""

    text: str
    reading: Reading
    clue: Cause | None
    is_mild: bool  # its logger doesn't call it an error
    times: int = 0


@dataclass
class _Meaning:
    """What one entry says, kept so that its repeats cost nothing."""

    outcomes: list[LoadOutcome] = field(default_factory=list)
    error: _Error | None = None
    is_left_out: bool = False
    times: int = 0


@dataclass
class _FailedModel:
    outcomes: list[LoadOutcome]
    errors_before: list[_Error]
    times: int = 1


def read_text(blocks: Iterable[bytes], setting: Setting) -> Findings:
    """A log, or one error as somebody pasted it."""
    blocks = iter(blocks)
    head = next(blocks, b"")
    if len(head) > _LONGEST_PASTE:
        return _read_log(entries_in(chain([head], blocks), _sieve()), setting)
    as_pasted = _read_paste(head, setting)
    if as_pasted.has_a_cause:
        return as_pasted
    joined = _read_paste(unwrapped(cleaned(head).decode(errors="replace")).encode(), setting)
    return joined if joined.has_a_cause else as_pasted


def _read_paste(paste: bytes, setting: Setting) -> Findings:
    entries = list(entries_in([paste], every_line))
    if sum(entry.level is not None for entry in entries) > 1:
        return _read_log(entries, setting)
    # One error may be spread over many lines, so it is read as a whole.
    log = _Log(setting)
    log.add_paste(without_fence(_text(cleaned(paste))))
    return log.findings()


def _read_log(entries: Iterable[LogEntry], setting: Setting) -> Findings:
    log = _Log(setting)
    for entry in entries:
        log.add(entry)
    return log.findings()


@cache
def _sieve() -> Sieve:
    from ahocorasick_rs import BytesAhoCorasick, Implementation

    of_patterns = (keyword for row in tables.ordered() for keyword in row.pattern.keywords)
    keywords = {keyword for keyword in of_patterns if len(keyword) >= _SHORTEST_KEYWORD}
    keywords.update(_SIGNS, _LEVELS, _GLOG_LEVELS, loads.KEYWORDS, releases.KEYWORDS)
    automaton = BytesAhoCorasick([keyword.encode() for keyword in keywords], implementation=Implementation.DFA)

    def sieve(block: bytes) -> list[int]:
        # The line break lets a keyword that starts with one match on the first line too.
        return [end - 2 for _, _, end in automaton.find_matches_as_indexes(b"\n" + block.lower())]

    return sieve


class _Log:
    def __init__(self, setting: Setting) -> None:
        self._setting = setting
        self._meanings: dict[int, _Meaning] = {}
        self._errors: dict[object, _Error] = {}
        self._kept = {"known": 0, "mild": 0, "unknown": 0}
        self._failed: dict[str | None, _FailedModel] = {}
        self._recent: deque[_Error] = deque(maxlen=_LOOK_BACK)
        self._lacks_reason: _FailedModel | None = None
        self._explained: set[_Error] = set()  # those that are a part of a model's failure to load
        self._left_out = 0

    def add_paste(self, text: str) -> None:
        self._note(self._meaning_of(text, None, is_mild=False, is_paste=True))

    def add(self, entry: LogEntry) -> None:
        key = hash((entry.data.translate(None, _DIGITS), *_NAMES.findall(entry.data)))
        meaning = self._meanings.get(key)
        if meaning is None:
            if len(self._meanings) >= _MOST_REMEMBERED:
                self._meanings.clear()
            meaning = self._meanings[key] = self._read(entry)
        self._note(meaning)

    def _read(self, entry: LogEntry) -> _Meaning:
        text = _text(entry.data)
        first_line, _, rest = text.partition("\n")
        if read_harmless(first_line) and rest.strip():
            return self._meaning_of(rest, None, is_mild=False)
        logged = None
        if entry.level == "error" or _EXCEPTION_LINE.match(text):
            logged = one_line(_text(entry.data[entry.header_size :])).lstrip(":] ")
        return self._meaning_of(text, logged, is_mild=entry.level == "mild" and not _TROUBLE.search(text))

    def _meaning_of(self, text: str, logged: str | None, is_mild: bool, is_paste: bool = False) -> _Meaning:
        remember_quoted(text)
        if self._setting.release is None:
            self._setting = self._setting._replace(release=releases.release_in(text))
        outcomes = loads.outcomes_in(text, self._setting.kind)
        if any(outcome.reason is not None for outcome in outcomes):
            return _Meaning(outcomes)
        reading = read_error(text, self._setting)
        clue = _clue(text, logged) if not reading.causes and (logged or is_paste) else None
        first = reading.causes[0] if reading.causes else clue
        if first is None:
            return _Meaning(outcomes)

        identity = (first.code, first.model, first.line, re.sub(r"\b(?:0x)?[\da-f-]*\d[\da-f-]*", "", first.message))
        if identity not in self._errors:
            is_mild = is_mild or first.code == "success"
            group = "mild" if is_mild else "known"
            if clue:
                group = "unknown"
            if self._kept[group] >= MOST_FAILURES:
                return _Meaning(outcomes, is_left_out=not is_mild)
            self._kept[group] += 1
            self._errors[identity] = _Error(text, reading, clue, is_mild)
        self._errors[identity].is_mild &= is_mild or first.code == "success"
        return _Meaning(outcomes, self._errors[identity])

    def _note(self, meaning: _Meaning) -> None:
        meaning.times += 1
        self._left_out += meaning.is_left_out
        if meaning.error:
            meaning.error.times += 1
            self._recent.append(meaning.error)
            if self._lacks_reason and "Traceback" in meaning.error.text:
                self._lacks_reason.outcomes.append(self._lacks_reason.outcomes[0]._replace(reason=meaning.error.text))
                self._explained.add(meaning.error)
                self._lacks_reason = None
        for outcome in meaning.outcomes:
            failed = self._failed.get(outcome.model)
            if outcome.reason is None:  # it was mended, and loaded again
                self._failed.pop(outcome.model, None)
            elif failed:
                failed.times = max(failed.times, meaning.times)
                if outcome not in failed.outcomes and len(failed.outcomes) < _MOST_REASONS:
                    failed.outcomes.append(outcome)
            elif len(self._failed) < MOST_FAILED_MODELS:
                self._failed[outcome.model] = _FailedModel([outcome], list(self._recent))
                self._recent.clear()
                # MLServer names the model on one line, and prints the traceback later.
                self._lacks_reason = None if outcome.reason else self._failed[outcome.model]
            else:
                self._left_out += 1

    def findings(self) -> Findings:
        # Triton prints its release after the models' errors, so they are worded only now.
        for error in self._errors.values():
            if self._setting.release and error.reading.causes:
                error.reading = read_error(error.text, self._setting)
        of_models = []
        for failed in self._failed.values():
            reading = read_failed_load(failed.outcomes, self._setting)
            same_failure = [error for error in failed.errors_before if _belongs_to(error, reading)]
            self._explained.update(same_failure)
            of_models.append(LoggedFailure(_with_first_cause(reading, same_failure, self._setting), failed.times))
        # An ensemble fails because its step did.
        of_models.sort(key=lambda failure: failure.reading.causes[0].code == "step-unavailable")

        others = [error for error in self._errors.values() if error not in self._explained]
        clues = [replace(error.clue, count=error.times) for error in others if error.clue]
        known = [error for error in others if error.reading.causes and not _repeats(error, of_models)]
        failures = of_models + [
            LoggedFailure(error.reading, error.times) for error in known if _stands_alone(error, known)
        ]
        if not failures:
            failures = list(_last_resort(known, has_clues=bool(clues)))
        return Findings(failures, clues, self._left_out)


def _text(lines: bytes) -> str:
    return without_prefixes(lines).decode(errors="replace")


def _clue(text: str, logged: str | None) -> Cause | None:
    message = message_of(text)
    clue = unknown.clue_in(message, logged)
    if clue is None:
        return None
    frame = message.frame if clue.writer == "client" else None
    return at_frame(replace(clue, model=origin_of(message.whole).model), frame)


def _belongs_to(error: _Error, failure: Reading) -> bool:
    """Whether an error shortly before a model's failure to load is a part of that failure."""
    if error.clue:
        return True
    cause = error.reading.causes[0]
    if cause.model not in (None, failure.causes[0].model) or cause.code == "success":
        return False
    if error.reading.is_vague:
        return True
    is_no_requests = cause.is_of_loading or cause.request_at_fault is False or cause.cause == "out-of-memory"
    return failure.is_vague and is_no_requests


def _with_first_cause(failure: Reading, before: list[_Error], setting: Setting) -> Reading:
    """Where the reason that Triton gives is only a consequence, lead with the line that explains it."""
    if not failure.is_vague or not before:
        return failure
    consequence = failure.causes[0]
    telling = [error for error in before if not error.reading.is_vague]
    if not telling:
        quoted = next((error.clue.message for error in before if error.clue and error.clue.writer == "backend"), "")
        if quoted and quoted.rpartition(": ")[2] not in consequence.message:
            consequence = replace(consequence, message=f"{marked(consequence.message)}. Before that, {quoted}")
        return failure._replace(causes=[consequence, *failure.causes[1:]])
    earliest = min(telling, key=lambda error: error.is_mild)
    reading = read_failed_load([LoadOutcome(consequence.model, earliest.text)], setting)
    first, *rest = reading.causes
    if consequence.cause == UNEXPLAINED:
        later = f"The later error follows from this one: {shorten(consequence.message, 250)}."
        first = replace(first, help=f"{marked(first.help)} {later}")
    return reading._replace(causes=[first, *rest])


def _repeats(error: _Error, of_models: list[LoggedFailure]) -> bool:
    """A backend logs its reason, and then the server does."""
    return any(error.reading.row is failure.reading.row for failure in of_models if failure.reading.row)


def _stands_alone(error: _Error, known: list[_Error]) -> bool:
    """A vague error adds nothing to an earlier one that says the same more exactly."""
    cause = error.reading.causes[0]
    if error.is_mild or cause.cause in ECHOES:
        return False
    earlier = [each.reading for each in known[: known.index(error)] if not each.is_mild]
    is_repeated = any(not each.is_vague and each.causes[0].code == cause.code for each in earlier)
    return not (error.reading.is_vague and cause.is_of_loading and is_repeated)


def _last_resort(errors: list[_Error], has_clues: bool) -> Iterator[LoggedFailure]:
    """With no failure to report, give the warnings and the bare statuses, or else say that all is well."""
    doubtful = [error for error in errors if error.reading.causes[0].code != "success"]
    for error in doubtful:
        if not (has_clues and error.reading.causes[0].cause in ECHOES):
            yield LoggedFailure(error.reading, error.times)
    if errors and not doubtful and not has_clues:
        yield LoggedFailure(min(errors, key=lambda error: error.reading.causes[0].cause != "loaded").reading)
