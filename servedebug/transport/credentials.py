"""How credentials are kept out of output.

A credential is remembered when it is first seen. Whatever prints passes its text through `scrub`, which hides the
remembered values wherever they turn up, since a server may echo one in any part of any answer.
"""

import base64
import json
import os
import re
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote

from servedebug.core.secrets import (
    HIDDEN,
    is_credential,
    is_secret_field,
    is_secret_parameter,
    looks_random,
    mask,
    may_name_secret,
    secret_fields,
)

if TYPE_CHECKING:
    from servedebug.core.request import Request  # brings NumPy, which `describe` does without

_PARAMETER = re.compile(r"(?<=[?&])([^=&#?]+)=([^&#]*)")
# The login ends at the last @ before the query, unless the password itself has a ? or a # in it.
_LOGIN = re.compile(r"^(?P<scheme>[\w+]+://)?(?P<login>[^?#]*|[^/?#:]*:.*)@", re.S)
_PLAIN_LOGIN = re.compile(r"^(?P<scheme>[\w+]+://)?(?P<login>[^/]*)@")
# What an @ further on may belong to, in a URL that is sound: /user/ann@example.com/proxy, or /models/net@2.
_SOUND_START = re.compile(r"(?:[\w+]+://)?(?P<host>[\w.-]*|\[[0-9a-fA-F:]+\])(?P<port>:[0-9]*)?[/?#]")
# A scheme, a path or query alone, or a host and port: a prompt that has an e-mail address in it is none of them.
_URL_START = re.compile(r"[\w+]+://|[/?]|(?:[^\s=]+@)?[\w.\[\]:-]+:[0-9]+(?:[/?]|$)|[\w.-]+(?:/\S*)?\?")

_QUOTED_HEADER = r"""(?m)(?:^[<>] |(?:-H|-rpc-header|--header)[ =]*\$?["'])([\w-]+): *([^\r\n"']+)"""
_QUOTED_LOGIN = r"""\s(?:-u|--user) +["']?([^\s:"']+):([^\s"']+)"""
_QUOTED_URL = r"""(?:\b[a-z][a-z0-9+]{1,20}://|(?<=[\s"'])(?:[\w.-]+:[0-9]+)?/)[^\s"'<>()]+"""
_QUOTED_BEARER = r"\bBearer +([\w.~+/=-]{8,})"
_ASSIGNED = r"""(?m)(?:^|^\$ |\bexport |\s-e |\s--env[ =])["']?([A-Z_]+)=["']?([^\s"']+)"""
# These match a name and a value that is in no quotes, a config's parameter, and a key that is assigned to in Python.
_NAMED_IN_TEXT = (
    r"""(?<![\w-])-{0,2}([A-Za-z][\w-]{0,60})(?:=|: )(?=[\w+/@!#%^*~-]{0,200}[0-9])([\w+/@!#%^*~-]{6,}=*)(?![\w(\[])""",
    r'\bkey\s*:\s*"([\w.-]{1,60})"[\s,]*value[\s:{]*(?:string_value[\s:]*)?"([^"\n]+)"',
    r"""\[["']([\w-]{1,60})["']\]\s*=\s*["']([^"'\n]+)["']""",
)
# These match a secret that says what it is, or that stands where only a secret does.
_SECRET_BY_ITSELF = (
    r"\b((?:hf_|sk-|gh[pousr]_|glpat-|nvapi-|xox[bp]-|AIza|eyJ)[\w-][\w.-]{18,}[\w-])",
    r"""--(?:http|grpc)-restricted-\w+[= ]["']?[^\s=]{1,200}=([^\s"']+)""",
    r"""\bauth\s*=\s*\w*\(\s*["'][^"'\n]*["']\s*,\s*["']([^"'\n]+)["']""",
)
_STRING_FIELD = r'(?m)"(?P<name>[^"\\\n]{1,100})": ?\[*"(?P<value>(?:[^"\\\n]|\\.)*)"|^data: ?(?P<bare>[^{\r\n]+)$'
_NAMES_BEFORE_A_SECRET = "auth|bearer|cookie|token|secret|key|passw|session|signature|credential|jwt|assertion"

_MOST_REMEMBERED = 256  # a proxy sees no end of tokens
_SHORTEST_DISTINCT, _LONGEST_PLAIN_WORD = 4, 11
_RECOGNISABLE_PART = 8
_MOST_SECRETS_IN_A_TENSOR = 64
_SEARCHED_OF_A_BODY = 8192  # bytes at each end, where the fields stand that aren't tensors
_SCHEMES = ("bearer", "basic", "token", "key", "apikey", "api-key", "digest", "negotiate", "ntlm", "oauth", "jwt")
_USERS_OWN_FIELDS = ("body", "body_b64")

Span = tuple[int, int]

# Each value, and a pattern for what must stand before it to be hidden. That is empty for most.
_remembered: dict[str, str] = {}
_lock = threading.Lock()


def credentials_in(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if is_credential(name)}


def without_credentials(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if not is_credential(name)}


def keys_in(url: str) -> str:
    """The parameters of a URL's query string that are credentials, as they are written there."""
    return "&".join(match[0] for match in _PARAMETER.finditer(url) if is_credential(match[1]))


def without_keys(url: str) -> str:
    path, _, query = url.partition("?")
    kept = [parameter for parameter in query.split("&") if parameter and not keys_in(f"?{parameter}")]
    if not kept:
        return path
    return f"{path}?{'&'.join(kept)}"


def has_unescaped_login(url: str) -> bool:
    """Whether a password has a bare /, ? or #, which makes a URL parser take the user's name for the host."""
    login = _LOGIN.match(url)
    if not login or ":" not in login["login"] or not re.search("[/?#]", login["login"]):
        return False
    sound = _SOUND_START.match(url)
    if not sound:
        return "@" not in re.split("[/?#]", login["login"])[0]
    if not sound["port"] or "." in sound["host"] or sound["host"].startswith(("localhost", "[")):
        return False
    # The password starts with digits, or the host is a bare name. What follows the @ tells which.
    return bool(re.match(r"[\w.-]+:[0-9]+(?:/|$)", url[login.end() :])) or login["login"].count("/") == 1


def _login_in(url: str) -> re.Match[str] | None:
    if has_unescaped_login(url):
        return _LOGIN.match(url)
    return _PLAIN_LOGIN.match(url)


def redact_url(url: str) -> str:
    """A URL, sound or not, as it may be shown: with no login, and with the keys of its query hidden."""
    if login := _login_in(url):
        url = (login["scheme"] or "") + url[login.end() :]

    def hide(parameter: re.Match[str]) -> str:
        if is_credential(parameter[1]):
            return f"{parameter[1]}={HIDDEN}"
        return parameter[0]

    return _PARAMETER.sub(hide, url)


def remember_headers(headers: Mapping[str, str]) -> None:
    for name, value in credentials_in(headers).items():
        if "cookie" in name.lower():
            _remember_cookies(value)
        else:
            remember(name, value)


def _remember_cookies(header: str) -> None:
    for cookie in header.split(";"):
        name, _, value = cookie.strip().partition("=")
        _remember(name, (value or name).strip('"'), is_certain=is_credential(name))


def remember(name: str, value: str) -> None:
    """A value that is known to be secret. Of `Bearer X` and `Basic X`, a server may echo the parts alone."""
    scheme, _, secret = value.strip().partition(" ")
    if not secret or scheme.lower() not in _SCHEMES:
        _remember(name, value.strip())
        if scheme.isalpha() and looks_random(secret):  # the first word may be a scheme of the server's own
            _remember(scheme, secret.strip())
        return
    _remember(scheme, secret.strip())
    if scheme.lower() == "basic":
        with suppress(ValueError):
            user, _, password = base64.b64decode(secret).decode().partition(":")
            _remember(user, password or user)


def remember_environment(others: Mapping[str, str] = {}) -> None:
    """A program that we run can read the secrets of our environment, and these others, and may quote one."""
    for name, value in (*os.environ.items(), *others.items()):
        if is_secret_field(name, value) and not os.path.isabs(value):  # PWD is a folder, and no password
            remember(name, value)


def remember_url(url: str) -> None:
    """Text that is no URL has nothing to remember, so any argument may be passed."""
    url = re.sub(r"^--[\w-]+=", "", url)
    if not _URL_START.match(url):
        return
    login = _login_in(url)
    if login and ":" in login["login"]:
        user, _, password = login["login"].partition(":")
        _remember(user, password)
        _remember(user, unquote(password))
    for name, value in _PARAMETER.findall(url):
        if is_credential(name):
            is_certain = is_secret_parameter(name, value)
            _remember(name, value, is_certain)
            _remember(name, unquote(value), is_certain)


def remember_body(body: bytes) -> None:
    """The secret fields of a request, which a finding may quote and a server may echo."""
    ends = [body]
    if len(body) > 2 * _SEARCHED_OF_A_BODY:
        ends = [body[:_SEARCHED_OF_A_BODY], body[-_SEARCHED_OF_A_BODY:]]
    for end in ends:
        for field in secret_fields(bytes(end)):
            value = field.value.decode(errors="replace")
            with suppress(ValueError):
                value = json.loads(f'"{value}"')
            remember(field.name, value)


def remember_request(request: "Request") -> None:
    """The secrets in its parameters and in tensors of text, which a binary request doesn't write out as fields."""
    for name, value in request.parameters.items():
        if isinstance(value, str) and is_secret_field(name, value):
            remember(name, value)
    for tensor in request.tensors:
        if tensor.dtype != "bytes" or tensor.values is None or not may_name_secret(tensor.label):
            continue
        for index in range(min(tensor.values.count, _MOST_SECRETS_IN_A_TENSOR)):
            item = tensor.values.at(index)
            text = item.decode(errors="replace") if isinstance(item, bytes) else str(item)
            if is_secret_field(tensor.label, text):
                remember(tensor.label, text)


def remember_quoted(text: str) -> None:
    """The credentials that a transcript, a log, an exception or a line of code shows."""
    for name, value in re.findall(_QUOTED_HEADER, text):
        remember_headers({name: value})
    for name, value in re.findall(_ASSIGNED, text):
        remember_headers({name: value})
    for pattern in _NAMED_IN_TEXT:
        for name, value in re.findall(pattern, text):
            if is_secret_field(name, value):
                remember(name, value)
    for pattern in _SECRET_BY_ITSELF:
        for secret in re.findall(pattern, text):
            _remember("auth", secret)
    for user, password in re.findall(_QUOTED_LOGIN, text):
        _remember(user, password)
    for token in filter(looks_random, re.findall(_QUOTED_BEARER, text)):
        _remember("Bearer", token)
    for url in re.findall(_QUOTED_URL, text):
        if "?" in url or "@" in url:
            remember_url(url)
    remember_body(text.encode(errors="replace"))


def _remember(name: str, secret: str, is_certain: bool = True) -> None:
    if not secret or secret.startswith((HIDDEN, "$")):
        return
    lead = _lead_for(name, secret, is_certain)
    in_json = json.dumps(secret)[1:-1]
    spellings = {secret, in_json, in_json.replace("/", "\\/"), quote(secret, safe="", errors="replace")}
    with _lock:
        for spelling in spellings:
            earlier = _remembered.pop(spelling, lead)  # removed, so that it counts as the newest
            _remembered[spelling] = _either_lead(earlier, lead)
        while len(_remembered) > _MOST_REMEMBERED:
            del _remembered[next(iter(_remembered))]


def _either_lead(earlier: str, lead: str) -> str:
    if not (earlier and lead):
        return ""
    if lead in earlier:
        return earlier
    return f"{earlier}|{lead}"


def _lead_for(name: str, secret: str, is_certain: bool) -> str:
    """A cookie may be `en-US`, and a password `test`. Hiding those everywhere would damage the answer."""
    is_short = len(secret) < _SHORTEST_DISTINCT
    if not is_certain and (is_short or not looks_random(secret)):
        return rf"\b{re.escape(name)}="
    if is_short or (len(secret) <= _LONGEST_PLAIN_WORD and re.fullmatch(r"[A-Z]?[a-z]+|[-+.0-9]+", secret)):
        return rf"(?i:{re.escape(name)}|{_NAMES_BEFORE_A_SECRET})\w{{0,20}}[\\\"' ]{{0,3}}[:= ][\\\"' ]{{0,3}}"
    return ""


def scrub(text: str) -> str:
    """The text with every remembered credential hidden."""
    return _replaced(text, _spans_in(text), lambda length: HIDDEN)


def masked_line(line: str) -> str:
    """A line of the user's own file, without the credentials that it shows. Its length stays, for the carets."""
    remember_quoted(line)
    return _replaced(line, _spans_in(line), mask)


def scrub_pieces(pieces: Sequence[str]) -> list[str]:
    """The same for the pieces of a stream. A credential that is split shows as hidden in the piece where it starts."""
    scrubbed = list(pieces)
    for index, (start, end), is_first in reversed(list(_spans_across(pieces))):
        piece = scrubbed[index]
        scrubbed[index] = piece[:start] + HIDDEN * is_first + piece[end:]
    return scrubbed


def may_end_in_credential(text: str) -> bool:
    """Whether the text ends with a credential or the start of one, so that what follows decides what to hide."""
    with _lock:
        secrets = list(_remembered)
    return any(text.endswith(secret[:size]) for secret in secrets for size in range(1, min(len(secret), len(text)) + 1))


def scrub_bytes(data: bytes) -> bytes:
    """The same for an answer as it came. Its length stays, because binary formats count their bytes."""
    if not _remembered:
        return data
    text = data.decode("latin-1")
    text = _replaced(text, _spans_in(text), mask)
    return _replaced(text, sorted(_spans_across_fields(text)), mask).encode("latin-1")


def _spans_across_fields(text: str) -> Iterator[Span]:
    """A stream's events carry its text in fields of the same name."""
    by_name: defaultdict[str | None, list[Span]] = defaultdict(list)
    for field in re.finditer(_STRING_FIELD, text):
        by_name[field["name"]].append(field.span("value" if field["name"] else "bare"))
    for places in by_name.values():
        for index, (start, end), _ in _spans_across([text[start:end] for start, end in places]):
            offset = places[index][0]
            yield offset + start, offset + end


def scrub_document(document: Any) -> Any:
    """The same for the strings of a JSON document. A request's body is the user's own data, and stays as it is.

    Strings under the same keys may be the pieces of a stream, so they are read together.
    """
    if not _remembered:
        return document
    by_keys: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)
    _with_strings(document, (), lambda keys, text: by_keys[keys].append(text))
    scrubbed = {keys: iter(scrub_pieces(pieces)) for keys, pieces in by_keys.items()}
    return _with_strings(document, (), lambda keys, text: next(scrubbed[keys]))


def _with_strings(value: Any, keys: tuple[str, ...], change: Callable[[tuple[str, ...], str], Any]) -> Any:
    if isinstance(value, str):
        return change(keys, value)
    if isinstance(value, bytes):
        return scrub_bytes(value)
    if isinstance(value, (list, tuple)):
        return [_with_strings(item, keys, change) for item in value]
    if not isinstance(value, dict):
        return value
    changed = dict(value)
    for key, item in value.items():
        if key not in _USERS_OWN_FIELDS:
            changed[key] = _with_strings(item, (*keys, key), change)
    return changed


def scrub_array(array: Any) -> Any:
    """The same for an output's NumPy array, whose rows may be the pieces of a stream. Numbers stay as they are."""
    if not _remembered or array.dtype.kind != "O":
        return array
    scrubbed = array.copy(order="C")
    cells = scrubbed.reshape(-1)
    for index, item in enumerate(scrub_document(cells.tolist())):
        cells[index] = item
    return scrubbed


def _spans_across(pieces: Sequence[str]) -> Iterator[tuple[int, Span, bool]]:
    """Each part of a credential: the piece that it is in, its place there, and whether it is the first part."""
    ends = list(accumulate(map(len, pieces)))
    index = 0
    for start, end in _spans_in("".join(pieces), set(ends)):
        position = start
        while position < end:
            while ends[index] <= position:
                index += 1
            offset, stop = ends[index] - len(pieces[index]), min(end, ends[index])
            yield index, (position - offset, stop - offset), position == start
            position = stop


def _spans_in(text: str, breaks: Collection[int] = ()) -> list[Span]:
    """Where the credentials are, in order and with no overlap. A word ends at each of the `breaks`."""
    if not _remembered:
        return []
    with _lock:
        remembered = list(_remembered.items())
    spans: list[Span] = []
    for start, end in sorted(span for secret, lead in remembered for span in _spans_of(secret, lead, text, breaks)):
        if spans and start < spans[-1][1]:  # one may be a part of another
            spans[-1] = (spans[-1][0], max(end, spans[-1][1]))
        else:
            spans.append((start, end))
    return spans


def _spans_of(secret: str, lead: str, text: str, breaks: Collection[int]) -> Iterator[Span]:
    head, tail = secret[:_RECOGNISABLE_PART], secret[-_RECOGNISABLE_PART:]
    if head not in text and tail not in text:
        return
    if lead:
        for found in re.finditer(rf"(?:{lead})({re.escape(secret)})(?=([\w.])?)", text):
            if not found[2] or found.end(1) in breaks:
                yield found.span(1)
        return
    yield from (found.span() for found in re.finditer(re.escape(secret), text))
    # A long token may have been shortened, at either end, along with the text that quotes it.
    for cut in re.finditer(rf"{re.escape(head)}\S{{0,{len(secret)}}}?(?= ?\.\.\.)", text):
        if secret.startswith(cut[0]):
            yield cut.span()
    for cut in re.finditer(rf"(?<=\.\.\.)\S{{0,{len(secret)}}}?{re.escape(tail)}", text):
        if secret.endswith(cut[0]):
            yield cut.span()


def _replaced(text: str, spans: Sequence[Span], stand_in: Callable[[int], str]) -> str:
    parts, done = [], 0
    for start, end in spans:
        parts += [text[done:start], stand_in(end - start)]
        done = end
    return "".join([*parts, text[done:]])
