"""What `describe`, snapshots, `diff` and `example` make of a graph."""

import json
import subprocess
import sys

import numpy as np
import pytest

import servedebug
from servedebug.core.facts import Facts
from servedebug.core.request import Feed
from tests.support.cli import cli
from tests.support.saved_models import SavedModel, encoder, warm_up_file
from tests.support.servers import FIXTURES, SAVED_MODELS

GRAPHS = FIXTURES / "tfserving-graphs/models"


def facts_of(spec):
    return {each.name: each.facts for each in servedebug.describe(str(spec)).signature().inputs}


def test_ids_the_longest_sequence_and_an_unused_input(tmp_path):
    assert facts_of(encoder(tmp_path)) == {
        "ids": Facts(id_range=(0, 29), max_shape=(-1, 16)),
        "label": Facts(unused=True),
        "weights": None,
    }
    shown = cli("describe", tmp_path).out
    assert "ids from 0 to 29" in shown and "at most 16" in shown and "never used" in shown


def test_a_size_that_is_needed_is_no_upper_limit(tmp_path):
    model = SavedModel()
    model.save(tmp_path, y=model.op("AddV2", model.input("x", "float32", [-1, -1]), model.weights(6)))
    assert facts_of(tmp_path) == {"x": Facts(needed_shape=(-1, 6))}


def test_a_picture_size_that_fits_a_flattened_convolution(tmp_path):
    model = SavedModel()
    pixels = model.input("x", "float32", [-1, -1, -1, 3])
    maps = model.op("Conv2D", pixels, model.weights(3, 3, 3, 2), strides=[1, 1, 1, 1], padding=b"VALID")
    model.save(tmp_path, y=model.op("Reshape", maps, model.constant([-1, 26 * 26 * 2])))
    assert facts_of(tmp_path)["x"].working_shape == (1, 28, 28, 3)
    assert servedebug.check(servedebug.example(str(tmp_path)).body, spec=str(tmp_path)).outcome == "accepted"


def test_the_range_of_ids_allows_for_a_shift_and_for_every_table(tmp_path):
    model = SavedModel()
    ids = model.input("x", "int32", [-1])
    model.save(tmp_path, a=model.embed(model.op("Sub", ids, model.constant(1)), 10), b=model.embed(ids, 8))
    assert facts_of(tmp_path)["x"].id_range == (1, 7)


@pytest.mark.parametrize(
    ("folder", "words"),
    [
        (SAVED_MODELS / "image_bytes", "JPEG, PNG, GIF"),
        (GRAPHS / "k3_cnn", "x / 255"),
        (GRAPHS / "k3_lstm", "ids from 0 to 199"),
        (GRAPHS / "recommender", '"u0"'),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_real_exports_show_their_facts_and_a_snapshot_keeps_them(write, folder, words):
    assert words in cli("describe", folder).out
    assert facts_of(write("snapshot.json", cli("describe", folder, "--json").out)) == facts_of(folder)


def test_a_snapshots_facts_find_the_faults_but_never_for_certain():
    body = json.dumps({"inputs": {"ids": [[30] * 17], "weights": [[1.0] * 17], "label": [0]}}).encode()
    report = servedebug.check(body, spec=str(FIXTURES / "formats/snapshot-1-facts.json"))
    assert (report.outcome, report.ok) == ("uncertain", False)
    assert {finding.cause for finding in report.findings} == {"id-out-of-range", "too-long"}


@pytest.mark.parametrize(
    ("change", "code"),
    [({}, 0), ({"vocabulary": 29}, 1), ({"vocabulary": 31}, 0), ({"positions": 15}, 1), ({"positions": 17}, 0)],
)
def test_a_smaller_vocabulary_or_length_limit_is_breaking(tmp_path, change, code):
    done = cli("diff", FIXTURES / "formats/snapshot-1-facts.json", encoder(tmp_path, **change))
    assert done.code == code
    assert ("ids" in done.out) == bool(change)


def test_a_snapshot_without_facts_differs_in_nothing():
    assert cli("diff", FIXTURES / "formats/snapshot-1-tfserving.json", SAVED_MODELS / "census").code == 0


@pytest.mark.parametrize("damage", [lambda data: data, lambda data: data[:-9], lambda data: b"\xff" * 40])
def test_the_example_is_the_warm_up_request_where_one_can_be_read(tmp_path, damage):
    model = SavedModel()
    answer = model.op("Novel", model.input("x", "int32", [-1]))
    model.meta_graph.signature_def["other"].CopyFrom(model.meta_graph.signature_def["serving_default"])
    spec = model.save(tmp_path, y=answer)
    other, own = (warm_up_file(Feed("x", np.array([41, 42]), "int32"), signature=name) for name in ("other", ""))
    (tmp_path / "assets.extra").mkdir()
    (tmp_path / "assets.extra/tf_serving_warmup_requests").write_bytes(damage(other + own))
    assert (b"42" in servedebug.example(spec).body) == (damage(own) == own)


def test_describe_finds_facts_without_numpy_and_check_needs_no_runtime():
    script = (
        "import sys, servedebug\n"
        "models = [servedebug.describe(folder) for folder in sys.argv[1:]]\n"
        "assert models[0].signature().inputs[0].facts and 'numpy' not in sys.modules\n"
        "assert servedebug.check(b'{\"instances\": [10]}', spec=models[0]).outcome == 'rejected'\n"
        "assert not {'tensorflow', 'onnxruntime'} & set(sys.modules)\n"
    )
    folders = [SAVED_MODELS / "embed", *SAVED_MODELS.iterdir(), *GRAPHS.iterdir()]
    subprocess.run([sys.executable, "-c", script, *map(str, folders)], check=True)
