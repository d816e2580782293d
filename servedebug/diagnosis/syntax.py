"""Open a JSON body, and report what is wrong with its bytes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from servedebug.core.advice import command, input_file, option
from servedebug.core.catalogue import Stage
from servedebug.core.findings import Effect
from servedebug.core.repairs import Move, Path, Repair, Rewrite, repair
from servedebug.core.request import Request
from servedebug.core.text import closest, quote
from servedebug.core.wire import CONTENT_ENCODING
from servedebug.diagnosis.spelling import same_letters, words_of
from servedebug.formats.json.blocks import ArrayBlock
from servedebug.formats.json.document import Document, Repeated

if TYPE_CHECKING:
    from servedebug.formats.json.recovery import Flaw


class ParserRules(NamedTuple):
    """How forgiving a server's JSON parser is."""

    tolerates: frozenset[str] = frozenset()
    stops_at_end: bool = False
    last_key_wins: bool = False


RAPIDJSON = ParserRules(frozenset({"bom", "loose-constant"}))
_DUMPS = "Write the body with json.dumps(), calling tolist() on arrays."
_FROM_FILE = "Put the body in a file and send it with `curl --data-binary @FILE`."
SAFE, UNSAFE, NONE = True, False, None

# cause: the message ({} is the text at fault), the help, and the grade of the repair
_FLAWS: dict[str, tuple[str, str, bool | None]] = {
    "double-encoded": (
        "the body is JSON encoded twice, so it is one string and not an object",
        "Use requests.post(url, json=body) or data=json.dumps(body), not json=json.dumps(body).",
        SAFE,
    ),
    "bytes-repr": ("the body is the printed form of Python bytes, b'...'", "Send the bytes, not str() of them.", SAFE),
    "shell-quotes": ("the body is wrapped in single quotes, which cmd.exe doesn't remove", _FROM_FILE, SAFE),
    "escaped-quotes": ("the body's quotes are escaped with backslashes", _FROM_FILE, SAFE),
    "code-fence": ("the body is wrapped in a Markdown code fence", "Remove the ``` lines.", SAFE),
    "utf-16": ("the body is UTF-16 text, not UTF-8", "Save it as UTF-8; PowerShell's > writes UTF-16.", SAFE),
    "bom": ("the body starts with a byte order mark", "Save it as UTF-8 without a BOM.", SAFE),
    "python-repr": ("the body has Python syntax, {}, which isn't JSON", _DUMPS, SAFE),
    "numpy-print": ("values have no commas between them, as when NumPy prints an array", _DUMPS, SAFE),
    "number-spelling": ("{} isn't how JSON writes a number", "Write it as 0.5, 5.0, 7, NaN or Infinity.", SAFE),
    "loose-constant": ("{} isn't how JSON writes a number", "Write NaN or Infinity in full.", SAFE),
    "number-too-big": ("{} is too large for a double", "Scale the value down, or write Infinity.", UNSAFE),
    "unquoted": ("{} has no quotes around it, probably because a shell removed them", _FROM_FILE, SAFE),
    "curly-quotes": ("the body has curly quotes, from a word processor or chat", 'Replace them with ".', SAFE),
    "odd-space": ("the body has a non-breaking or invisible space", "Replace it with a plain space.", SAFE),
    "comment": ("JSON has no comments", "Remove the comment.", SAFE),
    "trailing-comment": ("a comment follows the JSON document", "Remove the comment.", SAFE),
    "trailing-comma": ("JSON allows no comma before a closing bracket", "Remove the comma.", SAFE),
    "missing-comma": ("a comma is missing", "Add the comma.", SAFE),
    "missing-colon": ("a colon is missing after a key", "Add the colon.", SAFE),
    "control-character": ("a string holds a raw line break or control character", _DUMPS, SAFE),
    "backslash": ("a string has a backslash that starts no JSON escape", "Write each backslash twice.", UNSAFE),
    "lone-surrogate": ("a string ends in half of an emoji", "Cut text by characters, not UTF-16 units.", UNSAFE),
    "unescaped-quote": ("a string holds a quote that isn't escaped", _DUMPS, UNSAFE),
    "unclosed": ("the body's last closing brace is missing", "Add it, if nothing else was cut off.", UNSAFE),
    "trailing-text": ("{} follows the end of the JSON document", "Remove it.", UNSAFE),
    "several-documents": (
        "the body holds more than one JSON document",
        f"Send one a request. To check each line as a request, pass {option('--input-format', 'jsonl')}.",
        NONE,
    ),
    "truncated": ("the body ends in the middle of the JSON", "Copy or write the whole of it again.", NONE),
    "unterminated": ("a string has no closing quote", "Add the quote.", NONE),
    "ellipsis": ("an array was cut short with ... when it was printed, so values are missing", _DUMPS, NONE),
    "bad-token": ("{} is no JSON value", "Quote it if it is text, or replace it by its value.", NONE),
    "syntax": ("the JSON breaks off at {}", "Check the brackets, commas and quotes just before it.", NONE),
    "empty": ("the body is empty", f"Send the request's JSON; {command('example')} prints one.", NONE),
    "compressed": ("the body is compressed data, not JSON", "Decompress it, or name its Content-Encoding.", NONE),
    "multipart": ("the body is a multipart form, not JSON", "Use json= and not files=, or -d and not -F.", NONE),
    "form-encoded": ("the body is a web form, not JSON", "Use requests.post(url, json=body), not data=body.", NONE),
    "file-name": ("the body is a file's name, {}, not its contents", "Put @ before the name in curl's -d.", NONE),
    "csv": (
        "the body is CSV, not JSON",
        f"Pass {option('--input-format', 'csv')} to {command('fix')} to encode it.",
        NONE,
    ),
    "image-file": ("the body is an image file, not JSON", f"Use {command('fix', input_file())} to wrap it.", NONE),
    "binary": (
        "the body is binary data, not JSON",
        f"Send JSON, or say what this is with {option('--input-format')}.",
        NONE,
    ),
    "not-json": ("the body isn't JSON: it starts with {}", f"{command('example')} prints a valid body.", NONE),
}
_CODES = {"double-encoded": "double-encoded"} | dict.fromkeys(
    ("trailing-text", "trailing-comment", "several-documents"), "trailing-data"
)
_PART_OF = {
    "python-repr": ("trailing-comma", "number-spelling", "numpy-print", "comment"),
    "numpy-print": ("number-spelling",),
    "shell-quotes": ("unquoted", "escaped-quotes"),
    "ellipsis": ("python-repr", "numpy-print", "number-spelling"),
}
# These aren't broken JSON, and some services take them.
_OTHER_KINDS_OF_BODY = {"multipart", "form-encoded", "csv", "image-file", "binary"}


def replace_body(clean: bytes) -> Rewrite:
    return Rewrite(clean, {CONTENT_ENCODING: None})


def open_json(
    request: Request,
    body: bytes,
    parser: ParserRules,
    rebuild: Callable[[bytes], Rewrite] = replace_body,
    known: Sequence[ArrayBlock] = (),
) -> Document:
    document = Document(body, parser.last_key_wins, known)
    request.source, request.partial = document, document.garbled or not document.readable
    flaws = {flaw.cause: flaw for flaw in document.flaws if flaw.cause not in parser.tolerates}
    if "trailing-text" in flaws and flaws["trailing-text"].text.startswith(b"{"):
        flaws["several-documents"] = flaws.pop("trailing-text")
    if flaws:
        _report_flaws(request, document, flaws, parser, rebuild)
    return document


def _report_flaws(
    request: Request,
    document: Document,
    flaws: dict[str, Flaw],
    parser: ParserRules,
    rebuild: Callable[[bytes], Rewrite],
) -> None:
    # One rewrite mends every flaw, so it is as risky as the worst of them.
    grades = {_FLAWS[cause][2] for cause in flaws}
    edit = None if NONE in grades else rebuild(document.clean)
    hidden = {minor for cause in flaws for minor in _PART_OF.get(cause, ())}
    for cause, flaw in flaws.items():
        if cause in hidden or (not document.readable and flaw is not document.flaws[-1]):
            continue
        message, help, _ = _FLAWS[cause]
        message = message.format(quote(flaw.text.decode(errors="replace"), 30))
        code = _CODES.get(cause, "invalid-json")
        ignored = code == "trailing-data" and (parser.stops_at_end or flaw.text.startswith(b"\0"))
        request.add(
            code,
            Effect.ALTERED if ignored else Effect.REFUSED,
            f"{message}, and {request.rules.server} ignores the rest" if ignored else message,
            help,
            cause=cause,
            path=flaw.path,
            offset=flaw.offset,
            count=flaw.count,
            met_at=Stage.FRAMING if cause in _OTHER_KINDS_OF_BODY else None,
            repair=edit and repair(f"rewrote the body as JSON ({', '.join(flaws)})", edit, safe=UNSAFE not in grades),
        )


def report_repeated(request: Request, value: Any, path: Path, tensor: str | None = None, last: bool = False) -> None:
    if isinstance(value, Repeated):
        for key in value.repeated_keys()[:20]:
            request.warn(
                "duplicate-key",
                f"{quote(key)} occurs twice, and {request.rules.server} reads only the {'last' if last else 'first'}",
                "Remove the one that you don't mean.",
                tensor=tensor or (key if request.signature and request.signature.input(key) else None),
                path=(*path, key),
                at_key=True,
            )


def report_ignored(
    request: Request, key: str, path: Path, meant: Path | None = None, tensor: str | None = None
) -> None:
    """`meant` is where the key would have an effect."""
    where = (*path, key)
    if meant is None:
        help, mend = "Remove it.", repair(f"removed the ignored key {quote(key)}", Move(where, None), safe=False)
    else:
        place = quote(meant[-1]) if meant[:-1] == path else "/" + "/".join(map(str, meant))
        help, mend = f"Did you mean {place}?", repair(f"moved {quote(key)} to {place}", Move(where, meant), safe=False)
    message = f"{request.rules.server} ignores the key {quote(key)}"
    request.warn("ignored-key", message, help, tensor=tensor, path=where, at_key=True, repair=mend)


def misspelt_key(
    value: dict[str, Any], wanted: str, known: tuple[str, ...], aliases: tuple[str, ...] = ()
) -> str | None:
    """The unknown key of an object that stands for a missing one."""
    strangers = [key for key in value if key not in known][:50]
    if alias := next((key for key in strangers if key in aliases), None):
        return alias
    # input_ids is a name of its own, however near to "inputs".
    one_word = [key for key in strangers if len(words_of(key)) == 1 or same_letters(key, wanted)]
    return closest(wanted, one_word, 0.8)


def rename_key(path: Path, key: str, to: str) -> Repair:
    return repair(f"renamed the key {quote(key)} to {quote(to)}", Move((*path, key), (*path, to)), safe=True)
