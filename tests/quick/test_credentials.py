"""What counts as a credential, and that it is hidden wherever a server echoes it."""

import base64
import gzip
import json
import subprocess

import pytest

import servedebug
from servedebug.core.errors import UsageError
from servedebug.core.secrets import is_credential, without_secret_fields
from servedebug.core.text import shorten
from servedebug.traffic.watch.wording import without_secrets
from servedebug.transport import credentials
from servedebug.transport.address import parse_url
from servedebug.transport.credentials import redact_url, remember_headers, scrub, scrub_bytes, scrub_document
from servedebug.transport.link import Link, Settings
from tests.support.cli import IRIS, cli
from tests.support.mocks import answering
from tests.support.servers import TRITON_MODELS

SECRET = "s3cret/t0ken+1"


@pytest.mark.parametrize(
    "headers",
    [
        {"Authorization": f"Bearer {SECRET}"},
        {"Authorization": "Basic " + base64.b64encode(f"me:{SECRET}".encode()).decode()},
        {"Cookie": f"first={SECRET}; theme=dark"},
        {"Cookie": f'theme=dark;last="{SECRET}"'},
        {"Ocp-Apim-Subscription-Key": SECRET},
        {"X-Goog-IAP-JWT-Assertion": SECRET},
    ],
)
@pytest.mark.parametrize("echo", [SECRET, "s3cret\\/t0ken+1", "s3cret%2Ft0ken%2B1"])
def test_an_echo_is_hidden_however_it_is_escaped(headers, echo):
    remember_headers(headers)
    assert scrub(f"bad {echo}, on a dark night") == "bad REDACTED, on a dark night"


def test_a_token_that_was_cut_short_with_its_message_is_hidden():
    remember_headers({"Authorization": "Bearer " + SECRET * 20})
    assert scrub(shorten(f"bad {SECRET * 20}")) == "bad REDACTED..."


def test_a_plain_word_or_number_is_hidden_only_after_its_name():
    remember_headers({"Authorization": "Bearer test", "Cookie": "id=1234"})
    assert scrub("test.json has 1234 rows") == "test.json has 1234 rows"
    assert scrub('Bearer test, bad token "test", id=1234') == 'Bearer REDACTED, bad token "REDACTED", id=REDACTED'


def test_only_an_argument_that_is_a_url_is_remembered():
    for argument in ("text=Subject: write to ann@example.com", "--url=http://me:s3cret-1@host", "me:s3cret-2@host:1"):
        credentials.remember_url(argument)
    assert scrub("Subject: write to ann, s3cret-1, s3cret-2") == "Subject: write to ann, REDACTED, REDACTED"


def test_bytes_keep_their_length_and_a_document_its_body():
    remember_headers({"X-Api-Key": SECRET})
    assert scrub_bytes(b"\xff" + SECRET.encode()) == b"\xffREDACTED******"
    document = {"body": SECRET, "outputs": [{"data": [SECRET, 1.5]}]}
    assert scrub_document(document) == {"body": SECRET, "outputs": [{"data": ["REDACTED", 1.5]}]}


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("http://me:pw@host:1/a?api_key=k&b=2&code=c", "http://host:1/a?api_key=REDACTED&b=2&code=REDACTED"),
        ("me:p@w@host:1", "host:1"),
        ("http://host:1/user/ann@example.com/proxy", "http://host:1/user/ann@example.com/proxy"),
        ("http://localhost:1/models/net@2:predict", "http://localhost:1/models/net@2:predict"),
        ("http://me:pw@host/models/net@2", "http://host/models/net@2"),
        ("http://host.example/a?mail=a:b@c", "http://host.example/a?mail=a:b@c"),
    ],
)
def test_a_url_as_it_is_shown(url, shown):
    assert redact_url(url) == shown and parse_url(url).address.host.endswith(("host", "host.example"))


@pytest.mark.parametrize("password", ["ab/cd9", "12/cd9", "/cd9", "ab?cd9", "ab#cd9", "a/b/cd9", "a@b/cd9", "12/a/cd9"])
def test_a_password_that_breaks_the_url_is_refused_and_not_shown(password):
    with pytest.raises(UsageError, match=r"'http://localhost:9/a'.*%2F") as raised:
        parse_url(f"http://me:{password}@localhost:9/a")
    assert "cd9" not in str(raised.value)


def test_a_key_in_the_query_goes_with_every_call_and_once():
    with answering(lambda call: (401, {}, json.dumps({"error": f"bad {call.path}"}).encode())) as mock:
        link = Link(parse_url(f"{mock.url}/?code=k3y-value&verbose=1").address, Settings())
        reply, _ = link.fetch("/v2")
        link.exchange("POST", "/infer?code=k3y-value&verbose=1", b"", {})
    assert [call.path for call in mock.calls] == ["/v2?code=k3y-value", "/infer?code=k3y-value&verbose=1"]
    assert link.url("/infer") == f"{mock.url}/infer?code=k3y-value"
    assert "refused the credentials" in str(link.refusal(reply)) and b"k3y" not in reply.body


def test_a_server_that_refuses_any_query_is_asked_again_without_the_key():
    def answer(call):
        return (400, {}, f"Malformed request: GET {call.path}".encode()) if "?" in call.path else (200, {}, b"{}")

    with answering(answer) as mock:
        assert Link(parse_url(f"{mock.url}?key=k3y").address, Settings()).fetch("/v1/models/m")[1] == {}


def echoing(status, headers=None, pack=bytes):
    """A server whose answer to a request quotes its URL and headers, as an output or as an error."""

    def answer(call):
        echo = f"{call.path} {' '.join(call.headers.values())}"
        output = {"name": "echo", "datatype": "BYTES", "shape": [1], "data": [echo[echo.index("s3cret") :]]}
        body = {"outputs": [output]} if status == 200 else {"error": echo}
        return status, headers or {}, pack(json.dumps(body).encode())

    return answering(answer)


@pytest.mark.parametrize("flags", [(), ("--json",), ("--raw",), ("--format", "csv")], ids=str)
@pytest.mark.parametrize(
    "server", [(200,), (400, {"Content-Encoding": "gzip"}, gzip.compress), (403,)], ids=["200", "gzip", "403"]
)
def test_send_prints_no_credential_that_the_server_echoes(server, flags):
    access = ("--token", "s3cret-1", "-H", "Cookie: a=s3cret-2; b=s3cret-3", "-H", "X-Gateway-Secret: s3cret-4")
    with echoing(*server) as mock:
        target = ("--url", f"{mock.url}?api_key=s3cret-5", "--spec", TRITON_MODELS / "iris")
        done = cli("send", "-", *target, *access, *flags, stdin=IRIS)
    assert "REDACTED" in done.out + done.err and "s3cret" not in done.out + done.err


def test_results_show_no_credential_and_a_prepared_url_stays_usable():
    with echoing(200) as mock:
        target = {"url": f"{mock.url}?code=s3cret-1", "spec": TRITON_MODELS / "iris", "token": "s3cret-2"}
        prepared, result = servedebug.fix(IRIS, **target), servedebug.send(IRIS, **target)
    assert prepared.url == f"{mock.url}/v2/models/iris/infer?code=s3cret-1"
    assert "s3cret" not in f"{prepared!r} {prepared} {prepared.to_dict()} {result!r} {result}"


@pytest.mark.parametrize("form", ["curl", "python"])
def test_a_generated_script_holds_no_key(form):
    done = cli("example", "--spec", TRITON_MODELS / "iris", "--url", "http://127.0.0.1:9?code=s3cret-1", "--as", form)
    assert done.code == 0 and "s3cret" not in done.out + done.err


def test_only_whole_words_make_a_name_a_credential():
    secret = "Authorization X-Api-Key apiKey apikey access_token X-Amz-Signature JSESSIONID db_password sig HF_TOKEN"
    plain = "max_tokens keyword author monkey tokenizer token_type_ids eos_token signature_name Idempotency-Key bypass"
    assert [name for name in secret.split() if not is_credential(name)] == []
    assert [name for name in plain.split() if is_credential(name)] == []


@pytest.mark.parametrize("value", ["en-US", "Europe/Berlin", "resnet50", "positive", "2024-01-31"])
def test_an_answer_isnt_hidden_because_a_cookie_has_its_value(value):
    remember_headers({"Cookie": f"lang={value}; session=another-one"})
    credentials.remember_url(f"/?code={value}")
    answer = json.dumps({"lang": value, "code": value})
    assert scrub(answer) == answer and scrub_bytes(answer.encode()) == answer.encode()
    assert scrub(f"bad cookie lang={value}, another-one") == "bad cookie lang=REDACTED, REDACTED"


@pytest.mark.parametrize(
    "body",
    [
        '{"api_key": "SECRET", "a": 1}',
        "{'password': 'SECRET'}",
        '{"instances": [{"accessToken": ["SECRET"]}]}',
        '{"name": "api_key", "datatype": "BYTES", "shape": [1], "data": ["SECRET"]}',
        '{"config": "{\\"token\\": \\"SECRET\\"}"}',
        "user=ann&password=SECRET&a=1",
        '--x\r\nContent-Disposition: form-data; name="password"\r\n\r\nSECRET\r\n--x--',
    ],
)
def test_a_bodys_secret_is_masked_at_its_length(body):
    masked = without_secret_fields(body.replace("SECRET", "tk-90ab77c1d2").encode())
    assert masked.decode() == body.replace("SECRET", "REDACTED*****")


def test_a_bodys_data_isnt_masked():
    body = b'{"key": "a8f3k2", "token": "hello", "signature_name": "x9y8", "max_tokens": "20", "text": "my password"}'
    assert without_secret_fields(body) == body


@pytest.mark.parametrize("padding", [0, 10, 25, 20_000])
def test_an_excerpt_shows_no_part_of_a_secret(padding):
    secret = "tk-" + "90ab77c1d2" * 9
    numbers = ",".join("1" * padding)
    body = f'{{"a":[{numbers}],"password":"{secret}","inputs":{" " * (padding % 100)}7,"b":[{numbers}]}}'
    done = cli("check", "-", "--spec", TRITON_MODELS / "iris", stdin=body)
    assert '"inputs"' in done.out and "^" in done.out and "c1d2" not in done.out + done.err


def test_what_a_transcript_or_a_line_of_code_shows_is_remembered():
    credentials.remember_quoted(
        "$ curl -u me:s3cret-1 -H 'X-Api-Key: s3cret-2' 'http://host/a?key=s3cret-3'\n> Cookie: sid=s3cret-4\n"
        'post(url, headers={"Authorization": "Bearer s3cret-5"}, password="s3cret-6")\n401 for url: /a?sig=s3cret-7'
    )
    assert scrub(" ".join(f"s3cret-{number}" for number in range(1, 8))) == " ".join(["REDACTED"] * 7)


def test_fix_lists_what_it_replaces_and_the_script_stops_without_it():
    call = "curl 'http://127.0.0.1:9/v2/models/iris/infer?max_tokens=2&api_key=s3cret-0' -H 'Authorization: Bearer {}'"
    script = "".join(f"{call.format(token)} -d '{IRIS}'\n" for token in ("s3cret-1", "s3cret-2"))
    done, diff = (cli("fix", "-", "--spec", TRITON_MODELS / "iris", *flags, stdin=script) for flags in ((), ["--diff"]))
    for each in (done, diff):
        assert "s3cret" not in each.out + each.err and "max_tokens=2" in each.out
        assert all(f"variable {name}." in each.err for name in ("API_KEY", "SERVEDEBUG_TOKEN", "SERVEDEBUG_TOKEN_2"))
    assert "Bearer REDACTED" in diff.out and "Bearer ${SERVEDEBUG_TOKEN:?}" in diff.out
    ran = subprocess.run(["sh"], input=f"curl() {{ echo sent; }}\n{done.out}", capture_output=True, text=True)
    assert ran.returncode and "API_KEY" in ran.stderr and not ran.stdout
    assert cli("fix", "-", "--spec", TRITON_MODELS / "iris", stdin=done.out).out == done.out


def tokens_seen(command, *flags, url_of_first=False):
    """The Authorization headers that each of two servers got, and how the command ended."""
    model = {"name": "iris", "inputs": [{"name": "features", "datatype": "FP32", "shape": [-1, 4]}], "outputs": []}

    def answer(call):
        return 200, {}, json.dumps(model | {"version": "2.51.0"}).encode()

    with answering(answer) as old, answering(answer) as new:
        home = ["--url", old.url] * url_of_first
        done = cli(command, *(f"{mock.url}/v2/models/iris/infer" for mock in (old, new)), *home, *flags)
    return [{call.headers["Authorization"] for call in mock.calls} for mock in (old, new)], done


@pytest.mark.parametrize("command", [["diff"], ["compare", "--set", "features=[1,2,3,4]"]], ids=str)
def test_a_token_goes_only_to_the_server_that_it_was_given_for(command, monkeypatch):
    monkeypatch.setenv("SERVEDEBUG_TOKEN", "one")
    assert tokens_seen(*command)[0] == [{None}, {None}]
    assert tokens_seen(*command, url_of_first=True)[0] == [{"Bearer one"}, {None}]
    own = ("--old-token", "a", "--new-header", "Authorization: Key b")
    assert tokens_seen(*command, *own)[0] == [{"Bearer a"}, {"Key b"}]
    for flags, advice in ((("--token", "two"), "--old-token"), (("-H", "Authorization: Key b"), "--old-header")):
        seen, done = tokens_seen(*command, *flags)
        assert seen == [set(), set()] and done.code == 2 and advice in done.err


def test_the_environments_token_is_for_the_environments_server(monkeypatch):
    monkeypatch.setenv("SERVEDEBUG_TOKEN", "one")
    monkeypatch.setenv("SERVEDEBUG_URL", "127.0.0.1:9")
    with answering(lambda call: (401, {}, b"")) as other:
        done = cli("describe", "--url", other.url)
    assert {call.headers["Authorization"] for call in other.calls} == {None} and "wasn't sent" in done.err


@pytest.mark.parametrize(
    "line",
    [
        'post(url, headers={"X-Api-Key": "SECRET"})',
        'stub.Predict(request, metadata=[("authorization", "SECRET")])',
        "get(url, auth=HTTPBasicAuth('ann', 'SECRET'))",
        'get(url, auth=("ann", "SECRET"))',
        'os.environ["HF_TOKEN"] = "SECRET"',
        'post("http://ann:SECRET@host/a", json={"max_tokens": "20", "signature_name": "serve"})',
    ],
)
def test_a_line_of_code_is_shown_without_its_secret_and_otherwise_whole(line):
    assert without_secrets(line.replace("SECRET", "hunter-two")) == line.replace("SECRET", "REDACTED")
