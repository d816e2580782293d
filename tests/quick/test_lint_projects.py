"""`lint` on a checkout, on files that aren't Triton's, and for a known release."""

import json
import shutil
import tarfile
import tempfile

import onnx
import pytest

import servedebug
from servedebug.core.errors import UsageError
from servedebug.servers.releases import first_tag_for, image_of, parse_release, stated_release, tag_of
from tests.support.cli import cli
from tests.support.repositories import (
    BATCHING_FILE,
    CONFIG,
    LFS_POINTER,
    LOADING,
    MODEL_LIST,
    PYTHON,
    ensemble,
    lint_one,
    said,
    tar_of,
    write_model,
)
from tests.support.servers import SAVED_MODELS

ONNX = CONFIG.replace("python", "onnxruntime")
KEEP = {"1/.keep": ""}


def outcomes(path, **keywords):
    return {report.model: report.outcome for report in servedebug.lint(path, **keywords)}


def write_files(root, files):
    return write_model(root, "", None, files)


def test_a_checkout_is_searched_and_the_rest_passed_over(tmp_path, monkeypatch):
    write_model(tmp_path / "deploy/cpu", "same")
    write_model(tmp_path / "deploy/gpu", "same", CONFIG + "nonsense: 1")
    shutil.copytree(SAVED_MODELS / "scalar", tmp_path / "export/scalar")
    write_model(tmp_path / "node_modules/x", "hidden")
    others = ["README.md", "runs/1/model.pt", "docs/1/model.py", "env/pyvenv.cfg", "env/m/1/model.onnx"]
    others += ["trials/1/model.onnx", "trials/2/train.log", "notes/2023/variables"]
    write_files(tmp_path, dict.fromkeys(others, "") | {"graph/config.pbtxt": "node { }", "tf/serving.conf": MODEL_LIST})
    monkeypatch.chdir(tmp_path)
    assert [(report.path, report.outcome) for report in servedebug.lint(".")] == [
        ("deploy/cpu/same", "loads"),
        ("deploy/gpu/same", "fails"),
        ("export/scalar", "loads"),
        ("tf/serving.conf", "loads"),
    ]
    assert not servedebug.lint(".") and servedebug.lint("deploy/cpu")
    assert cli("lint", ".").out.splitlines()[-4].split() == ["deploy/cpu/same", "Triton", "loads"]


def test_models_at_a_checkouts_root_leave_its_other_folders_alone(tmp_path):
    write_model(tmp_path, "m")
    write_files(tmp_path, {"README.md": "", "src/a.py": "", "docs/a.md": ""})
    assert outcomes(tmp_path) == {"m": "loads"}


def test_a_linked_model_is_found_and_a_circle_of_links_ends(tmp_path):
    project = write_files(tmp_path / "project", {"README.md": "", "models/.keep": ""})
    (project / "models/m").symlink_to(write_model(tmp_path))
    (project / "again").symlink_to(project)
    (project / "loop").symlink_to("loop")
    assert outcomes(project) == {"m": "loads"}


def test_a_repeated_finding_and_its_echo_are_said_once(tmp_path):
    for name in ("a", "b", "c"):
        write_model(tmp_path, name, CONFIG + "nonsense: 1")
    write_model(tmp_path, "chain", ensemble(("a", "x", "y")), KEEP)
    out = cli("lint", tmp_path).out
    assert out.count('no field "nonsense"') == 1 and "also in" in out and "step a" in out
    assert set(outcomes(tmp_path).values()) == {"fails"}


@pytest.mark.parametrize(
    ("config", "files", "is_excused"),
    [
        (ONNX, {}, True),
        (ONNX, KEEP, True),
        (ONNX, {"1/model.onnx": LFS_POINTER}, True),
        (ONNX + "version_policy { specific { versions: 2 } }", KEEP, True),
        (CONFIG.replace('backend: "python"', ""), KEEP, True),
        (ONNX + "version_policy { latest { } }", KEEP, False),
        (ONNX, {"1/model.onnx": ""}, False),
        (ONNX, {"1/net.onnx": LFS_POINTER}, False),
        (
            ONNX.replace("[ 2 ] } ]\n", '[ 2 ] label_filename: "l" } ]\n').replace(' label_filename: "l"', "", 1),
            KEEP,
            False,
        ),
        (CONFIG, KEEP, False),
        (CONFIG, {}, False),
        (CONFIG, {"1/model.py": LFS_POINTER}, False),
    ],
    ids=range(12),
)
def test_no_weights_excuses_only_absent_weights(config, files, is_excused, tmp_path):
    write_model(tmp_path, "part", config, files)
    write_model(tmp_path, "chain", ensemble(("part", "x", "y")), KEEP)
    assert set(outcomes(tmp_path).values()) == {"fails"}
    assert set(outcomes(tmp_path, no_weights=True).values()) == {"uncertain" if is_excused else "fails"}
    assert cli("lint", tmp_path, "--no-weights", "--strict").code == (0 if is_excused else 1)


def test_no_weights_doesnt_excuse_an_ensembles_version_folder(tmp_path):
    write_model(tmp_path, "part")
    write_model(tmp_path, "chain", ensemble(("part", "x", "y")), {})
    assert outcomes(tmp_path, no_weights=True) == {"part": "loads", "chain": "fails"}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (MODEL_LIST, None),
        (MODEL_LIST.replace("\n", "\r\n"), None),
        ("# ours\n" + BATCHING_FILE, None),
        ("\ufeff" + MODEL_LIST, "byte order mark"),
        (MODEL_LIST.replace('"b"', '"a"'), "listed twice"),
        (MODEL_LIST.replace("/models/a", "a"), "relative"),
        (MODEL_LIST.replace("'tensorflow'", "'onnx'"), 'platform "onnx"'),
        (MODEL_LIST.replace(", model_platform: 'tensorflow'", ""), "no model_platform"),
        (BATCHING_FILE.replace(" { value: 8 }", ": 8"), "Write max_batch_size { value: 8 }"),
        (BATCHING_FILE.replace("value: 8", "value: 16"), "Write max_batch_size { value: 8 }"),
    ],
    ids=range(10),
)
def test_tf_servings_files_are_known_under_any_name(text, words, tmp_path):
    report = lint_one(write_files(tmp_path, {"settings": text.encode()}) / "settings")
    assert (report.server, report.outcome) == ("tfserving", "fails" if words else "loads")
    assert (words or "") in said(report)


@pytest.mark.parametrize(
    ("files", "named", "words"),
    [
        ({"notes.txt": "name: x"}, "notes.txt", "nothing that lint reads"),
        ({"a.yaml": 'name: x\nbackend: "y"'}, "a.yaml", "nothing that lint reads"),
        ({"photo.bin": b"\xff\xd8\x00"}, "photo.bin", "nothing that lint reads"),
        ({"MLmodel": "", "model.onnx": ""}, "", "MLflow"),
        ({"m/model-settings.json": "{}", "m/1/model.onnx": ""}, "", "MLServer"),
        ({"src/a.py": "", "README.md": ""}, "", "no model"),
    ],
)
def test_anything_else_gets_no_verdict(files, named, words, tmp_path):
    result = cli("lint", write_files(tmp_path, files) / named)
    assert (result.code, result.out) == (2, "") and words in " ".join(result.err.split())


@pytest.mark.parametrize("name", ["config.pbtxt", "models.json", "models.proto"])
def test_a_model_config_is_known_under_any_name(name, tmp_path):
    shutil.copytree(SAVED_MODELS / "scalar", tmp_path / "scalar")
    (tmp_path / "scalar" / name).write_text(MODEL_LIST)
    reports = servedebug.lint(tmp_path / "scalar", tmp_path / "scalar" / name)
    assert [(report.server, report.outcome) for report in reports] == [("tfserving", "loads")] * 2


def test_a_config_that_is_named_after_a_saved_model_is_not_one(tmp_path):
    write_model(tmp_path / "models")
    write_files(tmp_path, {"README.md": "", "configs/saved_model.pbtxt": CONFIG})
    assert outcomes(tmp_path) == {"m": "loads"}
    report = lint_one(tmp_path / "configs/saved_model.pbtxt")
    assert (report.server, report.outcome) == ("triton", "uncertain")


def test_no_message_names_a_temporary_folder(tmp_path, monkeypatch):
    """The recorded repositories have every fault of layout. Each is packed, and put together from mounts."""
    monkeypatch.chdir(LOADING / "repos")
    with tarfile.open(tmp_path / "all.tar", "w", dereference=True) as archive:
        archive.add(".")
    start = "docker run -v $PWD/{0}:/m -v more:/m/more tritonserver tritonserver --model-repository=/m\n"
    (tmp_path / "serve.sh").write_text("".join(start.format(each.name) for each in (LOADING / "repos").iterdir()))
    for name in ("all.tar", "serve.sh"):
        text = json.dumps([report.to_dict() for report in servedebug.lint(tmp_path / name)])
        assert text.count('"wrong-layout"') > 5 and "/servedebug-" not in text.replace(str(LOADING), "")


def test_github_gets_a_repeated_finding_once(tmp_path):
    for name in "abc":
        write_model(tmp_path, name, CONFIG + "colour: 1")
    (line,) = cli("lint", tmp_path, "--format", "github").out.splitlines()
    assert line.startswith("::error") and f"Also in: {tmp_path}/b, {tmp_path}/c" in line


def test_the_unfilled_parameters_of_a_template_are_one_warning(tmp_path):
    parameters = "".join(f'parameters {{ key: "{key}" value {{ string_value: "${{{key}}}" }} }}\n' for key in "abc")
    (finding,) = lint_one(write_model(tmp_path, config=CONFIG + parameters)).findings
    assert finding.message.endswith('"a", nor are those in "b", "c"')


def test_an_archive_is_linted_as_its_folder(tmp_path):
    path = tmp_path / "model.tar.gz"
    path.write_bytes(tar_of({"m/config.pbtxt": CONFIG + "oops: 1", "m/1/model.py": "-> ../a.py", "m/a.py": PYTHON}))
    report = lint_one(path)
    assert [(each.code, each.file) for each in report.findings] == [("config-field", f"{path}/m/config.pbtxt")]


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (tar_of({"../../out": "x"}), "outside the archive"),
        (tar_of({"link": "-> ../.."}), "outside the archive"),
        (tar_of({"m/1/model.py": "x" * 5000}), "over the limit"),
        (tar_of({"m/1/model.py": "x" * 900}, "w")[:700], "cut short"),
    ],
    ids=range(4),
)
def test_a_bad_archive_is_refused_and_leaves_nothing(data, words, tmp_path, monkeypatch):
    monkeypatch.setenv("SERVEDEBUG_MAX_UNPACKED_BYTES", "1000")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (tmp_path / "model.tar.gz").write_bytes(data)
    with pytest.raises(UsageError, match=words):
        servedebug.lint(tmp_path / "model.tar.gz")
    assert [each.name for each in tmp_path.iterdir()] == ["model.tar.gz"]


@pytest.mark.parametrize(
    ("tag", "release"),
    [("20.03", "1.12"), ("20.06", "2.0"), ("21.02", "2.7"), ("24.10", "2.51"), ("25.08", "2.60"), ("26.08", "2.72")],
)
def test_tags_and_releases_pair_off(tag, release):
    assert parse_release(tag) == parse_release(f"nvcr.io/nvidia/tritonserver:{tag}-py3") == parse_release(release)
    assert tag_of(parse_release(release)) == tag


@pytest.mark.parametrize("text", ["24.1", "24.13", "21.01", "latest", "2", 24.10, ""])
def test_what_is_no_release_is_refused(text):
    with pytest.raises(UsageError, match="container's tag"):
        stated_release(text)


def test_an_image_tells_its_backends():
    assert image_of("24.08-trtllm-python-py3").backends == {"tensorrtllm", "python"}
    assert "tensorflow" in image_of("25.02-py3").backends - image_of("25.03-py3").backends
    assert image_of("24.08-py3-igpu").backends is None


def test_the_release_decides_on_onnx_limits(tmp_path):
    tensors = [onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["n", 2]) for name in "xy"]
    graph = onnx.helper.make_graph([onnx.helper.make_node("Relu", ["x"], ["y"])], "g", tensors[:1], tensors[1:])
    model = onnx.helper.make_model(graph, ir_version=11, opset_imports=[onnx.helper.make_opsetid("", 17)])
    folder = write_model(tmp_path, config=ONNX, files={"1/model.onnx": model.SerializeToString()})
    reports = [lint_one(folder, server_version=version) for version in (None, "25.07", "25.08")]
    assert [report.outcome for report in reports] == ["uncertain", "fails", "loads"]
    assert first_tag_for(ir_version=11) == "25.08" and all("25.08" in said(report) for report in reports[:2])
    request = {"inputs": [{"name": "x", "datatype": "FP32", "shape": [1, 2], "data": [1, 2]}]}
    checked = [servedebug.check(request, spec=folder, server_version=tag) for tag in ("25.07", "25.08")]
    assert [report.outcome for report in checked] == ["rejected", "accepted"]


def test_the_release_decides_on_backends(tmp_path):
    shutil.copytree(SAVED_MODELS / "keras_mlp/1", tmp_path / "m/1/model.savedmodel")
    reports = [
        lint_one(tmp_path / "m", server_version=each) for each in (None, "25.02", "2.56", "24.10-vllm-python-py3")
    ]
    assert [report.outcome for report in reports] == ["loads", "loads", "fails", "fails"]
    assert "25.03" in said(reports[0]) and reports[1].findings == [] and "25.02-py3" in said(reports[2])
