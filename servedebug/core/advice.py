"""Advice that names one of our options, which is a flag on the command line and a keyword in Python.

The code that makes a message marks the option, as in f"Pass {option('--url')}.", and a renderer words it for its
reader. Text without a mark is never touched, so another program's flags and the user's own text stay as they are.
"""

import json
import re

# A mark holds both wordings. Unicode sets these three characters aside for a program's internal use.
_OPEN, _OR, _CLOSE = "\ufdd0", "\ufdd1", "\ufdd2"
_MARK = f"{_OPEN}([^{_OPEN}-{_CLOSE}]*){_OR}([^{_OPEN}-{_CLOSE}]*){_CLOSE}"
_KEYWORDS = {"-m": "model", "-H": "headers", "--header": "headers", "-k": "insecure", "--input": "inputs"}


def either(command_line: str, python: str) -> str:
    """Words that differ between the two kinds of reader."""
    return f"{_OPEN}{for_command_line(command_line)}{_OR}{for_python(python)}{_CLOSE}"


def option(flag: str, value: str | None = None) -> str:
    """`--url` or `url=...`; with a value, `--charset gbk` or `charset="gbk"`."""
    if value is None:
        return either(flag, f"{_keyword(flag)}=...")
    is_placeholder_or_number = re.fullmatch(r"[A-Z]+|-?[0-9.]+(e-?[0-9]+)?", value)
    literal = value if is_placeholder_or_number else json.dumps(value, ensure_ascii=False)
    return either(f"{flag} {value}", f"{_keyword(flag)}={literal}")


def switch(flag: str) -> str:
    """An option without a value: `--unsafe` or `unsafe=True`."""
    return either(flag, f"{_keyword(flag)}=True")


def command(name: str, *options: str) -> str:
    """`servedebug fix --unsafe` or `servedebug.fix(..., unsafe=True)`, in backticks, from marked options."""
    return either(
        "`" + " ".join(["servedebug", name, *options]) + "`",
        f"`servedebug.{name}(" + ", ".join(["...", *filter(for_python, options)]) + ")`",
    )


def header_option(name: str) -> str:
    """`-H 'Host: ...'` or `headers={"Host": ...}`."""
    return either(f"-H '{name}: ...'", f"headers={{{json.dumps(name)}: ...}}")


def input_file() -> str:
    """The option that takes one input from a file. Its keyword takes a list, as the flag may be repeated."""
    return either("--input NAME=FILE", 'inputs=["NAME=FILE"]')


def _keyword(flag: str) -> str:
    return _KEYWORDS.get(flag) or flag.lstrip("-").replace("-", "_")


class Advice(str):
    """Text in a public attribute. It reads as the command line words it, and keeps its marks for the renderer."""

    marked: str

    def __str__(self) -> str:
        return self


def public(text: str) -> str:
    """Text that may have marks, as a result's attribute should hold it."""
    if _OPEN not in text:
        return text
    advice = Advice(for_command_line(text))
    advice.marked = text
    return advice


def marked(source: object) -> str:
    """The text of an attribute or an error with its marks, for building a longer message on it."""
    text = str(source)
    return text.marked if isinstance(text, Advice) else text


def for_command_line(text: str) -> str:
    return re.sub(_MARK, r"\1", text) if _OPEN in text else text


def for_python(text: str) -> str:
    text = marked(text)
    return re.sub(_MARK, r"\2", text) if _OPEN in text else text
