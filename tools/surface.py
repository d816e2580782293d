"""Print what programs may rely on, a name a line: commands, flags, codes, JSON fields, Python names and keywords.

It prints those that the user docs show. Its output for each release is kept in fixtures/released, and the tests require
every line of it to hold still.
"""

import dataclasses
import inspect
import re
import tempfile
import typing
from importlib import import_module
from pathlib import Path

import click

import servedebug
from servedebug.cli.main import COMMANDS
from servedebug.core.catalogue import CODES
from tests.support.cli import IRIS, cli
from tests.support.mocks import answering
from tests.support.servers import FIXTURES, ROOT

TRITON, TFSERVING = FIXTURES / "triton/models", FIXTURES / "tfserving/models"
ANSWER = b'{"outputs": [{"name": "echo", "datatype": "FP32", "shape": [1, 2], "data": [0.25, 0.75]}]}'


def command_lines():
    for name in COMMANDS:
        yield f"command {name}"
        for parameter in import_module(f"servedebug.cli.{name}").command.params:
            if not isinstance(parameter, click.Option):
                continue
            for flag in parameter.opts:
                yield f"flag {name} {flag} {'alone' if parameter.is_flag else 'with a value'}"
                if parameter.multiple:
                    yield f"flag {name} {flag} repeated"
            for choice in getattr(parameter.type, "choices", ()):
                yield f"choice {name} {parameter.opts[0]} {choice}"


def keywords_of(function):
    """Those behind ** are the keys of the TypedDict that it unpacks."""
    function = inspect.unwrap(function)
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind is parameter.VAR_KEYWORD:
            typed_dict = function.__globals__[parameter.annotation.removeprefix("Unpack[").removesuffix("]")]
            yield from (f"keyword {name}" for name in typing.get_type_hints(typed_dict))
        elif parameter.kind is parameter.KEYWORD_ONLY:
            yield f"keyword {parameter.name}"
        else:
            yield f"argument {place} {parameter.name}"


def python_lines():
    for name in servedebug.__all__:
        found = getattr(servedebug, name)
        yield f"name {name}"
        if not inspect.isclass(found):
            yield from (f"function {name} {line}" for line in keywords_of(found))
            continue
        fields = [field.name for field in dataclasses.fields(found)] if dataclasses.is_dataclass(found) else []
        inherited = set(dir(tuple) + dir(Exception)) - set(getattr(found, "_fields", fields))
        for attribute in {*dir(found), *fields} - inherited:
            if not attribute.startswith("_"):
                yield f"attribute {name}.{attribute}"
        if issubclass(found, servedebug.ServedebugError):
            yield f"error {name} {found.code} exits {int(found.exit_code)}"


def paths_in(value, path=""):
    if isinstance(value, list):
        for item in value:
            yield from paths_in(item, f"{path}[]")
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            if key not in ("headers", "body_schema") and not path.startswith(".steps"):  # their keys are data
                yield from paths_in(item, f"{path}.{key}")


def json_lines(url, missing):
    iris, faulty = ("--spec", TRITON / "iris"), IRIS.replace("features", "Features")
    runs = [
        (["check", "-", *iris], faulty),
        (["check", missing], ""),
        (["describe", TRITON], ""),
        (["describe", TRITON / "pipeline"], ""),
        (["describe", TFSERVING / "census"], ""),
        (["describe", FIXTURES / "bentoml/schema.json"], ""),
        (["fix", "-", *iris], faulty.replace("[1, 4]", "[1, 5]")),
        (["example", TRITON / "half_embed", "--as", "curl"], ""),
        (["send", "-", *iris, "--url", url, "--fix", "--top", 1], faulty),
        (["send", "-", *iris, "--url", url], faulty),
        (["decode", "-", "--top", 1], ANSWER),
        (["decode", "-"], '{"error": "Request for unknown model: \'x\' is not found"}'),
        (["explain", "wrong-shape"], ""),
        (["lint", FIXTURES / "cases/lint-unknown-field/gauge"], ""),
        (["compare", *(FIXTURES / "cases/compare-factor" / name for name in ("a.npy", "b.npy"))], ""),
        (["diff", TRITON / "iris", TRITON / "var_rows"], ""),
    ]
    for arguments, stdin in runs:
        (document,) = cli(*arguments, "--json", stdin=stdin).documents
        yield from (f"json {arguments[0]} {path}" for path in paths_in(document))


def surface():
    with answering(lambda call: (200, {}, ANSWER)) as mock, tempfile.TemporaryDirectory() as empty:
        fields = list(json_lines(mock.url, Path(empty) / "missing.json"))
    return sorted({*command_lines(), *(f"code {code}" for code in CODES), *python_lines(), *fields})


def user_docs():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    return "\n".join(page.read_text(encoding="utf-8") for page in pages if page.name != "development.md")


def documented(lines, docs):
    """The lines whose name the docs show as code."""
    code = "\n".join(re.findall(r"```.*?```|`[^`\n]+`", docs, re.DOTALL))
    words = set(re.findall(r"[\w-]+", code))
    used_attributes = {"to_dict", *re.findall(r"\.(\w+)", "".join(re.findall(r">>> .*", code)))}

    def is_shown(kind, name, *rest):
        if kind == "attribute":
            owner, attribute = name.split(".")
            listed = re.search(rf"^\|.*`{owner}`.*`{attribute}\b", docs, re.MULTILINE)
            return listed or attribute in used_attributes
        if kind == "function":  # a keyword is named as its flag is
            return rest[-1] in words or "--" + rest[-1].replace("_", "-") in words
        if kind == "json":
            return set(re.findall(r"\w+", rest[0])) <= words
        if kind == "choice":
            return rest[0] in words and rest[1] in docs
        if kind == "name":  # the docs call all of __all__ public
            return True
        return (rest[0] if kind == "flag" else name) in words

    return [line for line in lines if is_shown(*line.split())]


if __name__ == "__main__":
    print(*documented(surface(), user_docs()), sep="\n")
