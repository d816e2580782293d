"""A secret in a table, a config, a model's code or a launch command shows in nothing that we print or write."""

import json
import subprocess

import pytest

from servedebug.core.secrets import without_secret_fields
from servedebug.transport.credentials import masked_line, remember_body, scrub
from tests.support.cli import IRIS, cli, entry, infer_body
from tests.support.mocks import answering
from tests.support.servers import TRITON_MODELS

SECRET = "s3cret9xQ7zLm2"
INPUTS = """
max_batch_size: 8
input [{name: "text" data_type: TYPE_STRING dims: 1}, {name: "api_key" data_type: TYPE_STRING dims: 1}]
output [{name: "out" data_type: TYPE_STRING dims: 1}]
"""
STEP = """
ensemble_scheduling { step { model_name: "gate" model_version: -1 output_map {key: "out" value: "out"}
  input_map {key: "text" value: "text"} input_map {key: "api_key" value: "api_key"} } }
"""
CODE = """
import triton_python_backend_utils as pb
class TritonPythonModel:
    def execute(self, requests):
        text, key = (pb.get_input_tensor_by_name(requests[0], name).as_numpy() for name in ("text", "api_key"))
        if text[0, 0] == b"bad":
            raise ValueError(key[0, 0].decode() + " isn't valid")
        return [pb.InferenceResponse([pb.Tensor("out", key)])]
"""


@pytest.fixture
def files(tmp_path, monkeypatch):
    def files(contents):
        for name, content in contents.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(content)

    monkeypatch.chdir(tmp_path)
    files({"models/gate/config.pbtxt": 'backend: "python"' + INPUTS, "models/gate/1/model.py": CODE})
    files({"models/whole/config.pbtxt": 'platform: "ensemble"' + INPUTS + STEP, "models/whole/1/.keep": ""})
    return files


@pytest.mark.parametrize(
    "command",
    [
        "send cases/gate/bad.csv -m gate",
        f"send --set text=bad --set api_key={SECRET} -m gate --json",
        "trace cases/gate/bad.csv -m whole --save saved",
        "test cases --junit saved/report.xml",
    ],
)
def test_a_secret_that_goes_in_a_binary_tensor(files, tmp_path, command):
    files({"cases/gate/bad.csv": f"text,api_key\nbad,{SECRET}\n", "saved/.keep": ""})
    done = cli(*command.split(), "--spec", "models", "--run")
    assert done.code == 1 and "REDACTED isn't valid" in done.out + done.err and SECRET not in done.out + done.err
    for path in (tmp_path / "saved").iterdir():
        assert SECRET.encode() not in path.read_bytes().replace(b"\0", b"")


def test_a_saved_answer_that_echoed_a_secret_still_passes(files, tmp_path):
    files({"cases/gate/echo.csv": f"text,api_key\nfine,{SECRET}\n"})
    for flags in (["--update"], []):
        assert cli("test", "cases", "--spec", "models", "--run", *flags).code == 0
    assert SECRET.encode() not in (tmp_path / "cases/gate/echo.expected.npz").read_bytes().replace(b"\0", b"")


def starting(statement):
    return f"class TritonPythonModel:\n    def initialize(self, args):\n        {statement}\n"


def test_a_model_that_quotes_its_parameter_or_the_environment(files, monkeypatch, tmp_path):
    monkeypatch.setenv("HF_TOKEN", f"2{SECRET[::-1]}")
    monkeypatch.setenv("PWD", str(tmp_path))
    parameter = f'parameters {{ key: "db_password" value {{ string_value: "{SECRET}" }} }}'
    read = "json.loads(args['model_config'])['parameters']['db_password']['string_value']"
    code = starting(f"import json, os; raise OSError({read} + ' ' + os.getenv('HF_TOKEN') + ' ' + os.getenv('PWD'))")
    files({"models/gate/config.pbtxt": f'backend: "python"{INPUTS}{parameter}', "models/gate/1/model.py": code})
    assert f"REDACTED REDACTED {tmp_path}" in cli("lint", "models/gate", "--run", "--json").out


@pytest.mark.parametrize(
    ("name", "content", "flags"),
    [
        ("models/gate/config.pbtxt", f'parameters {{ key: "hf_token"\n  value: "{SECRET}" }}', []),
        ("models/gate/1/model.py", starting(f'connect(host="db", password="{SECRET}")'), []),
        ("models/gate/1/model.py", starting(f'login("hf_abcdefghij{SECRET}")'), []),
        ("models/gate/1/model.py", starting(f'int("postgresql://ann:{SECRET}@db/users")'), ["--run"]),
        ("run.sh", f"tritonserver --model-repository=s3://ann:{SECRET}@host:9000/models", []),
        ("run.sh", f"tritonserver --model-repository='as://account/models?sig={SECRET}'", []),
        ("run.sh", f"tritonserver --http-restricted-api=health:admin={SECRET} --model-repo", []),
    ],
)
def test_lint_shows_no_secret(files, name, content, flags):
    files({name: content})
    path = name if name == "run.sh" else "models/gate"
    as_json, as_text = (cli("lint", path, *flags, *form) for form in (["--json"], []))
    assert "REDACTED" in as_text.out and SECRET[:8] not in as_text.out + as_json.out


@pytest.mark.parametrize(
    "line",
    [
        "login failed: password=SECRET, user=ann",
        "bad access_token: SECRET",
        "docker run -e HF_TOKEN=SECRET image",
        'get(url, auth=("ann", "SECRET"))',
        'os.environ["HF_TOKEN"] = "SECRET"',
        'connect(password="SECRET and words")',
    ],
)
def test_a_line_keeps_its_length_and_loses_its_secret(line):
    line = line.replace("SECRET", SECRET)
    assert len(masked_line(line)) == len(line) and SECRET not in masked_line(line)


@pytest.mark.parametrize(
    "line",
    [
        "connect(password=db_password, token=args.token2, api_key=keys2[0], max_tokens=123456)",
        'input_map { key: "token" value: "token_ids" }',
        "unexpected token: resnet50",
    ],
)
def test_a_line_that_only_speaks_of_secrets_is_whole(line):
    assert masked_line(line) == line


def test_a_secret_in_a_list_an_object_or_a_number_is_masked_and_the_body_stays_json():
    row = {"password": 20240131, "api_key": {"b64": SECRET}, "passwords": ["one", SECRET], "auth": SECRET}
    plain = {"has_password": 1, "cookie_id": "a8f3k2x9b7", "token": ["iPhone", "größer", "B2B"], "text": "stays"}
    masked = without_secret_fields(json.dumps(row | plain).encode())
    assert SECRET.encode() not in masked and b"20240131" not in masked
    assert json.loads(masked).items() >= plain.items()


def test_a_password_of_several_words_is_hidden_whole():
    remember_body(b'{"password": "correct horse"}')
    assert (
        scrub("correct horse is wrong, and a horse is no password") == "REDACTED is wrong, and a horse is no password"
    )


@pytest.mark.parametrize(
    ("name", "word"), [("token", "McDonald"), ("token", "日本語の文章"), ("cookie_id", "a8f3k2x9b7")]
)
def test_a_word_or_a_feature_that_the_model_echoes_is_no_secret(name, word):
    answer = json.dumps({"outputs": [entry("echo", [1], "BYTES", [word])]}).encode()
    body = json.dumps(json.loads(infer_body(entry(name, [1], "BYTES", [word]))), ensure_ascii=False)
    with answering(lambda call: (200, {}, answer)) as mock:
        done = cli("send", "-", "--url", f"{mock.url}/v2/models/m/infer", "--no-model", "--format", "csv", stdin=body)
    assert done.out == f"echo\n{word}\n"


def test_fix_keeps_the_rest_of_a_url_as_the_shell_reads_it():
    script = f"curl 127.0.0.1:9/v2/models/iris/infer?api_key={SECRET}\\&code=US -d '{IRIS}'"
    fixed = cli("fix", "-", "--spec", TRITON_MODELS / "iris", stdin=script).out
    ran = subprocess.run(["sh"], input=f'API_KEY=k; curl() {{ echo "$1"; }}\n{fixed}', capture_output=True, text=True)
    assert ran.stdout == "127.0.0.1:9/v2/models/iris/infer?api_key=k&code=US\n"


def test_a_failed_side_of_compare_shows_no_secret_and_advises_a_command(write):
    error = f"Failed to process the request(s) for model 'm_0', message: OSError: {SECRET} At: m/1/model.py(8): run"
    request = write("request.json", json.dumps(json.loads(IRIS) | {"parameters": {"api_key": SECRET}}))
    with answering(lambda call: (500, {}, json.dumps({"error": error}).encode())) as mock:
        done = cli("compare", "iris", "iris", "--spec", TRITON_MODELS, "--url", mock.url, "--payload", request)
    assert "`servedebug send " in done.err and "REDACTED" in done.err and SECRET not in done.err
