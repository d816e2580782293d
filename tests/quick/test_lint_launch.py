"""`lint` of a command that starts a server: how it is read, and what is certain about it."""

import shutil

import pytest

import servedebug
from tests.support.repositories import CONFIG, PYTHON, write_model
from tests.support.servers import SAVED_MODELS

IMAGE = "nvcr.io/nvidia/tritonserver:24.10-py3"
TRITON = f"{IMAGE} tritonserver --model-repository=/models"
SOUND = f"docker run -v $(pwd)/models:/models {TRITON}"
ABSENT = f"docker run -v $(pwd)/nowhere:/models {TRITON}"
SERVING = "docker run -v $(pwd)/export:/models/churn -e MODEL_NAME=churn tensorflow/serving"


@pytest.fixture
def lint(tmp_path, monkeypatch):
    """Writes a file into a project with a sound model for each server, and lints it."""
    project = tmp_path / "my project"
    write_model(project / "models")
    shutil.copytree(min(SAVED_MODELS.glob("*/1/saved_model.pb")).parent, project / "export/1")
    (project / ".git").mkdir()
    monkeypatch.chdir(project)

    def run(text, name="serve.sh", target=None, **keywords):
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return servedebug.lint(target or name, **keywords)

    return run


def said(reports):
    return [(f.severity, f.code) for report in reports for f in report.findings if f.code.startswith("launch")]


def words(reports):
    return " ".join(f"{finding.message} {finding.help}" for report in reports for finding in report.findings)


def loading(reports):
    return [report.model for report in reports if report.model and report.outcome == "loads"]


COMPOSE = f"services:\n  server:\n    image: {IMAGE}\n    command: tritonserver --model-repository=/models\n"
SOUND_FILES = {
    "crlf": ("serve.sh", SOUND.replace(" -v", " \\\r\n -v").encode("utf-8-sig")),
    "utf-16": ("serve.txt", SOUND.encode("utf-16")),
    "own folder": ("bin/up.sh", 'ROOT=$(cd "$(dirname "$0")/.." && pwd)\n' + SOUND.replace("$(pwd)", '"$ROOT"')),
    "after cd": ("bin/up.sh", 'cd "$(dirname "${BASH_SOURCE[0]}")"\n' + SOUND.replace("$(pwd)", "$PWD/..")),
    "from the root": ("bin/up.sh", f"docker run -v $PWD:/w -w /w {IMAGE} tritonserver --model-repository models"),
    "subshell": ("serve.sh", f"(cd export && ls) && (\ncd export\n)\n{SOUND}"),
    "pushd": ("serve.sh", "pushd export\npopd\ncd export\ncd -\npushd models\n" + SOUND.replace(")/models", ")")),
    "argument": ("serve.sh", SOUND.replace(")/models", ")/${1:-models}")),
    "default": ("serve.sh", 'DIR=${1:-$PWD/models}\nR="${R:-$DIR}"\n' + SOUND.replace("$(pwd)/models", '"$R"')),
    "mount": ("serve.sh", f"sudo docker run -itd --mount type=bind,src=./models,dst=/models,readonly {TRITON}"),
    "same path": ("serve.sh", f"docker run -v $PWD:$PWD {IMAGE} tritonserver --model-store=$PWD/models"),
    "entry point": ("serve.sh", f"docker run --entrypoint tritonserver -v ./models:/m {IMAGE} --model-repo=/m"),
    "shell": ("serve.sh", f"docker run -e R=/m -v ./models:/m {IMAGE} sh -ec 'exec tritonserver --model-repo=$R'"),
    "cmd": ("serve.bat", f"docker run --rm ^\n  -v %cd%\\models:/models ^\n  {TRITON}"),
    "powershell": ("serve.ps1", f"docker run --rm `\n  -v ${{PWD}}/models:/models `\n  {TRITON}"),
    "git bash": ("serve.sh", SOUND.replace("$(pwd)", "/$(pwd)")),
    "bare": ("serve.sh", "CUDA_VISIBLE_DEVICES=0 nohup /opt/bin/tritonserver --model-repository=models > log 2>&1 &"),
    "make": (
        "Makefile",
        f"DIR := $(CURDIR)/models\nrun:\n\tcd docs\n\t@docker run -v $(DIR):/models \\\n\t  {TRITON}\n",
    ),
    "readme": (
        "README.md",
        f"Here's how. tritonserver is -fast.\n\n```sh\n$ git clone a/b.git\n$ cd b\n$ {SOUND}\n```\n",
    ),
    "make appends": (
        "Makefile",
        f"A = --load-model=m\nA += --model-control-mode=explicit\nrun:\n\t{SOUND} $(A)\n",
    ),
    "sentence": ("README.md", f"tritonserver --model-repository=x is what you run.\n\n{SOUND}\n"),
    "inline": ("README.md", f"Run `{SOUND}`, or add `tritonserver --log-verbose=1`.\n"),
    "typed": ("README.md", f"```\ndocker run -it -v ./models:/m {IMAGE}\ntritonserver --model-repository=/m\n```"),
    "compose": (
        "deploy/compose.yaml",
        COMPOSE + "    volumes:\n      - {type: bind, source: ../models, target: /models}",
    ),
    "pasted compose": ("paste.txt", f"```yaml\n{COMPOSE}    volumes: ['./models:/models']\n```\n"),
    "compose in a readme": ("README.md", f"```\nls\n```\n\n```yaml\n{COMPOSE}    volumes: ['./models:/models']\n```\n"),
    "first compose format": ("docker-compose.yml", COMPOSE.partition("\n")[2] + "    volumes: ['./models:/models']"),
    "anchor": ("compose.yaml", "x-a: &a\n  volumes: ['${DIR:-./models}:/models']\n" + COMPOSE + "    <<: *a\n"),
}


@pytest.mark.parametrize("name", SOUND_FILES)
def test_a_sound_launch_is_followed_to_its_model(lint, name):
    reports = lint(SOUND_FILES[name][1], SOUND_FILES[name][0])
    assert (loading(reports), said(reports)) == (["m"], [])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"docker run -v models/:/models {TRITON}", "volume's name"),
        (f"docker run --mount type=bind,source=models,target=/models {TRITON}", "isn't an absolute path"),
        (f"docker run --mount type=bind,source=$PWD/x,target=/x -v ./models:/models {TRITON}", "refuses to start"),
        (f"docker run --mount \\ type=bind,src=./models,dst=/models {TRITON}", "escaped space"),
        (f"{ABSENT} --model-control-mode=explicit --load-model=m", "empty folder"),
        (f"docker run -v ./models:models {TRITON}", "target"),
        (f"docker run -v ./models:/models {IMAGE} --model-repository=/models", "Write tritonserver"),
        (f"docker run -v ./models:/mnt {TRITON.replace('=/', '=/mnt/')}", "write /mnt."),
        (f"docker run -v $PWD:/models {TRITON}", "--model-repository=/models/models"),
        (SOUND.replace("py3", "py3-sdk"), "has no tritonserver"),
        (SOUND.replace("repository=", "repository = "), "space before its ="),
        (SERVING.replace(":/models/churn", ":/models"), "Mount it at /models/churn"),
        ("export MODEL_NAME=x\n" + SERVING.replace("=churn", ""), '"/models/x"'),
        (f"{SOUND} --shm-size=1g", "before the image's name"),
        (f"{SOUND} --http-port=8001", "both get the port 8001"),
        (SOUND.replace("24.10", "23.10") + " --model-config-name=a", "from 24.05 on"),
        (SERVING.replace("export:", "export/1:"), "Mount it at /models/churn/1"),
        (SERVING.replace("/export:", ":"), "a level above"),
        (f"{SERVING} --rest_api_port=http", "takes a number"),
        (f"{SERVING} --model_config_file=/models/models.config", "nothing is mounted"),
        ("tensorflow_model_server --model_base_path=export", "absolute path"),
        ("tensorflow_model_server --model_name churn --model_base_path=$PWD/export", "--model_name=churn"),
    ],
)
def test_a_fault_of_the_command_is_one_error(lint, text, expected):
    reports = lint(text)
    assert [severity for severity, _ in said(reports)].count("error") == 1 and expected in words(reports)


@pytest.mark.parametrize("flags", ["--rest-api-port=9000", "--enable_batchng", "-e A=1", "--port 9000", "bash"])
def test_a_flag_that_tensorflow_serving_ignores_is_a_warning(lint, flags):
    reports = lint(f"{SERVING} {flags}")
    assert (loading(reports), said(reports)) == (["churn"], [("warning", "launch-flag")])


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (f"docker run -v models:/models {TRITON}", "./models"),
        (f"docker run -v </path/to/models>:/models {TRITON}", "</path/to/models>"),
        (f"docker run -v 'C:\\models:/models' {TRITON}", "another machine"),
        (f"if [ -d app ]; then cd app; fi\n{SOUND}", "cd inside a block"),
        (f"[ -d models ] || cd ..\n{SOUND}", "cd that may not run"),
        (f"[ -d app ] && cd app\n{SOUND}", "cd that may not run"),
        ('D=models\ntest -n "$1" && D=old\ntritonserver --model-repository=$D', "$D"),
        ("D=${D:-}\ntritonserver --model-repository=$D", "${D:-}"),
        (f"DOCKER_HOST=ssh://gpu {ABSENT}", "another machine"),
        (f"docker run --tmpfs /models {TRITON}", "tmpfs"),
        (f"docker run {IMAGE} tritonserver --model-repository=/tmp", "the image's own folder"),
        (ABSENT.replace("nowhere", "YOUR_MODELS"), "YOUR_MODELS"),
        (f"docker run $MOUNTS {TRITON}", "$MOUNTS"),
        (f"docker run --volumes-from data {TRITON}", "--volumes-from"),
        (f'docker run -v ./models:/models {IMAGE} tritonserver --load-model=m "$@"', "$@"),
        ("docker run -v ./models:/models team/ocr", "team/ocr"),
        ("docker exec box tritonserver --model-repository=nowhere", "in a container"),
        ("tritonserver --model-repository model*", "*"),
        ("docker run --env-file .env -v ./export:/models/churn tensorflow/serving", "MODEL_"),
        (f"docker run -v './models:/models {TRITON}", "never closed"),
    ],
)
def test_what_we_cannot_see_is_named_and_is_no_error(lint, text, named):
    reports = lint(text)
    assert set(said(reports)) == {("note", "launch-unchecked")} and named in words(reports)


def test_an_absent_folder_is_an_error_only_if_nothing_may_make_it(lint):
    assert said(lint(f"docker pull {IMAGE}\n{ABSENT}")) == [("error", "launch-mount")]
    for reports in (lint(f"python export.py\n{ABSENT}"), lint(ABSENT, target="."), lint(ABSENT, no_weights=True)):
        assert said(reports) == [("warning", "launch-mount")]


FETCHER = "    depends_on: [fetch]\n  fetch:\n    image: alpine\n    volumes: ['./nowhere:/out']\n"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("serve.sh", f"{ABSENT} --model-control-mode=poll"),
        ("serve.sh", f"{ABSENT} --model-control-mode=explicit"),
        ("serve.sh", ABSENT.replace("run", "run -v ./models:/more") + " --model-repository=/more"),
        ("serve.sh", ABSENT.replace("$(pwd)/nowhere", "${MODELS:-$PWD/nowhere}")),
        ("Makefile", "MODELS ?= $(PWD)/nowhere\nrun:\n\t" + ABSENT.replace("$(pwd)/nowhere", "$(MODELS)")),
        ("compose.yaml", COMPOSE + "    volumes: ['${MODELS:-./nowhere}:/models']\n"),
        ("compose.yaml", COMPOSE + "    volumes: ['./nowhere:/models']\n" + FETCHER),
    ],
    ids=["poll", "explicit", "second repository", "default", "make default", "compose default", "filled by a service"],
)
def test_an_absent_mount_that_may_do_no_harm_is_a_warning(lint, name, text):
    assert said(lint(text, name)) == [("warning", "launch-mount")]


def test_a_project_without_models_names_what_its_commands_would_serve(tmp_path):
    (tmp_path / "README.md").write_text(f"```\ndocker run -v /home/ann/models:/models {TRITON}\n```\n")
    assert said(servedebug.lint(tmp_path)) == [("note", "launch-unchecked")]


def test_a_model_that_mounts_put_together_is_reported_by_its_own_files(lint, tmp_path):
    write_model(tmp_path / "my project/parts", config=CONFIG + "colour: 1\n", files={"code/model.py": PYTHON})
    reports = lint(f"docker run -v ./parts/m:/models/m -v ./parts/m/code:/models/m/1 {TRITON}")
    (finding,) = [finding for report in reports for finding in report.findings]
    assert (finding.code, finding.file) == ("config-field", "parts/m/config.pbtxt")


def test_compose_reads_its_variables_and_heeds_an_override(lint, tmp_path):
    service = COMPOSE + "    volumes: ['${DIR}:/models']\n"
    assert said(lint(service, "compose.yaml")) == [("note", "launch-unchecked")]
    (tmp_path / "my project/.env").write_text("DIR='./nowhere'  # for now\n")
    (report,) = lint(service, "compose.yaml")
    assert [(finding.severity, finding.line) for finding in report.findings] == [("error", 5)]
    override = "services:\n  server:\n    volumes: ['./models:/models']\n"
    assert all(report.ok for report in lint(override, "compose.override.yaml", target="compose.yaml"))


def test_a_variable_that_make_sets_in_a_branch_is_unknown(lint):
    text = "ifdef OLD\nD = models\nelse\nD = nowhere\nendif\nrun:\n\ttritonserver --model-repository=$(D)\n"
    assert said(lint(text, "Makefile")) == [("note", "launch-unchecked")]


def test_compose_has_no_shell_to_continue_a_line(lint):
    command = COMPOSE.replace("tritonserver --", ">\n      tritonserver \\\n      --")
    reports = lint(command + "    volumes: ['./models:/models']\n", "compose.yaml")
    assert (loading(reports), said(reports)) == (["m"], [("warning", "launch-flag")])


def test_compose_refuses_a_folder_that_is_written_as_a_volume(lint):
    assert "write ./models" in words(lint(COMPOSE + "    volumes: ['models:/models']\n", "compose.yaml"))


def test_a_variable_beside_a_fault_is_not_shown(lint):
    reports = lint(ABSENT.replace("run", "run -e AWS_SECRET_ACCESS_KEY=hunter2") + f"\n{SERVING} -e TOKEN=hunter2")
    assert len(said(reports)) == 2 and "hunter2" not in "".join(map(str, reports))


@pytest.mark.parametrize(
    ("name", "text", "problem"),
    [
        ("Dockerfile", f"FROM {IMAGE}\nRUN true && \\\n tritonserver --model-repository=x\n", "doesn't read Docker"),
        ("export.py", f'"""\n```\n{ABSENT}\n```\n"""\n', "nothing that lint reads"),
        ("compose.yaml", "services:\n  db:\n    image: redis\n", "starts no Triton"),
        ("pod.yaml", "apiVersion: v1\nargs:\n- |\n  tritonserver --model-repository=x\n", "or Kubernetes files"),
        ("compose.yaml", COMPOSE + "  - [", "isn't valid YAML"),
        ("serve.sh", SOUND + "\n" * (1 << 20), "over the limit"),
    ],
    ids=["dockerfile", "program", "no server", "kubernetes", "broken", "long"],
)
def test_other_files_get_no_verdict(lint, name, text, problem):
    with pytest.raises(servedebug.UsageError, match=problem):
        lint(text, name)
