"""Commands for cmd.exe and PowerShell: each is read, and repaired, in the quoting that it was written in."""

import json

import pytest

from tests.support.cli import cli
from tests.support.samples import IRIS_SPEC

URL = "http://example.invalid:8000/v2/models/iris/infer"  # only ever checked against --spec


def body(name="features", id="7"):
    tensor = {"name": name, "shape": [1, 4], "datatype": "FP32", "data": [5, 3, 1, 0]}
    return json.dumps({"id": id, "inputs": [tensor]}, ensure_ascii=False)


def escaped(text):
    return text.replace('\\"', '\\\\"').replace('"', '\\"')


def fixed(command, *flags):
    return cli("fix", "-", "--spec", IRIS_SPEC, *flags, stdin=command)


# How the body is written in the pasted command, and in the repaired one.
QUOTINGS = {
    "cmd": ("curl.exe", lambda text: f'"{escaped(text)}"', None),
    "new PowerShell": ("PS C:\\> curl.exe", lambda text: f"'{text}'", None),
    "old PowerShell": ("PS C:\\> curl.exe", lambda text: f"'{escaped(text)}'", None),
    "new PowerShell, backticks": ("curl.exe", lambda text: '"' + text.replace('"', '`"') + '"', "new PowerShell"),
    "new PowerShell, doubled": ("PS> curl.exe", lambda text: '"' + text.replace('"', '""') + '"', "new PowerShell"),
    "old PowerShell, backticks": (
        "curl.exe",
        lambda text: '"' + escaped(text).replace('"', '`"') + '"',
        "old PowerShell",
    ),
}


@pytest.mark.parametrize("id", ["7", "", 'a "quoted" word', "C:\\temp"])
@pytest.mark.parametrize("name", QUOTINGS)
def test_a_repair_suits_the_shell_that_the_command_was_written_for(name, id):
    start, quoted, like = QUOTINGS[name]
    command = f"{start} {URL} -d {quoted(body('Features', id))}"
    assert fixed(command, "--json").json["body"] == body(id=id)
    assert fixed(command).out.strip() == f"curl.exe {URL} -d {QUOTINGS[like or name][1](body(id=id))}"


@pytest.mark.parametrize(
    ("quoted", "words"),
    [(f"'{body()}'", "before 7.3 drops"), (f'"{escaped(body())}"', "only the start")],
)
def test_quotes_that_powershell_may_lose_are_a_warning_with_no_repair(quoted, words):
    command = f"PS C:\\> curl.exe {URL} -d {quoted}"
    report = cli("check", "-", "--spec", IRIS_SPEC, "--json", stdin=command).json
    (finding,) = report["findings"]
    assert (report["outcome"], finding["cause"], finding["fix"]) == ("uncertain", "windows-quoting", None)
    assert words in finding["message"] and quoted in fixed(command).out


def test_text_stays_text_in_powershell():
    command = f"PS C:\\> curl.exe {URL} -d '" + body("Features", "it''s \u201d $(dir)") + "'"
    repaired = fixed(command).out
    assert "it's `\u201d `$(dir)" in repaired
    assert json.loads(fixed(repaired, "--json").json["body"])["id"] == "it's \u201d $(dir)"


@pytest.mark.parametrize(
    ("prompt", "address", "hidden"),
    [
        ("C:\\>", f'"{URL}?api_key=s3cret99"', f'"{URL}?api_key=%API_KEY%"'),
        ("C:\\>", f'^"{URL}?api_key=s3cret99^&a=1^"', f'^"{URL}?api_key=%API_KEY%^&a=1^"'),
        ("C:\\>", f'"{URL}?api_key=%MY_KEY%"', f'"{URL}?api_key=%MY_KEY%"'),
        ("PS C:\\>", f'"{URL}?api_key=s3cret99"', f'"{URL}?api_key=${{env:API_KEY}}"'),
        ("PS C:\\>", f"'{URL}?api_key=s3cret99&a=$b'", f'"{URL}?api_key=${{env:API_KEY}}&a=`$b"'),
        ("PS C:\\>", f"'{URL}?a=1'", f"'{URL}?a=1'"),
    ],
)
def test_a_key_in_the_url_becomes_a_variable_of_that_shell(prompt, address, hidden, write):
    path = write("body.json", body())
    script = fixed(f'{prompt} curl.exe {address} -d "@{path}"').out
    *guards, command = script.splitlines()
    assert command == f'curl.exe {hidden} -d "@{path}"'
    assert ["Set API_KEY first" in guard for guard in guards] == [True] * ("API_KEY" in hidden)
    assert fixed(script).out == script


def test_a_long_run_of_backslashes_is_read_and_written_back():
    text = "\\" * 20_000 + "a"
    command = f"PS C:\\> curl.exe {URL} -d '{escaped(body('Features', text))}'"
    assert fixed(command).out.strip() == f"curl.exe {URL} -d '{escaped(body(id=text))}'"
