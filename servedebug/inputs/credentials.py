"""Turn the literal credentials of a pasted script into variables, before it is printed."""

import re
from collections.abc import Iterator
from contextlib import suppress

from servedebug.formats.shell.curl_options import OPERAND, Option, curl_options, grpcurl_options
from servedebug.formats.shell.script import Call, Script
from servedebug.formats.shell.syntax import ShellError, Word
from servedebug.formats.shell.values import Argument
from servedebug.inputs.quoting import Edit, environment_variable, written
from servedebug.inputs.unknowns import placeholders_in
from servedebug.transport.credentials import HIDDEN, is_credential

_HEADER_OPTIONS = ("header", "proxy-header", "H", "rpc-header", "reflect-header")
_SECRET_OPTIONS = {
    "user": "SERVEDEBUG_LOGIN",
    "proxy-user": "PROXY_LOGIN",
    "oauth2-bearer": "SERVEDEBUG_TOKEN",
    "cookie": "COOKIE_HEADER",
    "pass": "KEY_PASSWORD",
}
_URL_LOGIN = re.compile(r"(?<=://)[^/@:$'\"\s]+:[^@$'\"\s]+(?=@)")
_SECRET_BESIDE_VARIABLES = re.compile(r"[:= ](?!(?:Bearer|Basic|Token|ApiKey) )[\w.+/-]{6,}(?![\w.+/:=-])", re.I)
_STRAY_HEADER = re.compile(
    r"""(?P<lead>(?:(?:-H|--header) *['"]|^[<>] )(?P<name>[\w-]+): *(?:(?:Bearer|Basic|Token) +)?)"""
    r"""(?!Bearer|Basic|Token)[^\s'"$%<`{][^\n'"$%<`{]*(?=['"]|$)(?!'")""",
    re.M,
)
_URL_PARAMETER = re.compile(r"(?<=[?&])(\w[\w-]*)=([^&#$<{'\"\s](?:(?!\^[&\"])[^&#'\"\s])*)")


def hidden_credentials(script: Script, edits: list[Edit]) -> list[Edit]:
    """The edits, and those that hide credentials: in options, in URLs, and in the assignments that feed them."""
    hiding: list[Edit] = []
    secret_values: list[Argument] = []
    data_variables = set()
    urls = [value.word for _, value in script.assignments if "://" in value.text]
    for option in (option for call in script.calls for option in _options(call)):
        secret = _secret_of(option)
        if secret is None:
            data_variables |= {part.variable for part, _ in option.value.expansions}
        elif _is_spelt_out(option):
            hiding.append(_hidden_option(option, *secret))
        if secret is not None:
            secret_values += _literal_sources(option.value)
        if option.name in (OPERAND, "url", "proxy"):
            urls.append(option.value.word)
    for name, value in script.assignments:
        is_literal = value.text and all(part.is_literal for part in value.word.parts)
        is_secret = any(value is source for source in secret_values)
        if is_secret or (is_literal and is_credential(name) and name not in data_variables):
            hiding.append(Edit(value.word.start, value.word.end, f'"${name}"'))
    edits = hiding + edits
    for word in urls:
        edits = _with_hidden_url(script, word, edits)
    return edits


def _options(call: Call) -> Iterator[Option]:
    with suppress(ShellError):
        yield from grpcurl_options(call.arguments) if call.program == "grpcurl" else curl_options(call.arguments)


def _secret_of(option: Option) -> tuple[str, str] | None:
    """For an option that holds a credential: what stands before it, and the variable that takes its place."""
    if option.name in _SECRET_OPTIONS and (option.name != "cookie" or "=" in option.text):
        return "", _SECRET_OPTIONS[option.name]
    name, colon, value = option.text.partition(":")
    if option.name not in _HEADER_OPTIONS or not (colon and value.strip() and is_credential(name)):
        return None
    if name.lower() == "authorization" and value.strip().startswith("Bearer "):
        return f"{name}: Bearer ", "SERVEDEBUG_TOKEN"
    return f"{name}: ", re.sub(r"\W", "_", name.upper(), flags=re.A) + "_HEADER"


def _is_spelt_out(option: Option) -> bool:
    """Whether a credential is in the word itself, and not only in its variables or a placeholder."""
    if not (option.value.expansions or option.value.unknown or placeholders_in(option.text)):
        return True
    literal = "".join(part.text if part.is_literal else " " for part in option.value.word.parts)
    for placeholder in placeholders_in(literal):
        literal = literal.replace(placeholder, " ")
    return option.value.whole and bool(_SECRET_BESIDE_VARIABLES.search(literal))


def without_stray_credentials(text: str) -> str:
    """Headers outside the calls that we read: in a comment, in pasted output, or in a call that can't be read."""

    def hide(header: re.Match[str]) -> str:
        return header["lead"] + HIDDEN if is_credential(header["name"]) else header.group()

    return _STRAY_HEADER.sub(hide, text)


def _literal_sources(argument: Argument) -> Iterator[Argument]:
    """The assignments of plain text that a word's variables come from."""
    for part, value in argument.expansions:
        if part.variable and all(piece.is_literal for piece in value.word.parts):
            yield value
        elif value.word is not argument.word:
            yield from _literal_sources(value)


def _hidden_option(option: Option, lead: str, variable: str) -> Edit:
    word = option.value.word
    flag = option.flag.text.removesuffix(option.text) if word is option.flag.word else ""
    pieces = [lead, environment_variable(variable, word.style)]
    return Edit(word.start, word.end, flag + written(pieces, word.style, opening='"'))


def _with_hidden_url(script: Script, word: Word, edits: list[Edit]) -> list[Edit]:
    """A repair may have rewritten the word already."""
    span = (word.start, word.end)
    source = next((edit.text for edit in edits if edit[:2] == span), script.text[word.start : word.end])
    if word.style.endswith("powershell") and source.startswith("'"):  # it can't join pieces of a word, as sh does
        source = written([source[1:-1].replace("''", "'")], "powershell", opening='"')

    def reference(text: str, offset: int, variable: str) -> str:
        if word.style != "sh":
            return environment_variable(variable, word.style)
        in_single_quotes = text.count("'", 0, offset) % 2 == 1
        return f"'\"${{{variable}}}\"'" if in_single_quotes else f"${{{variable}}}"

    def parameter(match: re.Match[str]) -> str:
        if not is_credential(match[1]) or (word.style == "cmd" and re.fullmatch(r"%\w+%", match[2])):
            return match.group()
        return f"{match[1]}=" + reference(match.string, match.start(), match[1].upper().replace("-", "_"))

    hidden = _URL_LOGIN.sub(lambda login: reference(source, login.start(), "SERVEDEBUG_LOGIN"), source)
    hidden = _URL_PARAMETER.sub(parameter, hidden)
    if hidden == source:
        return edits
    return [edit for edit in edits if edit[:2] != span] + [Edit(*span, hidden)]
