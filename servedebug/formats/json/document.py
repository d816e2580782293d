"""A JSON body as Python values, with the way back from any value to its line and column."""

import codecs
import json
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from servedebug.core.findings import Finding, Place
from servedebug.core.limits import MIB, too_deep
from servedebug.core.repairs import Path
from servedebug.core.secrets import LONGEST_SECRET, without_secret_fields
from servedebug.formats.json import blocks
from servedebug.formats.json.blocks import ArrayBlock
from servedebug.formats.json.splices import Splices

BOM = b"\xef\xbb\xbf"
BLOCK_KEY = "block-" + os.urandom(8).hex()  # unguessable, so that no body can pose as a Block
_STRING_OR_ARRAY = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"?|\[(?=[^{}:]{64})', re.S)
_STRICTER_THAN_PYTHON = re.compile(rb"[eE]\+?[0-9]{3,}[\s,\]}]|\\u[dD][89abAB]..(?!\\u[dD][c-fC-F])|[0-9]{309}")
_OPENS_LIKE_JSON = re.compile(rb"\s*(?:[{\[(]|/[/*]|#|\xc2\xa0|(?:np\.)?array\()")
_SPACE = re.compile(r"[ \t\r\n]*")
_SEPARATOR = re.compile(r"[ \t\r\n]*[,:]?[ \t\r\n]*")
_SKIPPER = json.JSONDecoder(parse_int=len, parse_float=len)
# After these, what we parsed is no longer what was meant.
_GARBLING = {"truncated", "syntax", "bad-token", "ellipsis", "unterminated"}


class Repeated(dict[str, Any]):
    """An object in which some key occurs twice."""

    pairs: list[tuple[str, Any]]

    def repeated_keys(self) -> list[str]:
        seen: set[str] = set()
        return list(dict.fromkeys(key for key, _ in self.pairs if key in seen or seen.add(key)))  # type: ignore[func-returns-value]


def make_object(pairs: list[tuple[str, Any]], last_wins: bool) -> dict[str, Any]:
    plain = dict(pairs)
    if len(plain) == len(pairs):
        return plain
    repeated = Repeated(plain)
    if not last_wins:
        repeated.update(reversed(pairs))
    repeated.pairs = pairs
    return repeated


class Member(NamedTuple):
    key: str | int
    start: int  # of the key, or of the value in a list
    value_start: int
    end: int


def skip_space(text: str, start: int) -> int:
    match = _SPACE.match(text, start)
    return match.end() if match else start


def _skip_separator(text: str, start: int) -> int:
    match = _SEPARATOR.match(text, start)
    return match.end() if match else start


def children(text: str, start: int) -> Iterator[Member]:
    """The members of the valid object or list that opens at `start`."""
    is_object = text[start] == "{"
    at, index = skip_space(text, start + 1), 0
    while text[at] not in "]}":
        key: str | int = index
        value_start = at
        if is_object:
            key, key_end = _SKIPPER.raw_decode(text, at)
            value_start = _skip_separator(text, key_end)
        end = _SKIPPER.raw_decode(text, value_start)[1]
        yield Member(key, at, value_start, end)
        at, index = _skip_separator(text, end), index + 1


class Document:
    """Never fails on bad JSON: `flaws` says what was wrong, and `root` is what was evidently meant."""

    def __init__(self, body: bytes, last_wins: bool = False, known: Sequence[ArrayBlock] = ()) -> None:
        """`known` are large arrays that were read before, which are taken if they are of these very bytes."""
        self._known = known
        self.source = body
        self.clean = body  # valid JSON, if `readable`
        self.root: Any = None
        self.readable = True
        self.flaws: list[Any] = []
        self.last_wins = last_wins
        self._layers: list[Splices] = []
        self.blocks: dict[int, ArrayBlock] = {}  # by where each starts
        self._reduction = Splices(b"")
        self.text = ""  # the clean JSON, with a small object in place of each block
        self._scans: dict[int, tuple[dict[str | int, Member], Iterator[Member]]] = {}
        try:
            if not self._parse(strict=True) or isinstance(self.root, str):
                self._recover()
        except RecursionError:
            raise too_deep() from None

    @property
    def garbled(self) -> bool:
        return any(flaw.cause in _GARBLING for flaw in self.flaws)

    def _parse(self, strict: bool) -> bool:
        self._reduce()
        reduced = self._reduction.result()
        self.text = reduced.decode("utf-8", "surrogateescape")
        try:
            self.root = json.loads(self.text, object_pairs_hook=self._object)
        except ValueError:
            return False
        return not (strict and _STRICTER_THAN_PYTHON.search(reduced))

    def _object(self, pairs: list[tuple[str, Any]]) -> Any:
        if pairs and pairs[0][0] == BLOCK_KEY:
            return self.blocks[pairs[0][1]]
        return make_object(pairs, self.last_wins)

    def _reduce(self) -> None:
        """Stand a small object in for each large array."""
        data, position = self.clean, 0
        self.blocks, self._reduction = {}, Splices(data)
        known = {block.start: block for block in self._known if block.source is data}
        while len(data) - position >= blocks.MIN_BYTES and (match := _STRING_OR_ARRAY.search(data, position)):
            start, position = match.span()
            if data[start] == ord("[") and blocks.worth_trying(data, start):
                block = known.get(start) or blocks.scan(data, start)
                if isinstance(block, ArrayBlock) and block.end - start < blocks.MIN_BYTES:
                    position = block.end
                elif isinstance(block, ArrayBlock):
                    self._reduction.replace(start, block.end, b'{"%s":%d}' % (BLOCK_KEY.encode(), start))
                    self.blocks[start] = block
                    position = block.end
                else:  # resume at the next key: the place where the scan stopped may be inside a string
                    position = self._resume(max(block, start + blocks.MIN_BYTES), start)

    def _resume(self, target: int, position: int) -> int:
        """The first offset from `target` on that is outside a string, given that `position` is."""
        while (quote := self.clean.find(b'"', position, target)) >= 0:
            match = _STRING_OR_ARRAY.match(self.clean, quote)
            position = match.end() if match else target
        return max(position, target)

    def _recover(self) -> None:
        from servedebug.formats.json.recovery import Flaw, Recovery
        from servedebug.formats.json.wrappers import foreign_cause, narrow, unwrap

        self.source = self.clean = bytes(self.source)  # a mapped file has few of the methods that this needs
        valid_scalar = isinstance(self.root, str)
        if (narrowed := narrow(self.source)) is not None:
            self.flaws.append(Flaw("utf-16", 0, ()))
            self.source = self.clean = narrowed
        elif self.source.startswith(BOM):
            self.flaws.append(Flaw("bom", 0, ()))
            self.source = self.clean = self.source[len(BOM) :]
        while len(self._layers) < 8 and (layer := unwrap(self.clean)):
            self.flaws.append(Flaw(layer[0], 0, ()))
            self._layers.append(layer[1])
            self.clean = layer[1].result()
        if (self.flaws and self._parse(strict=True)) or (valid_scalar and not self.flaws):
            return
        if _OPENS_LIKE_JSON.match(self.clean):
            self.blocks = {}
            recovery = Recovery(self.clean)
            self.clean = recovery.run()
            for flaw in recovery.flaws.values():
                flaw.offset = self._origin(flaw.offset)
                self.flaws.append(flaw)
            self._layers.append(recovery.splices)
            if self._parse(strict=False):
                return
        self.flaws.append(Flaw(foreign_cause(self.clean), 0, (), self.clean[:80]))
        self.root, self.readable = None, False

    def _origin(self, offset: int) -> int:
        for layer in reversed(self._layers):
            offset = layer.origin(offset)
        return offset

    def _child(self, start: int, key: str | int) -> Member | None:
        """Each container is scanned once, however many findings lie in it."""
        seen, unseen = self._scans.setdefault(start, ({}, children(self.text, start)))
        later_may_win = self.last_wins and isinstance(key, str)
        while (later_may_win or key not in seen) and (child := next(unseen, None)):
            if self.last_wins or child.key not in seen:
                seen[child.key] = child
        return seen.get(key)

    def offset(self, path: Path, at_key: bool = False) -> int:
        """Where a value starts in the source; for one that is absent, its nearest parent."""
        text = self.text
        start = key_start = skip_space(text, 0)
        for depth, part in enumerate(path):
            if text.startswith('{"' + BLOCK_KEY, start):
                block = self.blocks[_SKIPPER_INT.raw_decode(text, start + len(BLOCK_KEY) + 4)[0]]
                inner = tuple(place if isinstance(place, int) else 0 for place in path[depth:])
                shape = block.values.shape
                return self._origin(block.offset(tuple(min(place, size - 1) for place, size in zip(inner, shape))))
            key = 0 if part is None else part  # "every row" is shown at the first
            found = self._child(start, key) if text[start] in "[{" else None
            if found is None:
                key_start = start
                break
            start, key_start = found.value_start, found.start
        start = key_start if at_key else start
        in_bytes = start if text.isascii() else len(text[:start].encode("utf-8", "surrogateescape"))
        return self._origin(self._reduction.origin(in_bytes))

    def place(self, finding: Finding) -> Place | None:
        if finding.offset is not None:
            return place_at(self.source, finding.offset)
        if finding.path is not None and self.readable:
            return place_at(self.source, self.offset(finding.path, finding.at_key))
        return None


_SKIPPER_INT = json.JSONDecoder()


def _characters(source: bytes, start: int, end: int) -> int:
    """A window at a time, as one line may be the whole of a large body."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    windows = (source[position : min(position + MIB, end)] for position in range(start, end, MIB))
    return sum(len(decoder.decode(window)) for window in windows) + len(decoder.decode(b"", final=True))


def place_at(source: bytes, offset: int) -> Place:
    """The line, the column and an excerpt for a byte of a text."""
    newline = b"\n" if source.find(b"\n", 0, offset + 4096) >= 0 else b"\r"
    line_start = source.rfind(newline, 0, offset) + 1
    line = source.count(newline, 0, line_start) + 1
    characters = _characters(source, line_start, offset)

    # Secrets are hidden before the excerpt is cut, as the cut may part one from its name.
    around = max(0, offset - LONGEST_SECRET)
    shown = without_secret_fields(bytes(source[around : offset + 200]))
    start = max(line_start, offset - 40)
    before = shown[start - around : offset - around].decode(errors="replace")
    if start > line_start:
        before = "..." + before
    after = (shown[offset - around :].splitlines() or [b""])[0].decode(errors="replace")
    if len(after) > 44:
        after = after[:40] + " ..."
    return Place(line, characters + 1, (before + after, len(before)))
