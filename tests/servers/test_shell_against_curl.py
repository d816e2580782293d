"""Real bash and curl are the judges of how we read a command, and of the command that `fix` prints."""

import json
import os
import random
import re
import shlex
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from servedebug.core.errors import UsageError
from servedebug.core.wire import Wire
from servedebug.formats.http.multipart import read_form
from servedebug.formats.shell.curl_options import WITH_VALUE
from servedebug.inputs.shell import read_shell
from tests.support.cli import cli, entry, infer_body
from tests.support.servers import TRITON_MODELS

SCRIPTS = 250
PATH = "/v2/models/text_echo/infer"
TEXTS = [
    "plain",
    "it's",
    'a "quote"',
    "$HOME `id` $(id)",
    "back\\slash\\n",
    "50% & more; a|b",
    "# <b>",
    "é 好",
    "a  b!",
]
IDLE = [
    "-s",
    "-sS",
    "-L",
    "-k",
    "--compressed",
    "-m 20",
    "-m20",
    "--tls-max 1.2",
    "--retry 0",
    "-o /dev/null",
    "--fail",
]
IDLE += ["-w '%{http_code}\\n'", "--connect-timeout 9", "--keepalive-time 60", "--max-filesize 999", "2>/dev/null"]
IDLE += ["--no-buffer", "--sil", "--proto-default http", "--speed-limit 1", "--stderr /dev/null", ">/dev/null", "-4"]


class Recorder(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append((self.command, self.path, dict(self.headers), body))
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    do_GET = do_POST = do_PUT = answer

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def recorder():
    server = HTTPServer(("127.0.0.1", 0), Recorder)
    server.host = f"127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def really_sent(recorder, text, **variables):
    recorder.seen = []
    environment = {"PATH": os.environ["PATH"], "LC_ALL": "C.UTF-8", **variables}
    subprocess.run(["bash", "-c", text], env=environment, stdin=subprocess.DEVNULL, capture_output=True, timeout=60)
    return recorder.seen


class Writer:
    """Writes a script as people do, choosing a style at every turn. Every URL in it is the recorder's."""

    def __init__(self, seed, host, input_name="text"):
        self.random, self.host, self.input_name = random.Random(seed), host, input_name
        self.pick, self.lines, self.count = self.random.choice, [], 0

    def fresh(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    def quoted(self, text):
        def double():
            return '"' + re.sub(r'(["\\$`])', r"\\\1", text) + '"'

        def ansi():
            return "$'" + re.sub(r"(['\\])", r"\\\1", text).replace("\n", "\\n").replace(":", "\\x3a") + "'"

        def escaped():
            return re.sub(r"([^\w\n])", r"\\\1", text).replace("\n", "'\n'")

        return self.pick([lambda: shlex.quote(text)] * 3 + [double, double, ansi, escaped])()

    def word(self, text):
        """Some of the text may come from a variable."""
        if self.random.random() < 0.6:
            return self.quoted(text)
        start, end = self.pick([(0, len(text)), sorted(self.random.sample(range(len(text) + 1), 2))])
        name = self.fresh("V")
        self.lines.append(f"{self.pick(['', 'export ', 'readonly '])}{name}={self.quoted(text[start:end])}")
        reference = self.pick([f'"${name}"', f'"${{{name}}}"', f'"${{{name}:-other}}"'])
        return "".join(
            [self.quoted(text[:start]) * (start > 0), reference, self.quoted(text[end:]) * (end < len(text))]
        )

    def file(self, text):
        name = self.fresh("file") + self.pick([".json", ".txt", ".png"])
        way = self.pick(["disk", "disk", "cat", "echo"])
        if way == "disk":
            with open(name, "w", encoding="utf-8", newline=self.pick(["\n", "\r\n"])) as file:
                file.write(text + self.pick(["", "\n"]))
        elif way == "cat":
            self.lines.append(f"cat <<'EOF' > ./{name}\n{text}\nEOF")
        else:
            self.lines.append(f"echo {self.word(text)} >{name}")
        return name

    def body(self, sound):
        """What stands before the call, the options, and what follows its line."""
        document = json.loads(infer_body(entry(self.input_name, [1, 1], "BYTES", [self.pick(TEXTS)])))
        text = json.dumps(document, indent=self.pick([None, 1]), ensure_ascii=False)
        flag = self.pick(["-d ", "-d", "--data ", "--data-binary ", "--data-ascii ", "--json ", "-sd "])
        expanding = re.sub(r"([\\$`])", r"\\\1", text)
        ways = [
            lambda: ("", [flag + self.word(text)], ""),
            lambda: ("", ["--data-raw " + self.word(text)], ""),
            lambda: ("", [flag + self.word("@" + self.file(text))], ""),
            lambda: ("", [f'{flag}"$(cat {self.file(text)})"'], ""),
            lambda: (f"cat {self.file(text)} | ", [f"{flag}@-"], ""),
            lambda: (f"echo {self.word(text)} |\n  ", [f"{flag}@-"], ""),
            lambda: (f"printf '%s' {self.word(text)} | ", [f"{flag}@-"], ""),
            lambda: ("", [f"{flag}@- < {self.file(text)}"], ""),
            lambda: ("", [f"{flag}@- <<< {self.word(text)}"], ""),
            lambda: ("", [f"{flag}@- <<'END'"], f"\n{text}\nEND"),
            lambda: ("", [f"{flag}@- <<END"], f"\n{expanding}\nEND"),
            lambda: ("", [f"--json {self.word(text[:9])} --json {self.word(text[9:])}"], ""),
        ]
        odd_ways = [
            lambda: ("", [f"-d {self.word(text)}", "-d a=1"], ""),
            lambda: ("", ["--data-urlencode " + self.word(self.pick(["", "=", "q="]) + text)], ""),
            lambda: ("", [f"--data-urlencode q@{self.file(text)}"], ""),
            lambda: ("", ["-G", "-d a=1", "--data-urlencode " + self.word("b=" + self.pick(TEXTS))], ""),
            lambda: ("", [f"-T {self.file(text)}"], ""),
            lambda: ("", [f"-F f={self.pick(['@', chr(92) + '<'])}{self.file(text)}", "-F 'n= 3 '"], ""),
            lambda: (
                "",
                [f"-F 'f=@{self.file(text)};type=a/b;filename=x'", "--form-string " + self.word("t=" + text)],
                "",
            ),
            lambda: ("", ["-F " + self.word('t="a;\\"b"'), "-H 'Content-Type: multipart/form-data'"], ""),
            lambda: ("", [f'-d "$(tr a b < {self.file(text)})"'], ""),
            lambda: ("", [], ""),
        ]
        return self.pick(ways if sound else ways + odd_ways)()

    def extras(self):
        ways = [
            lambda: self.pick(IDLE),
            lambda: self.pick(["-H ", "--header ", "-H"]) + self.word(f"{self.fresh('X-Tag')}: {self.pick(TEXTS[:6])}"),
            lambda: "-H @" + self.file(f"{self.fresh('X-One')}: 1\n{self.fresh('X-Two')}:2"),
            lambda: self.pick(["-X POST", "-XPOST", "--request POST", "-sX POST"]),
            lambda: "-A " + self.word("my agent"),
        ]
        return [self.pick(ways)() for _ in range(self.random.randrange(4))]

    def call(self, sound):
        before, options, after = self.body(sound)
        if not any("Content-Type" in option for option in options) and self.random.random() < 0.5:
            options.append("-H " + self.word("Content-Type: application/json"))
        if not sound:
            options.append(self.pick(["", "", "-u me:pw", "-b 'a=b; c=d'", "--oauth2-bearer abc", "-X PUT", "-e /x"]))
        url = self.pick(["http://", ""]) + self.host + PATH + self.pick(["", "", "?a=1&b=2"])
        options += [*self.extras(), self.pick(["", "--url "]) + self.word(url)]
        self.random.shuffle(options)
        separators = [" ", " ", "  ", " \\\n  ", "\t"]
        command = "curl" + "".join(self.pick(separators) + option for option in options)
        if before:
            return before + command + after
        wrapped = ["{}", "{}", "time {}", "env A=b {}", "A=b {}", "timeout 30 {}", "{} | cat", "{} # -d @other", "({})"]
        wrapped += ["true && {} ; true", "if true; then {}; fi", "for i in 1; do {}; done"]
        wrapped += [] if after else ["answer=$({})", 'echo "got $({})"']
        return self.pick(wrapped).format(command) + after

    def script(self, sound=False):
        self.lines.append(self.pick(["#!/bin/bash", "# Don't use curl -d 'x", "", "set -e"]))
        for _ in range(self.pick([1, 1, 2])):
            call = self.call(sound)
            self.lines += [call, self.pick(["", 'echo "it\'s done"', "sleep 0"])]
        return "\n".join(self.lines) + "\n"


def comparable(method, path, headers, body):
    """Without the headers that any client adds, and a form's boundary, which is random."""
    headers = {name.lower(): value for name, value in headers.items()}
    for name in ("host", "content-length", "accept-encoding", "expect"):
        headers.pop(name, None)
    headers = {name: value for name, value in headers.items() if value != "*/*" and not value.startswith("curl/")}
    if "boundary=" in headers.get("content-type", ""):
        body = read_form(Wire(body, headers))
        headers["content-type"] = headers["content-type"].partition("boundary=")[0]
    return method, re.sub("%..", lambda code: code[0].upper(), path), headers, body


def test_we_read_what_bash_and_curl_send_or_refuse(recorder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    compared = refused = 0
    for seed in range(SCRIPTS):
        text = Writer(seed, recorder.host).script()
        try:
            payloads = read_shell(text, "script.sh")
        except UsageError:
            assert "$(tr " in text, text
            refused += 1
            continue
        sent = really_sent(recorder, text)
        assert len(payloads) == len(sent), text
        for payload, request in zip(payloads, sent):
            if payload.wire is None:
                assert "$(tr " in text, text
                refused += 1
                continue
            host, _, path = payload.url.removeprefix("http://").partition("/")
            headers = {**payload.curl.headers, **payload.wire.headers}
            ours = comparable(payload.wire.method, f"/{path}", headers, payload.wire.body)
            assert (host, ours) == (recorder.host, comparable(*request)), text
            compared += 1
    print(f"{compared} requests read as curl sent them, and {refused} refused")
    assert compared > SCRIPTS


def test_a_fixed_script_sends_the_repair_and_all_else_as_before(recorder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed in range(SCRIPTS // 3):
        text = Writer(seed, recorder.host, input_name="TEXT").script(sound=True)
        fixed = cli("fix", "-", "--spec", TRITON_MODELS / "text_echo", stdin=text)
        assert fixed.code == 0, text + fixed.err
        before, after = really_sent(recorder, text), really_sent(recorder, fixed.out)
        expected = [comparable(*head, json.loads(body.replace(b"TEXT", b"text"))) for *head, body in before]
        assert [comparable(*head, json.loads(body)) for *head, body in after] == expected, text + fixed.out


def test_a_binary_repair_and_hidden_credentials_still_run(recorder):
    body = infer_body(entry("x", [1, 2], "FP16", [1.5, 2]))
    text = f"KEY=s3cret-key\ncurl 'http://{recorder.host}/v2/models/m/infer?api_key=s3cret-1' -u me:s3cret-2 \\\n"
    text += f"  -H \"X-Api-Key: $KEY\" -d '{body}' | cat"
    fixed = cli("fix", "-", "--no-model", stdin=text).out
    assert "s3cret" not in fixed
    ((_, path, headers, sent),) = really_sent(recorder, fixed, KEY="k", API_KEY="q", SERVEDEBUG_LOGIN="a:b")
    assert (path[-9:], headers["X-Api-Key"], headers["Authorization"]) == ("api_key=q", "k", "Basic YTpi")
    assert sent[int(headers["Inference-Header-Content-Length"]) :] == b"\x00\x3e\x00\x40"
    assert read_shell(fixed, "-")[0].wire.body == sent


def test_every_option_that_takes_a_value_is_known():
    listed = subprocess.run(["curl", "--help", "all"], capture_output=True, text=True).stdout
    with_value = set(re.findall(r"^ +(?:-., )?--([\w.-]+) [<\[]", listed, re.M))
    assert len(with_value) > 100 and with_value - WITH_VALUE == {"help"}
