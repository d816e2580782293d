"""The parts of a pasted command that its text leaves open: unset variables, and placeholders such as <HOST>."""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

from servedebug.core.payload import ANY_MODEL
from servedebug.core.text import quote
from servedebug.core.wire import INFERENCE_RPCS
from servedebug.formats.shell.curl import Transfer
from servedebug.formats.shell.syntax import PLACEHOLDER, ShellError

_HOLE = "\0"  # stands for an unknown part; no argument can hold it
_PLACEHOLDER = re.compile(rf"{PLACEHOLDER}|\{{\{{[ \w.-]{{1,60}}\}}\}}")
_URL_PLACEHOLDER = re.compile(rf"{_PLACEHOLDER.pattern}|\$?\{{[^{{}}]{{1,100}}\}}|\$[A-Za-z_]\w*|\[[A-Z_ -]{{3,60}}\]")
_URL = re.compile(r"(?P<origin>(?:[^/]*://)?[^/?]*)(?P<path>[^?]*)(?P<query>.*)", re.S)
_MODEL_PATH = re.compile(r"(?P<start>/v[0-9]/models/)(?P<model>.*?)(?P<verb>[/:][a-z_]+/?)?")
_VERB_AT_END = re.compile(
    r"(?:/(?:infer|generate|generate_stream|invocations)|:(?:predict|classify|regress))/?(?:\?|$)"
)
_OTHER_API = re.compile(
    r"/v2/(?:repository/|health/|logging|(?:system|cuda)sharedmemory/)|/trace/setting"
    r"|/oauth2?/|/token$"
)
_STRING = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"?(\s*:)?', re.S)
# Under these keys the text itself is judged, so no verdict can be given without it.
_JUDGED_KEYS = (b"name", b"datatype", b"signature_name", b"b64", b"content_type", b"model_name", b"modelName")


class KnownUrl(NamedTuple):
    url: str | None  # only a path, if the host is unknown
    unknown: list[str]


def placeholders_in(text: str) -> list[str]:
    return _PLACEHOLDER.findall(text)


def is_inference(transfer: Transfer) -> bool:
    """A script also asks for health and metadata, loads models and downloads files."""
    if transfer.call.program == "grpcurl":
        return transfer.method.replace("Stream", "").endswith(INFERENCE_RPCS)
    if _OTHER_API.search(transfer.url):
        return False
    asks_for_a_task = "task_id=" in transfer.url
    return transfer.has_body or asks_for_a_task or bool(_VERB_AT_END.search(transfer.url))


def known_url(url: str, variables: Sequence[str], host_counts: bool = True) -> KnownUrl:
    """What can be used of a URL. The path still counts without the host, and the verb without the model."""
    unknown = list(variables)
    for written in sorted(variables, key=len, reverse=True):
        url = url.replace(written, _HOLE)
    unknown += _URL_PLACEHOLDER.findall(url)
    parts = _URL.fullmatch(_URL_PLACEHOLDER.sub(_HOLE, url))
    assert parts is not None
    origin, path, query = parts["origin"], parts["path"], parts["query"]
    if origin.startswith(_HOLE) and not path and (verb := _verb_alone(origin)):
        return KnownUrl(verb, unknown)
    if spelt_port := re.search(r"[^/@]*:[A-Za-z_]+$", origin):  # HOST:PORT
        origin, unknown = _HOLE, [*unknown, spelt_port.group()]
    if not unknown and host_counts:
        return KnownUrl(url, [])

    if _HOLE in query:
        query = ""
    own = _MODEL_PATH.fullmatch(path, max(0, path.find("/models/") - len("/v2")))
    prefix, rest = (path[: own.start()], own.group()) if own else ("", path)
    if own and _HOLE in own["model"]:
        rest = _without_model(own)
    is_hidden_model = own is None and origin == _HOLE and re.search(r"(?:/infer|/generate\w*|:\w+)$", path)
    if _HOLE in rest or is_hidden_model:
        rest = _verb_alone(path)
    if _HOLE in origin + prefix or not host_counts:
        return KnownUrl(rest + query if rest else None, unknown)
    return KnownUrl(origin + prefix + rest + query, unknown)


def _without_model(own: re.Match[str]) -> str:
    name = own["model"].partition("/")[0]
    if own["verb"] is None:  # the variable may hold the verb too
        return ""
    if _HOLE in name:
        name = ANY_MODEL
    return own["start"] + name + own["verb"]


def _verb_alone(path: str) -> str:
    """$MODEL_URL/generate and $MODEL_URL:classify still say which kind of request it is."""
    if verb := re.search(r"/(?:infer|generate|generate_stream)$", path):
        return f"/v2/models/{ANY_MODEL}{verb.group()}"
    if verb := re.search(r":(?:predict|classify|regress)$", path):
        return f"/v1/models/{ANY_MODEL}{verb.group()}"
    return ""


def unknown_in_body(body: bytes, variables: Sequence[str], is_form: bool) -> tuple[str, ...]:
    """The unknown parts of a body that leave the rest fit to be checked: those inside a text that is mere data.

    Any other could be anything, so it raises ShellError.
    """
    unknown = tuple(dict.fromkeys(variables))
    if is_form or not (unknown or b"<" in body or b"{{" in body):
        return unknown
    if not unknown and not re.match(rb"\s*[{\[<]", body):
        return ()
    structure, key, end = [], b"", 0
    for string in _STRING.finditer(body):
        structure.append(body[end : string.start()])
        end, text = string.end(), string.group().rstrip(b": \t\r\n")[1:-1]
        if string[1]:
            key = text
        if string[1] or key in _JUDGED_KEYS or re.search(rb"(?i)contents$", key):
            structure.append(text)
    judged = b" ".join([*structure, body[end:]]).decode(errors="replace")
    as_data = body.decode(errors="replace")
    missing = [written for written in unknown if written in judged or written not in as_data]
    if not _is_json(body):  # a variable may hold the very quotes that it lacks
        missing += unknown
    if missing := missing + placeholders_in(judged):
        raise ShellError(f"its body needs {quote(missing[0], 40)}, which the text doesn't set")
    return unknown


def _is_json(body: bytes) -> bool:
    try:
        json.loads(body)
    except (ValueError, RecursionError):
        return False
    return True
