"""`lint`'s command, its reading of config.pbtxt, and the rules that no recording shows."""

import shutil

import pytest
from google.protobuf.descriptor import FieldDescriptor
from tritonclient.grpc import model_config_pb2

import servedebug
from servedebug.lint.triton.schema import ROOT, SCHEMA
from tests.support.cli import cli
from tests.support.repositories import (
    CONFIG,
    LFS_POINTER,
    PYTHON,
    X,
    Y,
    ensemble,
    lint_one,
    said,
    torchscript,
    write_model,
)
from tests.support.servers import SAVED_MODELS, TRITON_MODELS

ONNX = CONFIG.replace("python", "onnxruntime")


def assert_same_fields(descriptor, kind):
    for field in descriptor.fields:
        ours = SCHEMA.messages[kind][field.name]
        assert ours.exclusive == bool(field.containing_oneof), field.full_name
        assert ours.repeated == hasattr(getattr(descriptor._concrete_class(), field.name), "__delitem__")
        if field.message_type:
            assert_same_fields(field.message_type, ours.kind)
        elif field.enum_type:
            members = SCHEMA.enums[ours.kind]
            assert all(members[value.number] == value.name for value in field.enum_type.values)
        else:
            same_type = getattr(FieldDescriptor, f"TYPE_{ours.kind.upper()}")
            assert field.type == same_type or (field.type, ours.kind) == (FieldDescriptor.TYPE_DOUBLE, "float")


def test_our_schema_has_every_field_of_tritons_own():
    assert_same_fields(model_config_pb2.ModelConfig.DESCRIPTOR, ROOT)


def test_every_fault_is_reported_at_once_with_its_place(tmp_path):
    config = (
        'name: "other"\n'
        'backend: "python"\n'
        "max_batchsize: 4 // rows\n"
        'input [ { name: "x" data_type: FP32 dims: [ 0 ] optinal: true }, ]\n'
        'output { name: "y" data_type: TYPE_FP32 dims: [ 2 ] label_filename: "labels.txt" }\n'
        "dynamic_batching { preferred_batch_size: [ 4, 8 ] }\n"
    )
    folder = write_model(tmp_path, config=config)
    done = cli("lint", folder, "--json")
    assert (done.code, done.json["outcome"], done.json["ok"]) == (1, "fails", False)
    assert {finding["file"] for finding in done.json["findings"]} == {str(folder / "config.pbtxt")}
    assert [(each["line"], each["column"], each["code"]) for each in done.json["findings"]] == [
        (1, 7, "config-name"),
        (3, 1, "config-field"),
        (3, 18, "config-syntax"),
        (4, 32, "config-syntax"),
        (4, 45, "config-tensor"),
        (4, 49, "config-field"),
        (4, 64, "config-syntax"),
        (5, 69, "missing-file"),
        (6, 47, "config-scheduling"),
    ]
    text = cli("lint", folder).out
    assert f"--> {folder}/config.pbtxt:3:1" in text and "Write max_batch_size." in text and "TYPE_FP32" in text
    assert ",line=6,col=47,title=config-scheduling::" in cli("lint", folder, "--format", "github").out


@pytest.mark.parametrize(
    ("config", "words"),
    [
        (b"\xef\xbb\xbf" + CONFIG.encode(), "byte order mark"),
        (CONFIG.encode("utf-16"), "UTF-16"),
        (f"```protobuf\n{CONFIG}```\n", "code fence"),
        (CONFIG.replace(" 4", "\u00a04"), "invisible"),
        (CONFIG.replace(": 4", " = 4"), "colon"),
        (CONFIG.replace("dims:", "dims"), "colon"),
        (CONFIG.replace("[ 2 ]", "[ None ]"), "-1 stands for any size"),
        (CONFIG.replace('"x"', '"x'), "doesn't end"),
        (CONFIG + "dynamic_batching {", "never closed"),
        (CONFIG + "dynamic_batching: true", "block in braces"),
        (CONFIG + "max_queue_delay_microseconds: 5", "dynamic_batching { max_queue_delay_microseconds"),
        (CONFIG + "instance_group { max_batch_size: 1 }", "top level"),
        (CONFIG + "instance_group { count: {{ n }} }", "{{ n }}"),
        (CONFIG.replace("TYPE_FP32", "TYPE_${precision}"), "${precision}"),
    ],
)
def test_a_slip_is_named_and_nothing_else_is_blamed(config, words, tmp_path):
    report = lint_one(write_model(tmp_path, config=config))
    assert report.outcome == "fails" and words in said(report)
    assert len({finding.message for finding in report.findings}) == 1


def test_a_flood_is_cut_short(tmp_path):
    many = lint_one(write_model(tmp_path, "many", CONFIG + 'input { name: "x" }\n' * 1200))
    assert many.outcome == "fails" and len(many.findings) == 2000
    endless = lint_one(write_model(tmp_path, "endless", CONFIG + "," * 300_000))
    assert endless.outcome == "uncertain" and "no config has" in said(endless)


def test_a_repository_has_a_line_a_model_and_one_for_itself(tmp_path):
    write_model(tmp_path, "good")
    write_model(tmp_path, "bad", "max_batch_size {{{")
    write_model(tmp_path, "gpu", CONFIG + "instance_group { kind: KIND_GPU }")
    (tmp_path / ".ipynb_checkpoints").mkdir()
    done = cli("lint", tmp_path, "--json")
    outcomes = {line["model"]: line["outcome"] for line in done.documents}
    assert (done.code, outcomes) == (1, {None: "loads", "bad": "fails", "good": "loads", "gpu": "uncertain"})
    assert "1 of 3 models won't load, and for 1 it is uncertain" in cli("lint", tmp_path).out
    assert [cli("lint", tmp_path / "gpu", *flags).code for flags in ((), ("--strict",))] == [0, 1]
    assert cli("lint", tmp_path / "gpu", "--strict", "--ignore", "load-unchecked").code == 0
    assert cli("lint", tmp_path / "good", "-q").out == ""
    inside = (tmp_path / "good" / name for name in ("config.pbtxt", "1", "1/model.py"))
    assert [report.model for report in servedebug.lint(*inside)] == ["good"]
    other = write_model(tmp_path, "good", files={"configs/big.pbtxt": CONFIG + "typo: 1"}) / "configs/big.pbtxt"
    assert [(report.model, report.outcome) for report in servedebug.lint(other)] == [("good", "fails")]
    above, *models = servedebug.lint(TRITON_MODELS.parent)
    assert above.model is None and str(TRITON_MODELS) in said(above) and models == servedebug.lint(TRITON_MODELS)


@pytest.mark.parametrize(
    "arguments", [["absent"], ["s3://bucket/models"], [".", "--ignore", "x"], [".", "--server-version", "new"]]
)
def test_bad_arguments(arguments):
    assert cli("lint", *arguments).code == 2


def test_a_checkout_without_weights_passes_when_that_is_ignored(tmp_path):
    write_model(tmp_path, "net", ONNX, {"1/model.onnx": LFS_POINTER})
    write_model(tmp_path, "bare", ONNX, {})
    write_model(tmp_path, "both", ensemble(("net", "x", "m"), ("bare", "m", "y")), {})
    assert cli("lint", tmp_path).code == 1
    done = cli("lint", tmp_path, "--ignore", "missing-model-file,no-version", "--json")
    assert done.code == 0 and {line["outcome"] for line in done.documents} == {"fails"}


def test_a_step_may_be_in_another_repository(tmp_path):
    write_model(tmp_path / "a", "whole", ensemble(("part", "x", "y")), {"1/.keep": ""})
    write_model(tmp_path / "b", "part")
    alone = lint_one(tmp_path / "a")
    assert alone.outcome == "fails" and str(tmp_path / "b") in said(alone)
    write_model(tmp_path / "a", "bystander")
    assert servedebug.describe(tmp_path / "a/whole").load_failure is None
    shutil.rmtree(tmp_path / "a/bystander")
    assert [report.outcome for report in servedebug.lint(tmp_path / "a", tmp_path / "b")] == ["loads", "loads"]


@pytest.mark.parametrize("config", [None, "", X + Y])
def test_an_empty_version_with_no_backend(config, tmp_path):
    assert lint_one(write_model(tmp_path, config=config, files={"1/.keep": ""})).outcome == "fails"


def test_steps_that_wait_for_each_other(tmp_path):
    write_model(tmp_path, "part")
    steps = ensemble(("part", "x", "y"), ("part", "a", "b"), ("part", "b", "a"))
    assert "cycle" in said(lint_one(write_model(tmp_path, "whole", steps, {"1/.keep": ""})))


@pytest.mark.parametrize(("release", "outcome"), [("2.51", "fails"), ("2.52", "loads"), (None, "uncertain")])
def test_a_field_may_be_newer_than_the_server(release, outcome, tmp_path):
    folder = write_model(tmp_path, config=CONFIG + "model_metrics { }")
    assert lint_one(folder, server_version=release).outcome == outcome


@pytest.mark.parametrize(
    ("key", "value", "outcome"),
    [
        ("FORCE_CPU_ONLY_INPUT_TENSORS", "no", "loads"),
        ("FORCE_CPU_ONLY_INPUT_TENSORS", "true", "fails"),
        ("EXECUTION_ENV_PATH", "${env}", "fails"),
        ("EXECUTION_ENV_PATH", "$$TRITON_MODEL_DIRECTORY/env.tar.gz", "fails"),
        ("EXECUTION_ENV_PATH", "/opt/env.tar.gz", "uncertain"),
        ("tokenizer", "${folder}", "uncertain"),
        ("intra_op_thread_count", "many", "loads"),
    ],
)
def test_a_parameter_matters_where_the_backend_reads_it(key, value, outcome, tmp_path):
    config = CONFIG + f'parameters {{ key: "{key}" value {{ string_value: "{value}" }} }}'
    report = lint_one(write_model(tmp_path, config=config))
    assert report.outcome == outcome and len(report.findings) == (outcome != "loads")


@pytest.mark.parametrize(
    ("source", "outcome"),
    [
        (
            f"import json, numpy\n{PYTHON}    def initialize(self, args):\n        json.loads(args['model_config'])\n",
            "loads",
        ),
        (f"{PYTHON}if __name__ == '__main__':\n    import torch\n", "loads"),
        (f"import torch\n{PYTHON}", "uncertain"),
        (f"{PYTHON}    def initialize(self, args):\n        open('weights')\n", "uncertain"),
        ("from other import TritonPythonModel\n", "uncertain"),
        (PYTHON.replace("TritonPythonModel", "Model"), "fails"),
        (PYTHON.replace("requests):", "requests)"), "fails"),
    ],
)
def test_python_is_read_and_never_run(source, outcome, tmp_path):
    assert lint_one(write_model(tmp_path, files={"1/model.py": source})).outcome == outcome


@pytest.mark.parametrize(
    ("config", "files"),
    [
        (f'backend: "tensorrt"\n{X}', {"1/model.plan": "engine"}),
        ('backend: "vllm"', {"1/model.json": "{}"}),
        (f'backend: "onnxruntime_own"\n{X}{Y}', {"1/weights": "?"}),
        (ONNX + 'model_repository_agents { agents { name: "decrypt" } }', {"1/model.onnx": "ciphertext"}),
        (ONNX + 'cc_model_filenames { key: "8.0" value: "a.onnx" }', {"1/a.onnx": "?"}),
        (f'backend: "pytorch" runtime: "model.py"\n{X}{Y}', {"1/model.py": ""}),
    ],
)
def test_what_we_cant_read_is_uncertain(config, files, tmp_path):
    report = lint_one(write_model(tmp_path, config=config, files=files))
    assert (report.outcome, report.ok) == ("uncertain", True)


@pytest.mark.parametrize(
    ("names", "content", "codes"),
    [
        ("mask ids", torchscript("ids: Tensor, mask: Tensor"), []),
        ("mask__1 ids__0", torchscript("ids: Tensor, mask: Tensor"), []),
        ("a b", torchscript("inputs: Dict[str, Tensor]"), []),
        ("mask tokens", torchscript("ids: Tensor, mask: Tensor"), ["bound-by-position"]),
        ("ids", torchscript("ids: Tensor, mask: Tensor"), ["model-mismatch"]),
        ("ids mask", torchscript("ids: Tensor, mask: Optional[Tensor]=None"), ["bad-model-file"]),
        ("ids", torchscript("ids: Tensor", scripted=False), ["bad-model-file"]),
        ("ids", torchscript("ids: Tensor")[:100], ["bad-model-file"]),
    ],
    ids=range(8),
)
def test_torchscript(names, content, codes, tmp_path):
    inputs = "".join(X.replace('"x"', f'"{name}"') for name in names.split())
    report = lint_one(write_model(tmp_path, config=f'backend: "pytorch"\n{inputs}{Y}', files={"1/model.pt": content}))
    assert [finding.code for finding in report.findings if finding.severity != "note"] == codes


def triton_saved_model(tmp_path, name, config):
    shutil.copytree(SAVED_MODELS / name / "1", tmp_path / name / "1/model.savedmodel")
    return write_model(tmp_path, name, config, {})


@pytest.mark.parametrize("name", ["keras_mlp", "fixed_batch", "anyrank", "scalar", "text", "embed"])
def test_the_printed_config_fits_a_saved_model(name, tmp_path):
    folder = triton_saved_model(tmp_path, name, cli("describe", SAVED_MODELS / name, "--as", "config").out)
    assert lint_one(folder, server_version="25.02").findings == []
    assert cli("describe", folder, "--as", "config").out == (folder / "config.pbtxt").read_text()


def test_a_saved_model_completes_its_config_and_is_held_to_it(tmp_path):
    folder = triton_saved_model(tmp_path, "keras_mlp", None)
    (spec,) = servedebug.describe(SAVED_MODELS / "keras_mlp").signature().inputs
    model = servedebug.describe(folder)
    assert (model.max_batch_size, model.signatures[0].inputs[0].shape) == (4, spec.shape)
    write_model(tmp_path, "keras_mlp", f'input {{ name: "{spec.name}" data_type: TYPE_INT8 dims: [ 99 ] }}', {})
    text = said(lint_one(folder))
    assert "Write data_type: TYPE_FP32." in text and f"Write dims: [ {spec.shape[1]} ]." in text


def test_the_recorded_saved_models_load():
    assert {(report.server, report.outcome, report.ok) for report in servedebug.lint(SAVED_MODELS)} == {
        ("tfserving", "loads", True)
    }


def _move_up(base):
    shutil.copytree(base / "1", base, dirs_exist_ok=True)
    shutil.rmtree(base / "1")


def _cut(file):
    file.write_bytes(file.read_bytes()[:1000])


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda base: (base / "1").rename(base / "v1"), "no version folder"),
        (_move_up, "the model's own folder"),
        (lambda base: write_model(base, "2", None, {"model.keras": "PK"}), "model.export"),
        (lambda base: (base / "2").mkdir(), "2 has no saved_model.pb"),
        (lambda base: shutil.rmtree(base / "1/variables"), "variables.index is missing"),
        (lambda base: next((base / "1/variables").glob("*.data*")).unlink(), "variables.data"),
        (lambda base: next((base / "1/variables").glob("*.data*")).write_text(LFS_POINTER), "LFS"),
        (lambda base: _cut(base / "1/saved_model.pb"), "cut short"),
    ],
)
def test_a_damaged_saved_model(damage, words, tmp_path):
    base = shutil.copytree(SAVED_MODELS / "keras_mlp", tmp_path / "m")
    damage(base)
    report = lint_one(base)
    assert not report.ok and words in said(report)
