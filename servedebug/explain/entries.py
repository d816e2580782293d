"""Cut a log of any length into its entries, in constant memory, and pass over those that can't be an error.

An entry is a line with the lines that continue it, such as a traceback.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

_COLOUR = re.compile(rb"\x1b\[[0-9;]*[mK]")
# What Docker, Compose, kubectl, a log collector or a quotation puts before every line, whatever the program wrote.
_PREFIX = (
    rb"(?:\[?\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d[\d.,]*(?:Z|[+-]\d\d:?\d\d)?[\]:]?"
    rb"(?: std(?:out|err) [FP]|(?! std(?:out|err) [FP]))|"
    rb"\[pod/[^\]\s]{1,400}\]|[\w.@-]{1,200} {1,80}\||>)(?:[ \t]|(?=\n))"
)
_PREFIXES = rb"(?:%s){0,3}(?!%s)" % (_PREFIX, _PREFIX)
_NEXT_LINE = rb"\n" + _PREFIXES
_REST = rb"[^\n]{0,20000}"
# How the loggers of the servers and their backends open a line. `level` starts with the level's initial.
_HEADER = (
    rb"(?:\[?(?P<level>[IWEF])(?:\d{4} \d\d:| \d{6} \d\d:|:onnxruntime| (?:\d+ )?\S+:\d+\])|"
    rb"(?:\[[\d/:-]+\] )?(?:\[TRT\] |\[TRT-LLM\] )?\[(?P<level_2>[VIWEF])\] |"
    rb"(?:\S[^\n]{0,60}?)??(?<![\w.'-])(?P<level_3>DEBUG|INFO|WARN|WARNING|ERROR|CRITICAL|FATAL)\b(?!_)|"
    rb"(?P<level_4>error: |\{ ?\"error\"|\[[45]\d\d\] |\[StatusCode\.|terminate called|Signal \(\d|\[warn\]))"
)
_ANY_HEADER = re.sub(rb"\?P<\w+>", b"?:", _HEADER)
_OPENS_TRACEBACK = rb"[ +|]*(?:Exception Group )?Traceback \(most recent call last\)"
# Indented and empty lines, the frames of Triton's Python backend, and a cell that runs over several rows of a table.
_INDENTED = rb"(?:%s(?:(?:[ \t]|At:|\| +\|)%s|(?=\n))){0,4000}" % (_NEXT_LINE, _REST)
_UNMARKED = rb"%s(?!%s|%s|\+---)%s" % (_NEXT_LINE, _ANY_HEADER, _OPENS_TRACEBACK, _REST)
# After the frames comes the exception. Its text goes on unindented only after a colon.
_TRACEBACK = rb"%s%s%s(?:%s)?(?:(?<=:)%s){0,9}%s" % (_OPENS_TRACEBACK, _REST, _INDENTED, *[_UNMARKED] * 2, _INDENTED)
_LINK = rb"%s(?:During handling of the above|The above exception was)%s%s" % (_NEXT_LINE, _REST, _INDENTED)

_LINE_START = re.compile(rb"%s(?:%s|(?P<traceback>(?=%s)))?" % (_PREFIXES, _HEADER, _OPENS_TRACEBACK))
_PLAIN_ENTRY = re.compile(_REST + _INDENTED)
_ERROR_ENTRY = re.compile(rb"%s(?:%s){0,200}" % (_REST, _UNMARKED))
_TRACEBACKS = re.compile(rb"(?:%s)?%s(?:%s%s%s){0,20}" % (_NEXT_LINE, _TRACEBACK, _LINK, _NEXT_LINE, _TRACEBACK))
_EACH_PREFIX = re.compile(rb"^(?:%s){1,3}" % _PREFIX, re.M)
# As k9s and stern show a pod's log.
_CONTAINER = re.compile(rb" ?(?:[a-z][a-z0-9]*(?:-[a-z0-9]+)+ ){1,2}(?! *\|)")
_BORDER = "│".encode()
_SIDES_OF_A_BOX = re.compile(rb"^%s ?|(?<! ) *%s$" % (_BORDER, _BORDER), re.M)
_BOXED_FRAME = re.compile(rb"\.py:\d+ in ")
_DOCKER_JSON = re.compile(rb'^\{"log":"(.*?)(?:\\r)?(?:\\n)?","stream":.*', re.M)

_LONGEST_ENTRY = 1 << 17
_LONGEST_LEAD = 4000  # how far before a keyword its line may start
_MILD_LEVELS = (b"D", b"V", b"I", b"W")

# Gives the places in a block whose lines are worth reading, in order.
Sieve = Callable[[bytes], Iterable[int]]


class LogEntry(NamedTuple):
    data: bytes
    level: str | None  # "error" or "mild", or None if no logger marked the line
    header_size: int


def cleaned(block: bytes) -> bytes:
    """Whole lines as the program wrote them, without colours, carriage returns or Docker's JSON."""
    if b"\r" in block:
        block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if b"\x1b" in block:
        block = _COLOUR.sub(b"", block)
    if block.lstrip(b"\n").startswith(b'{"log":"'):
        block = _DOCKER_JSON.sub(rb"\1", block)
    # k9s draws a box around a log. The box around a traceback shows where its code ends, so it stays.
    if _BORDER[:1] in block and not _BOXED_FRAME.search(block):
        block = _SIDES_OF_A_BOX.sub(b"", block)
    if name := _shared_name(block):
        block = (b"\n" + block).replace(b"\n" + name, b"\n")[1:]
    return block


def _shared_name(block: bytes) -> bytes | None:
    """A container's name is only a word like any other, so it counts as a prefix if nearly every line has it."""
    lines = [line for line in block[:8000].split(b"\n") if line.strip()]
    name = _CONTAINER.match(lines[len(lines) // 2]) if len(lines) > 2 else None
    if name and sum(line.startswith(name[0].rstrip()) for line in lines) >= 0.8 * len(lines):
        return name[0]
    return None


def without_prefixes(lines: bytes) -> bytes:
    return _EACH_PREFIX.sub(b"", lines)


def every_line(block: bytes) -> Iterator[int]:
    """The sieve for a short text."""
    return (found.start() for found in re.finditer(rb"(?m)^.", block))


def entries_in(blocks: Iterable[bytes], sieve: Sieve) -> Iterator[LogEntry]:
    """Each block ends at the end of a line, unless that line is longer than a block."""
    unread = b""
    for block in blocks:
        unread += cleaned(block)
        # An entry that starts near the end may go on in the next block, so it waits for that.
        done = unread.rfind(b"\n", 0, max(len(unread) - _LONGEST_ENTRY, 0)) + 1
        done = max(done, len(unread) - 2 * _LONGEST_ENTRY)
        for end, entry in _entries(unread, done, sieve):
            done = max(done, end)
            yield entry
        unread = unread[done:]
    for _, entry in _entries(unread, len(unread), sieve):
        yield entry


def _entries(block: bytes, limit: int, sieve: Sieve) -> Iterator[tuple[int, LogEntry]]:
    """The entries that start before `limit`, each with its end."""
    end = 0
    for place in sieve(block[:limit]):
        if place >= end:
            earliest = max(end, place - _LONGEST_LEAD)
            start = max(block.rfind(b"\n", earliest, place) + 1, earliest)
            entry = _entry_at(block, start)
            end = start + len(entry.data)
            yield end, entry


def _entry_at(block: bytes, start: int) -> LogEntry:
    opening = _LINE_START.match(block, start)
    if opening is None or opening.lastgroup is None:
        return LogEntry(block[start : _end(_PLAIN_ENTRY, block, start)], None, 0)
    if opening.lastgroup == "traceback":
        return LogEntry(block[start : _end(_TRACEBACKS, block, opening.end())], "error", 0)
    header_size = opening.end() - start
    if opening[opening.lastgroup].startswith(_MILD_LEVELS):
        return LogEntry(block[start : _end(_PLAIN_ENTRY, block, start)], "mild", header_size)
    # A logger writes an exception's traceback under its own line.
    end = _end(_TRACEBACKS, block, _end(_ERROR_ENTRY, block, start))
    return LogEntry(block[start:end], "error", header_size)


def _end(regex: re.Pattern[bytes], block: bytes, start: int) -> int:
    found = regex.match(block, start)
    return found.end() if found else start
