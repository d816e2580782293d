"""An error as it was pasted, made plain: without its layers of escaping, and with a traceback taken apart."""

import re
from typing import NamedTuple

from servedebug.formats.http.error_body import last_exception

_KEPT_AT_EACH_END = 20_000
_KEPT_OF_A_TRACEBACK = 200_000
_COLOUR = re.compile(r"(?:\x1b|\\x1b|\\u001b)\[[0-9;]*m")
_BLOB = re.compile(r"(?<![\w+/=-])([\w+/=-]{300})[\w+/=-]+")  # a server quotes whole base64 images back
_ENTITIES = {"&quot;": '"', "&#39;": "'", "&#x27;": "'", "&lt;": "<", "&gt;": ">"}
_PLAIN_QUOTES = {0x2018: "'", 0x2019: "'", 0x201C: '"', 0x201D: '"'}
_PYTHON_FRAME = re.compile(
    r'^[ |]*File "(?P<file>[^\n"]*)", line (?P<line>\d{1,9})[^\n]*\n'
    # A web page drops the indentation of the code, and may put an empty line before it.
    r"(?P<code>(?:(?:[ |]*\|)? {4}[^\n]*\n)+|"
    r'\n? {0,3}(?! |File "|[\w.]+(?: ?:|$))[^\n]+\n(?=\n? *(?:File "|[\w.]+:))|)',
    re.M,
)
_TRACEBACK = "Traceback (most recent call last)"
# What may follow an exception's text: a line of a log, the end of a code block, or a prompt.
_AFTER_EXCEPTION = re.compile(r"\n(?:\[?\d{4}-\d\d-\d\d|[IWEF]\d{4} |\d+(?:\.\d+){3} |INFO|WARN|ERROR|```|\$ )")
# The package rich, which BentoML has used, draws a traceback in a box, with the code around each frame.
_BOXED_FRAME = re.compile(r"^ *│ (\S+\.py):(\d+) in (\S+) *│ *$", re.M)
_BOXED_CODE = re.compile(r"^ *[│╰].*\n", re.M)
# Triton's Python backend lists the innermost frame first.
_BACKEND_FRAME = re.compile(r"(?<![^\s:])(?P<file>[^\s():]{1,400}\.py)\((?P<line>\d{1,9})\): [\w<]")
_LIBRARY = re.compile(
    r"(?:site|dist)-packages|[/\\][Ll]ib(?:64)?[/\\]python|[/\\]Lib[/\\]|^<|/backends/\w+/|/bin/|server/\w+server/"
)
_WEB_SERVER = re.compile(r"\b(?:starlette|uvicorn|fastapi|tornado|flask)[/\\]")
_CLIENT_LIBRARY = re.compile(r"\b(?:tritonclient|requests|grpc)[/\\]")
_MODEL_SERVER = re.compile(
    r"\b(?:mlserver\w*|kserve|kfserving|_?bentoml\w*|(?:sklearn|xgb|lgb|huggingface)server)[/\\]|/\d+/model\.py"
)
_SERVERS_CLIENT = re.compile(r"[/\\](?:api|client|codecs)[/\\]|inference_client")
_START_UP = re.compile(r", in (?:load|_?load_\w+|initialize|import_service|start)\n")
_UNPICKLING = re.compile(r"(?:pickle\.py|pickle_utils\.py)(?:\", line |\()\d+(?:, in |\): )_?(?:load|unpickle)")


class QuotedFrame(NamedTuple):
    file: str
    line: int
    code: str | None = None


class ErrorText(NamedTuple):
    """One error. Its texts are each on one line."""

    whole: str  # without a traceback's frames: they quote code, which may hold any words
    exception: str  # a traceback's last exception, or nothing
    frame: QuotedFrame | None  # the innermost one that isn't a library's
    in_server: bool  # the frames are of a server's process, not a client's
    is_at_start: bool  # they are of a server that loads a model, and not of one that answers a request
    is_unpickling: bool


def message_of(text: str) -> ErrorText:
    lines = _COLOUR.sub("", _ends(text, _KEPT_OF_A_TRACEBACK))
    lines = re.sub(r"\\{1,8}n", "\n", re.sub(r'\\{1,16}"', '"', lines)).translate(_PLAIN_QUOTES)
    if "│" in lines:
        lines = _BOXED_CODE.sub("", _BOXED_FRAME.sub(r'  File "\1", line \2, in \3', lines))
    whole = one_line(_PYTHON_FRAME.sub("", lines))
    of_backend = [QuotedFrame(found["file"], int(found["line"])) for found in _BACKEND_FRAME.finditer(whole)]
    of_python = [_frame(found) for found in _PYTHON_FRAME.finditer(lines)]
    # People often paste only the end of a traceback.
    exception = last_exception(f"{_TRACEBACK}\n{lines}" if of_python else lines) or ""
    exception = one_line(_AFTER_EXCEPTION.split(exception)[0]).removesuffix('"}').strip()
    innermost_first = of_backend or of_python[::-1]
    own = next((frame for frame in innermost_first if not _LIBRARY.search(frame.file)), None)
    files = [frame.file for frame in of_python if not _SERVERS_CLIENT.search(frame.file)]
    is_answering = any(map(_WEB_SERVER.search, files))
    # A web application that calls a model's server is that server's client.
    is_serving = is_answering and not any(map(_CLIENT_LIBRARY.search, files))
    in_server = bool(of_backend) or is_serving or any(map(_MODEL_SERVER.search, files))
    is_at_start = in_server and not is_answering and bool(_START_UP.search(lines))
    return ErrorText(whole, exception, own, in_server, is_at_start, bool(_UNPICKLING.search(lines)))


def one_line(text: str) -> str:
    """Without the layers of escaping that JSON, repr(), HTML and logs add."""
    text = _BLOB.sub(r"\1...", _ends(text, _KEPT_AT_EACH_END))
    text = re.sub(r"\\{1,8}u00([2-7][0-9a-fA-F])", lambda match: chr(int(match[1], 16)), text)
    text = re.sub(r"\\{1,16}(['\"])", r"\1", text)
    text = re.sub(r"\\{1,8}[nt]", " ", text).translate(_PLAIN_QUOTES)
    for entity, character in _ENTITIES.items():
        text = text.replace(entity, character)
    return " ".join(text.split())


def unwrapped(text: str) -> str:
    """With the lines joined that a terminal broke at its edge, which may be in the middle of a word."""
    lines = text.split("\n")
    width = max(map(len, lines))
    return "".join(line if len(line) == width else f"{line}\n" for line in lines)


def _ends(text: str, kept: int) -> str:
    if len(text) <= 2 * kept:
        return text
    return f"{text[:kept]} {text[-kept:]}"


def _frame(found: re.Match[str]) -> QuotedFrame:
    code = found["code"].lstrip("\n").partition("\n")[0].strip(" |")
    return QuotedFrame(found["file"], int(found["line"]), code or None)
