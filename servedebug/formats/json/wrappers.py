"""Faults that affect a body as a whole: its text encoding, and quotes around it."""

import json
import re

from servedebug.core.binary import as_bytes, image_format
from servedebug.formats.files import is_wide
from servedebug.formats.json.splices import Splices

_ESCAPE = re.compile(rb"""\\u[dD][89abAB][0-9a-fA-F]{2}\\u[0-9a-fA-F]{4}|\\u[0-9a-fA-F]{4}|\\["'\\/bfnrt]""")
_WRAPPERS = (
    ("double-encoded", re.compile(rb'\s*"(?=(?:\s|\\[nrt])*(?:[{\[]|\\+"(?:\\*[nrt]|\s)*[{\[]))'), b'"'),
    ("bytes-repr", re.compile(rb"\s*b'(?=[{\[])"), b"'"),
    ("shell-quotes", re.compile(rb"\s*'(?=\s*[{\[])"), b"'"),
    ("code-fence", re.compile(rb"\s*```[a-z]*(?=\s*[{\[])"), b"```"),
    ("escaped-quotes", re.compile(rb'(?=[\s\[]{0,99}\{\s*\\")'), b""),
)
_FOREIGN = (
    ("empty", re.compile(rb"\s*\Z")),
    ("compressed", re.compile(rb"\x1f\x8b|\x78[\x01\x9c\xda]")),
    ("multipart", re.compile(rb"--[-\w]{8,}\r?\n")),
    ("form-encoded", re.compile(rb"[\w%.-]{1,200}=")),
    ("file-name", re.compile(rb"@?[\w./\\:~ -]{1,300}\.[A-Za-z]{2,7}\s*\Z")),
    ("csv", re.compile(rb'[\w". +-]{1,200}[,;\t][\w". +-]')),
)


def narrow(body: bytes) -> bytes | None:
    """A UTF-16 or UTF-32 body as UTF-8."""
    if not is_wide(body):
        return None
    try:
        text = body.decode(json.detect_encoding(body))
    except UnicodeDecodeError:
        return None
    return text.encode() if text.lstrip()[:1] in ("{", "[", '"', "'") else None


def unwrap(data: bytes) -> tuple[str, Splices] | None:
    """Take off one layer of quoting."""
    for cause, opening, closing in _WRAPPERS:
        match = opening.match(data)
        if not match:
            continue
        end = len(data.rstrip()) - len(closing)
        if end < match.end() or not data.startswith(closing, end):
            continue
        splices = Splices(data)
        splices.replace(0, match.end(), b"")
        if cause not in ("shell-quotes", "code-fence"):
            for escape in _ESCAPE.finditer(data, match.end(), end):
                text = b"'" if escape.group() == b"\\'" else as_bytes(json.loads(b'"%s"' % escape.group()))
                splices.replace(*escape.span(), text)
        splices.replace(end, end + len(closing), b"")
        return cause, splices
    return None


def foreign_cause(data: bytes) -> str:
    """What a body that doesn't even open like JSON is instead."""
    if image_format(data):
        return "image-file"
    found = next((cause for cause, pattern in _FOREIGN if pattern.match(data)), None)
    return found or ("binary" if re.search(rb"[\x00-\x08]", data[:200]) else "not-json")
