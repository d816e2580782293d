"""The words in an error's body, whichever server or gateway wrote it."""

import json
import re

_WORTH_PARSING = 1 << 20
_OPENS_AS_AN_ERROR = re.compile(rb'\s*\{\s*"(error|detail)"')  # any other large body is tensors
_ERROR_KEYS = ("error", "OriginalMessage", "detail")
_ANSWER_KEYS = {"outputs", "predictions", "results"}
_KEPT_AT_EACH_END = 20_000
_TRACEBACK = "Traceback (most recent call last)"
_EXCEPTION_LINE = re.compile(r"^(?:[ |]*\| )?(?:\w+\.)*[A-Z]\w*(?:Error|Exception|Exit|NotFound|Invalid\w*)\b.*", re.M)


def error_in(body: bytes) -> str | None:
    """The message of a JSON body that is an error, whatever status it came with."""
    root = _json_object(body)
    if root is None or root.keys() & _ANSWER_KEYS:
        return None
    parts = [root[key] for key in _ERROR_KEYS if root.get(key)]
    if "error_code" in root and root.get("message"):
        parts.append(root["message"])
    return " ".join(map(_as_text, parts)) or None


def words_in(body: bytes) -> str:
    """What the body of a failed call says: its JSON message, a page's text, or the end of a traceback."""
    text = error_in(body)
    if text is None:
        if len(body) > 2 * _KEPT_AT_EACH_END:
            body = body[:_KEPT_AT_EACH_END] + b"\n" + body[-_KEPT_AT_EACH_END:]
        text = body.decode(errors="replace").strip()
    if re.match(r"<(?:!doctype|html|head|body|h1|title)", text, re.I):
        return _page_text(text)
    return last_exception(text) or text


def last_exception(text: str) -> str | None:
    """The cause in a Python traceback: its last exception, with the lines that continue the message."""
    start = text.rfind(_TRACEBACK)
    if start < 0:
        return None
    frames = list(re.finditer(r'^[ |]*File "[^\n]*\n', text[start:], re.M))
    after_frames = text[start + frames[-1].end() :] if frames else text[start:]
    exception = _EXCEPTION_LINE.search(after_frames) or re.search(r"^[\w.]+: ", after_frames, re.M)
    if exception is None:
        return None
    return after_frames[exception.start() :].strip(" |\n")


def _json_object(body: bytes) -> dict[str, object] | None:
    if len(body) >= _WORTH_PARSING and not _OPENS_AS_AN_ERROR.match(body):
        return None
    try:
        root = json.loads(body.removeprefix(b"data:"))  # a stream that fails at once has its error as an event
    except (ValueError, RecursionError):
        return None
    if isinstance(root, list) and len(root) == 1:
        root = root[0]
    return root if isinstance(root, dict) else None


def _as_text(part: object) -> str:
    return part if isinstance(part, str) else json.dumps(part)


def _page_text(page: str) -> str:
    import html

    page = page[: 2 * _KEPT_AT_EACH_END]
    body = re.split(r"</head>", page, maxsplit=1, flags=re.I)[-1]
    for part in (body, page):  # a page may have nothing but its title
        if text := " ".join(html.unescape(re.sub(r"<[^<>]*>", " ", part)).split()):
            return text
    return ""
