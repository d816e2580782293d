"""Rewrite almost-JSON as JSON, noting each way in which it wasn't."""

import ast
import base64
import json
import re
import warnings
from dataclasses import dataclass

from servedebug.core.limits import MAX_NESTING, too_deep
from servedebug.core.repairs import Path
from servedebug.formats.json import blocks
from servedebug.formats.json.splices import Splices

_NUMBER = rb"-?(?:0|[1-9][0-9]{0,300})(?:\.[0-9]+)?(?:[eE](?:-[0-9]+|\+?[0-9]{1,2}))?"
_NUMBER_RUN = re.compile(rb"(?:%s[ \t\r\n]*,[ \t\r\n]*(?=[-0-9])){1,2000}" % _NUMBER)
_VALID_WORD = re.compile(rb"%s|true|false|null|NaN|-?Infinity" % _NUMBER)
_LOOSE_NUMBER = re.compile(rb"([-+]?)([0-9]*)(\.[0-9]*)?([eE][-+]?[0-9]+)?")
_WORD = re.compile(rb"""(?:[^\s,:\[\]{}()"'/#\xc2\xe2]|/(?![/*]))+""")
_BARE_KEY = re.compile(rb"""[^\s"'{}\[\],:]+(?::[0-9]+(?=\s*:))?""")
_BARE_TEXT = re.compile(rb"[^,\]}]*")
_SPACE = re.compile(rb"[ \t\r\n]*")
_COMMENT = re.compile(rb"(?://|#)[^\r\n]*|/\*.*?(?:\*/|\Z)", re.S)
_ODD_SPACE = re.compile(rb"(?:\xc2\xa0|\xe2\x80[\x80-\x8b\xaf]|\xef\xbb\xbf|[\x0b\x0c])+")
_CALL = re.compile(rb"(?:(?:np|numpy|torch)\.)?(?:array|tensor|u?int[0-9]+|float[0-9]+|bool_?|str_)\(")
_CALL_END = re.compile(rb"(?:\s*,\s*\w+=(?:\([0-9, ]*\)|[^(),]{1,40}))*\s*\)")
_STRING = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"', re.S)
_PYTHON_STRING = re.compile(rb"""[bu]?'[^'\\\n]*(?:\\.[^'\\\n]*)*'|[bu]"[^"\\\n]*(?:\\.[^"\\\n]*)*\"""")
_CURLY_STRING = re.compile(rb'\xe2\x80[\x98\x9c\x9d\x9e](.{0,4096}?)(?:\xe2\x80[\x99\x9c\x9d]|")(?=\s*[,:\]}])')
_STRING_PART = re.compile(
    rb"\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|(?P<half>\\u[dD][89abAB][0-9a-fA-F]{2})"
    rb'|\\u[0-9a-fA-F]{4}|\\["\\/bfnrt]|(?P<escape>\\)|(?P<control>[\x00-\x1f])'
)
_STRING_END = re.compile(rb'"(?=[ \t\r\n]*[,\]}])|\n')
_AFTER_STRING = re.compile(rb"[ \t\r\n]*(?:[,:\]})/#]|\Z)|[ \t\r\n]+[\"']")
_WORDS = {
    **{word: ("loose-constant", text) for word, text in ((b"Inf", b"Infinity"), (b"-Inf", b"-Infinity"))},
    b"-NaN": ("loose-constant", b"NaN"),
    **{word: ("python-repr", word.strip(b"np._").lower()) for word in (b"True", b"False", b"np.True_", b"np.False_")},
    b"None": ("python-repr", b"null"),
    **dict.fromkeys((b"nan", b"NAN", b"np.nan"), ("number-spelling", b"NaN")),
    **{sign + word: ("number-spelling", sign + b"Infinity") for sign in (b"", b"-") for word in (b"inf", b"infinity")},
}


@dataclass
class Flaw:
    """The first place where a cause shows, and how often it does."""

    cause: str
    offset: int
    path: Path
    text: bytes = b""
    count: int = 1


class _Stuck(Exception):
    """Nothing sensible can follow."""


class Recovery:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self.splices = Splices(data)
        self.flaws: dict[str, Flaw] = {}
        self._at = 0
        self._path: list[str | int] = []
        self._closers: list[bytes] = []
        self._owed = b""  # what completes the value or member under way
        self._no_block_before = 0

    def run(self) -> bytes:
        try:
            self._value()
            self._skip(after_root=True)
            if self._at < len(self.data):
                self._mend("trailing-text", len(self.data), b"")
        except _Stuck:
            self.splices.replace(self._at, len(self.data), self._owed + b"".join(reversed(self._closers)))
        return self.splices.result()

    def _note(self, cause: str, end: int, start: int | None = None) -> None:
        start = self._at if start is None else start
        if cause in self.flaws:
            self.flaws[cause].count += 1
        else:
            self.flaws[cause] = Flaw(cause, start, tuple(self._path), self.data[start : min(end, start + 80)])

    def _mend(self, cause: str, end: int, text: bytes) -> None:
        self._note(cause, end)
        self.splices.replace(self._at, end, text)
        self._at = end

    def _stuck(self, owed: bytes, cause: str = "syntax") -> _Stuck:
        self._note("truncated" if self._at >= len(self.data) else cause, self._at + 20)
        self._owed = owed
        return _Stuck()

    def _peek(self) -> bytes:
        return self.data[self._at : self._at + 1]

    def _past_space(self, start: int) -> int:
        match = _SPACE.match(self.data, start)
        return match.end() if match else start

    def _skip(self, after_root: bool = False) -> None:
        while True:
            self._at = self._past_space(self._at)
            if match := _COMMENT.match(self.data, self._at):
                self._mend("trailing-comment" if after_root else "comment", match.end(), b"")
            elif not after_root and (match := _ODD_SPACE.match(self.data, self._at)):
                self._mend("odd-space", match.end(), b" ")
            else:
                return

    def _value(self) -> None:
        self._skip()
        if len(self._closers) > MAX_NESTING:
            raise too_deep()
        first = self._peek()
        if first == b"{":
            self._container(b"}")
        elif first == b"[":
            if not self._block():
                self._container(b"]")
        elif first == b"(":
            self._container(b")")
        elif match := _CALL.match(self.data, self._at):
            self._mend("python-repr", match.end(), b"")
            self._closers.append(b"")
            self._value()
            self._closers.pop()
            if not (end := _CALL_END.match(self.data, self._at)):
                raise self._stuck(b"")
            self._mend("python-repr", end.end(), b"")
        elif self._string(b"null") is None:
            self._word()

    def _block(self) -> bool:
        if self._at < self._no_block_before or not blocks.worth_trying(self.data, self._at):
            return False
        block = blocks.scan(self.data, self._at)
        if isinstance(block, int):
            if block - self._at < 4 * blocks.MIN_BYTES:  # its rows are no better a bet
                self._no_block_before = self._at + 16 * blocks.MIN_BYTES
            return False
        self._at = block.end
        return True

    def _bracket(self, is_tuple: bool, text: bytes) -> None:
        if is_tuple:
            self._mend("python-repr", self._at + 1, text)
        else:
            self._at += 1

    def _container(self, closer: bytes) -> None:
        is_object = closer == b"}"
        self._bracket(closer == b")", b"[")
        self._closers.append(b"}" if is_object else b"]")
        index = 0
        self._skip()
        while self._peek() != closer:
            if is_object:
                self._path.append(self._key())
            else:
                if run := _NUMBER_RUN.match(self.data, self._at):
                    index += run.group().count(b",")
                    self._at = run.end()
                    continue
                self._path.append(index)
            self._value()
            self._separator(closer)
            self._path.pop()
            index += 1
        self._closers.pop()
        self._bracket(closer == b")", b"]")

    def _separator(self, closer: bytes) -> None:
        end = self._at
        self._skip()
        following = self._peek()
        if following == b",":
            after = self._past_space(self._at + 1)
            while match := _COMMENT.match(self.data, after):
                after = self._past_space(match.end())
            if self.data[after : after + 1] == closer:
                self._mend("trailing-comma", self._at + 1, b"")
            else:
                self._at += 1
            self._skip()
        elif following == b"" and self.data[end - 1 : end] in (b"]", b"}") and self._closers == [b"}"]:
            self._note("unclosed", end)
            raise _Stuck
        elif following != closer:
            if following in (b"", b":", b"]", b"}", b")") or (self._at == end and following not in b'[{"'):
                raise self._stuck(b"")
            between_numbers = closer != b"}" and following not in b"\"'{"
            self._mend("numpy-print" if between_numbers else "missing-comma", self._at, b",")

    def _key(self) -> str:
        key = self._string(b'"":null')
        if key is None:
            if not (match := _BARE_KEY.match(self.data, self._at)):
                raise self._stuck(b'"":null')
            key = _quoted(match.group())
            self._mend("unquoted", match.end(), key)
        self._skip()
        if self._peek() == b":":
            self._at += 1
        elif self._peek() in (b"[", b"{"):
            self._mend("missing-colon", self._at, b":")
        else:
            raise self._stuck(b":null")
        return str(json.loads(key.decode("utf-8", "surrogateescape")))

    def _string(self, owed: bytes) -> bytes | None:
        """Pass a string in any kind of quotes, and return it as JSON."""
        if self._peek() == b'"':
            return self._json_string(owed)
        if match := _PYTHON_STRING.match(self.data, self._at):
            text = _python_string(match.group(), as_key=owed != b"null")
            if text is None:
                raise self._stuck(owed)
            self._mend("python-repr", match.end(), text)
        elif match := _CURLY_STRING.match(self.data, self._at):
            text = _quoted(match.group(1))
            self._mend("curly-quotes", match.end(), text)
        else:
            return None
        return text

    def _json_string(self, owed: bytes) -> bytes:
        match = _STRING.match(self.data, self._at)
        if not match:
            raise self._stuck(owed, "truncated")
        start, end = match.span()
        text = match.group()
        if not _AFTER_STRING.match(self.data, end) and owed == b"null":
            runs_on = b"\n" not in text and self.data[end : end + 1].isalnum()
            closing = _STRING_END.search(self.data, end, end + 4096) if runs_on else None
            if closing and closing.group() == b'"':
                text = _quoted(self.data[start + 1 : closing.start()])
                self._mend("unescaped-quote", closing.end(), text)
                return text
            if b"\n" in text:
                raise self._stuck(owed, "unterminated")
        faults = {part.lastgroup: part.start() for part in _STRING_PART.finditer(text) if part.lastgroup}
        if "escape" in faults:
            self._note("backslash", end, start + faults["escape"])
            text = _quoted(text[1:-1].replace(b'\\"', b'"'))
        elif faults:
            for group, cause in (("control", "control-character"), ("half", "lone-surrogate")):
                if group in faults:
                    self._note(cause, end, start + faults[group])
            text = _STRING_PART.sub(_mend_part, text)
        if faults:
            self.splices.replace(start, end, text)
        self._at = end
        return text

    def _word(self) -> None:
        match = _WORD.match(self.data, self._at)
        if not match:
            raise self._stuck(b"null")
        word, end = match.group(), match.end()
        if _VALID_WORD.fullmatch(word):
            self._at = end
        elif word in _WORDS:
            self._mend(_WORDS[word][0], end, _WORDS[word][1])
        elif word == b"...":
            self._mend("ellipsis", end, b"null")
        elif (number := _LOOSE_NUMBER.fullmatch(word)) and (number[2] or len(number[3] or b"") > 1):
            self._number(number, end)
        elif re.fullmatch(rb"0[xX][0-9a-fA-F]{1,16}", word):
            self._mend("number-spelling", end, b"%d" % int(word, 16))
        elif "unquoted" in self.flaws and (text := _BARE_TEXT.match(self.data, self._at)):
            self._mend("unquoted", text.end(), _quoted(text.group().strip()))
        else:
            self._mend("truncated" if end == len(self.data) and self._closers else "bad-token", end, b"null")

    def _number(self, number: re.Match[bytes], end: int) -> None:
        sign, whole, fraction, exponent = (part or b"" for part in number.groups())
        # RapidJSON judges the written exponent, less the digits after the point, and not the value.
        power = exponent[1:].lstrip(b"+0")
        too_big = power.isdigit() and (len(power) > 4 or int(power) > 308 + max(len(fraction) - 1, 0))
        text = sign.strip(b"+") + (whole.lstrip(b"0") or b"0") + (b".0" if fraction == b"." else fraction) + exponent
        if too_big or len(whole) > 309:
            self._mend("number-too-big", end, b"Infinity")
        elif text == number.group():
            self._at = end
        else:
            self._mend("number-spelling", end, text)


def _quoted(text: bytes) -> bytes:
    return json.dumps(text.decode("latin-1"), ensure_ascii=False).encode("latin-1")


def _mend_part(part: re.Match[bytes]) -> bytes:
    if part.lastgroup == "half":
        return b"\\ufffd"
    return _quoted(part.group())[1:-1] if part.lastgroup else part.group()


def _python_string(token: bytes, as_key: bool) -> bytes | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            value = ast.literal_eval(token.decode())
        if isinstance(value, bytes) and not value.isascii() and not as_key:
            return b'{"b64": "%s"}' % base64.b64encode(value)
        return _quoted(value if isinstance(value, bytes) else value.encode())
    except (ValueError, SyntaxError):
        return None
