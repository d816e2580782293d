"""Base64 as people really send it."""

import base64
import re

_STRICT = re.compile(r"([A-Za-z0-9+/]*)([=.]*)")
_WRAPPING = re.compile(r"^(?:b?['\"])?(?:data:[^,]{0,100},)?|['\"]$")


def read_standard(text: str) -> bytes | None:
    """The standard alphabet, with white space anywhere, and padding that is right or absent."""
    match = _STRICT.fullmatch(re.sub(r"[ \t\n\r\v\f]+", "", text))
    if not match:
        return None
    missing = -len(match[1]) % 4
    return base64.b64decode(match[1] + "=" * missing) if missing < 3 and len(match[2]) in (0, missing) else None


def read_any(text: str) -> bytes | None:
    """Also the URL-safe alphabet, a data: prefix, Python's b'...', wrong padding and joined pieces."""
    bare = _WRAPPING.sub("", text.strip()).replace("\\n", "").replace("-", "+").replace("_", "/")
    pieces = [read_standard(piece) for piece in re.split("=+", bare)]
    return None if None in pieces else b"".join(filter(None, pieces))


def fault_of(text: str) -> tuple[str, str]:
    """Why `read_standard` refuses a text: a cause, and the same in words."""
    if text.startswith("data:"):
        return "data-uri", "it starts with a data: prefix"
    if text.startswith(("b'", 'b"')):
        return "bytes-repr", "it is str() of bytes, b'...'"
    if re.fullmatch(r"[\w=\s-]*", text, re.ASCII) and re.search("[-_]", text):
        return "url-safe", "it uses the URL-safe alphabet"
    if re.fullmatch(r"[A-Za-z0-9+/=\s]*", text):
        return "padding", "its length or padding is wrong"
    return "not-base64", "it has characters outside the alphabet"
