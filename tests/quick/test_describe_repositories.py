"""What `describe`, `check` and `diff` make of Triton's models on disk, sound or not."""

import pytest

import servedebug
from tests.support.cli import cli, entry, infer_body
from tests.support.repositories import CONFIG, LFS_POINTER, LOADING, PYTHON, X, ensemble, write_model
from tests.support.servers import SAVED_MODELS, TRITON_MODELS

RIGHT = infer_body(entry("x", [1, 2], "FP32", [1, 2]))
WRONG = infer_body(entry("x", [1, 3], "FP32", [1, 2, 3]))
ONNX = CONFIG.replace("python", "onnxruntime")
KEEP = {"1/.keep": ""}


def outcomes(spec):
    return [servedebug.check(body, spec=spec).outcome for body in (RIGHT, WRONG)]


@pytest.mark.parametrize(
    ("config", "files", "words"),
    [
        (CONFIG + "dynamic_batch { }", None, "dynamic_batch"),
        (CONFIG + "}", None, "config.pbtxt:5"),
        ('name: "other"\n' + CONFIG, None, "folder"),
        (CONFIG, {"model.py": PYTHON}, "no version folder"),
        (ONNX, {"1/model.onnx": "<html>"}, "web page"),
    ],
)
def test_a_model_that_cant_load_is_unavailable_and_hides_no_other(config, files, words, tmp_path):
    folder = write_model(tmp_path, "bad", config, files)
    write_model(tmp_path, "good")
    write_model(tmp_path, "whole", ensemble(("bad", "x", "y")), KEEP)
    for spec in (folder, tmp_path / "whole"):
        report = servedebug.check(RIGHT, spec=spec)
        (unavailable,) = (finding for finding in report.findings if finding.code == "model-unavailable")
        assert report.outcome == "rejected" and words in unavailable.message
    done = cli("describe", folder)
    assert done.code == 0 and "won't load" in done.out and words in done.out
    states = {each.name: each.state for each in servedebug.describe(tmp_path).models}
    assert states == {
        "bad": "unreadable" if config.endswith("\n}") else "won't load",
        "good": "on disk",
        "whole": "won't load",
    }


@pytest.mark.parametrize("files", [{}, KEEP, {"1/model.onnx": LFS_POINTER}, {"1/model.onnx": ""}])
def test_a_checkout_without_weights_is_still_a_spec(files, tmp_path):
    labelled = ONNX.replace('name: "y"', 'name: "y" label_filename: "absent.txt"')
    folder = write_model(tmp_path, config=labelled, files=files)
    whole = write_model(tmp_path, "whole", ensemble(("m", "x", "y")), {})
    for spec in (folder, folder / "config.pbtxt", whole):
        assert outcomes(spec) == ["accepted", "rejected"]


def test_a_config_alone_is_not_held_to_the_folder_that_it_lies_in(tmp_path):
    folder = write_model(tmp_path, "downloads", b'\xef\xbb\xbfname: "net"\n' + CONFIG.encode(), {"model.py": PYTHON})
    assert outcomes(folder / "config.pbtxt") == ["accepted", "rejected"]
    assert servedebug.describe(folder / "config.pbtxt").name == "net"


def test_a_template_is_read_with_its_values_unknown(tmp_path):
    config = CONFIG.replace(": 4", ": ${limit}").replace("[ 2 ] } ]\no", "[ 2 ] optional: ${o} } ]\no")
    config = config.replace('"y" data_type: TYPE_FP32 dims: [ 2 ]', '"y" data_type: ${type} dims: [ 3, ${n} ]')
    folder = write_model(tmp_path, config=config + "model_transaction_policy { decoupled: ${stream} }")
    model = servedebug.describe(folder)
    assert (model.max_batch_size, model.decoupled, model.load_failure) == (None, None, None)
    assert model.signatures[0].outputs[0][:3] == ("y", None, (-1, 3, -1))
    assert outcomes(folder) == ["uncertain", "uncertain"] and not servedebug.check(WRONG, spec=folder).ok
    elsewhere = write_model(tmp_path, "other", CONFIG + "instance_group { count: ${n} }")
    assert outcomes(elsewhere) == ["accepted", "rejected"]


def test_a_config_that_auto_completion_can_change_is_no_ground_for_rejected(tmp_path):
    completion = (
        "    @staticmethod\n"
        "    def auto_complete_config(config):\n"
        "        more = [{'name': 'z', 'data_type': 'TYPE_INT32', 'dims': [1], 'optional': True}]\n"
        "        for tensor in more:\n"
        "            config.add_input(tensor)\n"
        "        config.set_max_batch_size(16)\n"
        "        import settings\n"
        "        return settings.complete(config)\n"
    )
    folder = write_model(tmp_path, files={"1/model.py": PYTHON + completion})
    model = servedebug.describe(folder)
    assert model.max_batch_size == 16 and model.signatures[0].input("z")[:4] == ("z", "int32", (-1, 1), True)
    half_written = write_model(tmp_path, "half", f'backend: "onnxruntime"\n{X}', {"1/model.onnx": LFS_POINTER})
    assert outcomes(folder) == outcomes(half_written) == ["uncertain", "uncertain"]


def test_an_optional_input_that_a_step_needs(tmp_path):
    optional = X.replace("] }", "] optional: true }")
    write_model(tmp_path, "part")
    write_model(tmp_path, "inner", ensemble(("part", "x", "y"), inputs=optional), KEEP)
    outer = write_model(tmp_path, "outer", ensemble(("inner", "x", "y"), inputs=optional), KEEP)
    assert servedebug.describe(outer).signatures[0].inputs[0].needed_by == "part"


def test_a_config_is_printed_only_where_one_can_serve():
    for subject in (TRITON_MODELS, TRITON_MODELS / "iris", SAVED_MODELS / "sparse", SAVED_MODELS / "multi_sig"):
        assert cli("describe", subject, "--as", "config").code == 2
    (zipmap,) = (LOADING / "repos/r076").glob("*/1/model.onnx")
    assert "zipmap" in cli("describe", zipmap, "--as", "config").err
    chosen = cli("describe", SAVED_MODELS / "multi_sig", "--as", "config", "--signature", "encode")
    assert 'key: "TF_SIGNATURE_DEF" value { string_value: "encode" }' in chosen.out


def test_repositories_and_their_snapshots_are_compared_model_by_model(tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    for name in ("same", "gone", "broken", "narrower", "moved"):
        write_model(old, name)
    write_model(new, "same")
    write_model(new, "added")
    write_model(new, "broken", CONFIG + "typo: 1")
    write_model(new, "narrower", CONFIG.replace(": 4", ": 2"))
    write_model(new, "moved", files={"1/model.py": PYTHON, "2/model.py": PYTHON})
    snapshot = tmp_path / "old.json"
    snapshot.write_bytes(cli("describe", old, "--json").stdout)
    for before in (old, snapshot):
        changes = servedebug.diff(before, new).changes
        assert [change.model for change in changes if change.breaking] == ["broken", "gone", "moved", "narrower"]
        assert [change.model for change in changes if not change.breaking] == ["added", "moved"]
    done = cli("diff", snapshot, new)
    assert done.code == 1 and 'version 1 of "moved" is no longer served' in done.out
    assert "narrower: the batch limit went from 4 to 2" in done.out
    assert servedebug.diff(snapshot, old).changes == []
    assert servedebug.diff(snapshot, new / "narrower").breaking
    assert not servedebug.diff(snapshot, new, model="same").changes
    assert servedebug.check(RIGHT, spec=snapshot, model="gone").outcome == "accepted"
