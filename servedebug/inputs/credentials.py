"""Turn the literal credentials of a pasted script into variables, before it is printed."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from typing import NamedTuple

from servedebug.core.secrets import HIDDEN, is_credential, is_secret_parameter
from servedebug.formats.shell.curl_options import OPERAND, Option, curl_options, grpcurl_options
from servedebug.formats.shell.script import Script, ShellCall
from servedebug.formats.shell.syntax import ShellError, Style, Word
from servedebug.formats.shell.values import Argument
from servedebug.inputs.quoting import Edit, Variable, environment_variable, written
from servedebug.inputs.unknowns import placeholders_in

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
_URL_PARAMETER = re.compile(r"(?<=[?&])(\w[\w-]*)=([^&#$<{'\"\s](?:(?!\^[&\"]|[\\`]&)[^&#'\"\s])*)")


class _Replaced(NamedTuple):
    what: str
    secret: str
    style: Style


class StandIns:
    """Gives each credential of a script a variable, and keeps the list. With `as_marks`, each is only REDACTED."""

    def __init__(self, as_marks: bool = False) -> None:
        self._as_marks = as_marks
        self._variables: dict[str, _Replaced] = {}
        self.stray_headers: list[str] = []

    def variable(self, wanted: str, what: str, secret: str, style: Style) -> Variable:
        """Two different secrets never share a variable, or one server would get the other's."""
        if self._as_marks:
            return Variable(HIDDEN)
        names = (wanted if number == 1 else f"{wanted}_{number}" for number in count(1))
        name = next(name for name in names if name not in self._variables or self._variables[name].secret == secret)
        self._variables.setdefault(name, _Replaced(what, secret, style))
        if style == "cmd" or style.endswith("powershell"):
            return environment_variable(name, style)
        return Variable(f"${{{name}:?}}")  # the shell stops if it is unset

    def guards(self) -> str:
        """Windows's shells have no expansion that stops on an unset variable, so they get a line for each."""
        lines = ""
        for name, replaced in self._variables.items():
            if replaced.style == "cmd":
                lines += f"if not defined {name} echo Set {name} first. & exit /b 1\n"
            elif replaced.style.endswith("powershell"):
                lines += f"if (-not $env:{name}) {{ throw 'Set {name} first.' }}\n"
        return lines

    def listed(self) -> list[str]:
        """A sentence for each credential that was replaced."""
        sentences = [
            f"{replaced.what} is now the variable {name}. Set it before you run the command."
            for name, replaced in self._variables.items()
        ]
        for name in dict.fromkeys(self.stray_headers):
            sentences.append(f"the {name} header outside the command is now {HIDDEN}.")
        return sentences


def hidden_credentials(script: Script, edits: list[Edit], stand_ins: StandIns) -> list[Edit]:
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
            hiding.append(_hidden_option(option, *secret, stand_ins))
        if secret is not None:
            secret_values += _literal_sources(option.value)
        if option.name in (OPERAND, "url", "proxy"):
            urls.append(option.value.word)
    for name, value in script.assignments:
        is_literal = value.text and all(part.is_literal for part in value.word.parts)
        is_secret = any(value is source for source in secret_values)
        if is_secret or (is_literal and is_credential(name) and name not in data_variables):
            variable = stand_ins.variable(name, f"the value of {name}", value.text, value.word.style)
            hiding.append(Edit(value.word.start, value.word.end, f'"{variable}"'))
    edits = hiding + edits
    for word in urls:
        edits = _with_hidden_url(script, word, edits, stand_ins)
    return edits


def _options(call: ShellCall) -> Iterator[Option]:
    with suppress(ShellError):
        yield from grpcurl_options(call.arguments) if call.program == "grpcurl" else curl_options(call.arguments)


def _secret_of(option: Option) -> tuple[str, str] | None:
    """For an option that holds a credential: what stands before it, and the variable that takes its place."""
    if option.name in _SECRET_OPTIONS and (option.name != "cookie" or "=" in option.text):
        return "", _SECRET_OPTIONS[option.name]
    name, colon, value = option.text.partition(":")
    if option.name not in _HEADER_OPTIONS or not (colon and value.strip() and is_credential(name)):
        return None
    scheme, variable = header_variable(name, value.strip())
    return f"{name}: {scheme}", variable


def header_variable(name: str, value: str) -> tuple[str, str]:
    """What stands before a header's credential, and the environment variable that takes its place."""
    if name.lower() == "authorization" and value.startswith("Bearer "):
        return "Bearer ", "SERVEDEBUG_TOKEN"
    return "", re.sub(r"\W", "_", name.upper(), flags=re.A) + "_HEADER"


def _is_spelt_out(option: Option) -> bool:
    """Whether a credential is in the word itself, and not only in its variables or a placeholder."""
    if not (option.value.expansions or option.value.unknown or placeholders_in(option.text)):
        return True
    literal = "".join(part.text if part.is_literal else " " for part in option.value.word.parts)
    for placeholder in placeholders_in(literal):
        literal = literal.replace(placeholder, " ")
    return option.value.whole and bool(_SECRET_BESIDE_VARIABLES.search(literal))


def without_stray_credentials(text: str, stand_ins: StandIns) -> str:
    """Headers outside the calls that we read: in a comment, in pasted output, or in a call that can't be read."""

    def hide(header: re.Match[str]) -> str:
        if not is_credential(header["name"]) or header.group().endswith(HIDDEN):
            return header.group()
        stand_ins.stray_headers.append(header["name"])
        return header["lead"] + HIDDEN

    return _STRAY_HEADER.sub(hide, text)


def _literal_sources(argument: Argument) -> Iterator[Argument]:
    """The assignments of plain text that a word's variables come from."""
    for part, value in argument.expansions:
        if part.variable and all(piece.is_literal for piece in value.word.parts):
            yield value
        elif value.word is not argument.word:
            yield from _literal_sources(value)


def _hidden_option(option: Option, lead: str, name: str, stand_ins: StandIns) -> Edit:
    word = option.value.word
    flag = option.flag.text.removesuffix(option.text) if word is option.flag.word else ""
    what = f"the {lead.partition(':')[0]} header's value" if lead else f"the value of --{option.name}"
    pieces = [lead, stand_ins.variable(name, what, option.text, word.style)]
    return Edit(word.start, word.end, flag + written(pieces, word.style, opening='"'))


def _with_hidden_url(script: Script, word: Word, edits: list[Edit], stand_ins: StandIns) -> list[Edit]:
    """A repair may have rewritten the word already."""
    span = (word.start, word.end)
    source = next((edit.text for edit in edits if edit[:2] == span), script.text[word.start : word.end])
    if word.style.endswith("powershell") and source.startswith("'"):  # it can't join pieces of a word, as sh does
        source = written([source[1:-1].replace("''", "'")], "powershell", opening='"')

    def reference(found: re.Match[str], name: str, what: str) -> str:
        variable = stand_ins.variable(name, what, found.group(), word.style)
        in_single_quotes = word.style == "sh" and found.string.count("'", 0, found.start()) % 2 == 1
        return f"'\"{variable}\"'" if in_single_quotes and variable != HIDDEN else variable

    def parameter(match: re.Match[str]) -> str:
        if not is_secret_parameter(match[1], match[2]) or re.fullmatch(r"%\w+%", match[2]):
            return match.group()
        return f"{match[1]}=" + reference(match, match[1].upper().replace("-", "_"), f"the URL's {match[1]}")

    hidden = _URL_LOGIN.sub(lambda login: reference(login, "SERVEDEBUG_LOGIN", "the URL's login"), source)
    hidden = _URL_PARAMETER.sub(parameter, hidden)
    if hidden == source:
        return edits
    return [edit for edit in edits if edit[:2] != span] + [Edit(*span, hidden)]
