"""What `check` finds inside a SavedModel's graph."""

import base64
import io
import json
import pickle
import time

import numpy as np
import pytest
from PIL import Image

import servedebug
from servedebug.graphs.values import input_value
from servedebug.graphs.walker import follow
from tests.support.cli import cli
from tests.support.recordings import field, recorded
from tests.support.saved_models import Callee, SavedModel, Type, encoder
from tests.support.servers import FIXTURES, SAVED_MODELS

GRAPHS = FIXTURES / "tfserving-graphs/models"


def check(spec, **inputs):
    return servedebug.check(json.dumps({"inputs": inputs}).encode(), spec=spec)


def refusal(report):
    assert report.outcome == "rejected", str(report)
    (finding,) = [finding for finding in report.findings if finding.severity == "error"]
    return finding


def tokens(ids, weights=None):
    return {"ids": ids, "weights": weights or [[1.0] * len(row) for row in ids], "label": [0] * len(ids)}


@pytest.mark.parametrize("recording", ["tfserving", "tfserving-graphs"])
def test_the_recorded_failures_inside_the_graph_are_caught_and_no_answer_is_called_one(recording):
    models, inside, caught = {}, 0, 0
    for case in recorded(recording):
        folder = FIXTURES / recording / "models" / str(case["model"])
        if not folder.is_dir() or case.get("headers") or (case["status"] != 200 and case["decidable"]):
            continue
        if folder not in models:
            models[folder] = servedebug.describe(str(folder))
        url = "http://127.0.0.1:9" + case["path"]
        if "/versions/" in url or "/labels/" in url:
            continue
        outcome = servedebug.check(field(case, "body"), spec=models[folder], url=url).outcome
        assert case["status"] != 200 or outcome != "rejected", case["id"]
        inside += case["status"] != 200
        caught += outcome == "rejected"
    assert inside > 30 and caught >= 0.95 * inside


def test_an_id_past_the_table_is_placed_and_counted(tmp_path):
    finding = refusal(check(encoder(tmp_path), **tokens([[1, 2, 3], [4, 30, -1]])))
    assert (finding.tensor, finding.pointer, finding.count) == ("ids", "/inputs/ids/1/1", 2)
    assert "the id 30" in finding.message and "0 to 29" in finding.message


def test_a_sequence_past_the_positions_is_blamed_on_its_length_and_not_on_an_id(tmp_path):
    assert check(encoder(tmp_path), **tokens([list(range(16))])).outcome == "accepted"
    finding = refusal(check(encoder(tmp_path), **tokens([list(range(20))])))
    assert (finding.cause, finding.expected, finding.actual) == ("too-long", "at most 16", "20")


def test_independent_faults_are_all_reported(tmp_path):
    report = check(encoder(tmp_path), **tokens([[99] * 17]))
    assert {finding.cause for finding in report.findings} == {"id-out-of-range", "too-long"}


def test_inputs_that_must_agree_are_both_named(tmp_path):
    finding = refusal(check(encoder(tmp_path), **tokens([[1, 2, 3]], [[1.0, 1.0]])))
    assert finding.code == "inputs-disagree" and '"ids"' in finding.message and '"weights"' in finding.message


def test_a_size_that_only_the_graph_fixes(tmp_path):
    model = SavedModel()
    spec = model.save(tmp_path, y=model.op("MatMul", model.input("x", "float32", [-1, -1]), model.weights(4, 2)))
    assert check(spec, x=[[1, 2, 3, 4]]).findings == []
    assert refusal(check(spec, x=[[1, 2, 3]])).expected == "[-1, 4]"


def test_the_place_of_an_id_survives_slices_and_transposes(tmp_path):
    model = SavedModel()
    turned = model.op("Transpose", model.input("x", "int32", [-1, 3]), model.constant([1, 0]))
    spec = model.save(tmp_path, y=model.embed(model.op("Unpack", turned, num=3) + ":2", 5))
    assert check(spec, x=[[9, 9, 1], [9, 9, 4]]).outcome == "accepted"
    assert refusal(check(spec, x=[[9, 9, 1], [9, 9, 9]])).pointer == "/inputs/x/1/2"
    assert servedebug.describe(spec).signature().inputs[0].facts is None  # the range is one column's alone


def test_a_wrong_shape_that_runs_is_said_to_run_and_stays_an_error(tmp_path):
    model = SavedModel()
    spec = model.save(tmp_path, y=model.op("Relu", model.input("x", "float32", [-1, 4])))
    report = check(spec, x=[[1, 2, 3]])
    assert (report.outcome, report.ok) == ("accepted", False)
    assert "The graph runs with this shape" in report.findings[0].help


def test_a_confirmed_finding_keeps_its_repair():
    report = servedebug.check(b'{"instances": [[[1, 2, 3, 4]]]}', spec=str(SAVED_MODELS / "keras_mlp"))
    assert (refusal(report).code, refusal(report).fix) == ("wrong-shape", "safe")


def test_an_unknown_operation_gives_no_verdict(tmp_path):
    model = SavedModel()
    spec = model.save(tmp_path, y=model.embed(model.op("Novel", model.input("x", "int32", [-1, 2])), 5))
    assert check(spec, x=[[99, 99]]).outcome == "accepted"
    assert check(spec, x=[[1, 1, 1]]).outcome == "uncertain"


@pytest.mark.parametrize(("op", "outcomes"), [("Identity", ["accepted", "rejected"]), ("Novel", ["accepted"] * 2)])
def test_a_branch_counts_only_when_it_is_certain_to_be_taken(tmp_path, op, outcomes):
    model = SavedModel()
    branches = {
        "then_branch": model.function("small", 1, lambda nodes, ids: [nodes.embed(ids, 5)]),
        "else_branch": model.function("large", 1, lambda nodes, ids: [nodes.embed(ids, 500)]),
    }
    choice = model.op(op, model.input("small", "bool", []))
    spec = model.save(tmp_path, y=model.op("If", choice, model.input("x", "int32", [-1]), **branches))
    assert [check(spec, x=[99], small=small).outcome for small in (False, True)] == outcomes


def test_a_function_that_xla_compiles_gives_no_verdict(tmp_path):
    model = SavedModel()
    function = model.function("f", 1, lambda nodes, ids: [nodes.embed(ids, 5)])
    call = model.op("PartitionedCall", model.input("x", "int32", [-1]), f=function, _XlaMustCompile=True)
    assert check(model.save(tmp_path, y=call), x=[99]).outcome == "accepted"


def test_only_what_the_requested_outputs_need_counts(tmp_path):
    model = SavedModel()
    function = model.function("f", 1, lambda nodes, ids: [nodes.embed(ids, 500), nodes.embed(ids, 5)])
    call = model.op("PartitionedCall", model.input("x", "int32", [-1]), f=function)
    described = servedebug.describe(model.save(tmp_path, wide=call, narrow=f"{call}:1"))
    plan = described.graph.plan(described.signature())
    inputs = {"x": input_value("x", "int32", (1,), np.array([99], "int32"))}
    assert [len(follow(plan, inputs, asked).failures) for asked in (["wide"], ["narrow"], [])] == [0, 1, 1]


def test_a_failed_assertion_names_the_value_that_decided_it(tmp_path):
    model = SavedModel()
    ages = model.input("age", "float32", [-1])
    holds = model.op("All", model.op("GreaterEqual", ages, model.constant(0, "float32")), model.constant([0]))
    guard = model.op("Assert", holds, model.constant(b"an age can't be negative", object))
    finding = refusal(check(model.save(tmp_path, y=model.op("Identity", ages, f"^{guard}")), age=[3, -4, 5]))
    assert finding.pointer == "/inputs/age/1" and "-4" in finding.message and "can't be negative" in finding.message


@pytest.mark.parametrize(
    ("dtype", "text", "outcome"),
    [
        ("float32", "2.5", "accepted"),
        ("float32", "nan", "accepted"),
        ("float32", "2,5", "rejected"),
        ("float32", "", "rejected"),
        ("int32", "2.0", "rejected"),
        ("int32", "3000000000", "rejected"),
        ("int64", "3000000000", "accepted"),
    ],
)
def test_a_number_parser(tmp_path, dtype, text, outcome):
    model = SavedModel()
    spec = model.save(tmp_path, y=model.op("StringToNumber", model.input("x", "bytes", [-1]), out_type=Type(dtype)))
    report = check(spec, x=["1", text])
    assert report.outcome == outcome
    assert [finding.pointer for finding in report.findings] == ["/inputs/x/1"] * (outcome == "rejected")


def test_a_string_that_a_lookup_turns_into_a_bad_id():
    finding = refusal(check(str(GRAPHS / "recommender"), user_id=["u1", "U2"]))
    assert (finding.cause, finding.pointer) == ("not-in-vocabulary", "/inputs/user_id/1") and '"u0"' in finding.help


def test_a_value_that_a_keras_lookup_asserts_against():
    row = {"age": [[30.0]] * 2, "city": [["lima"]] * 2, "plan": [[30], [15]], "weekday": [[1]] * 2}
    finding = refusal(check(str(GRAPHS / "k3_tabular"), **row))
    assert finding.pointer == "/inputs/plan/1/0" and "vocabulary" in finding.help


@pytest.mark.parametrize(("file", "samples"), [("words.txt", ("cat", "dog")), ("../secret.txt", None)])
def test_a_vocabulary_file_is_read_only_from_the_models_assets(tmp_path, file, samples):
    model = SavedModel()
    table, path = model.op("HashTableV2"), model.op("Placeholder")
    model.on_loading(model.op("InitializeTableFromTextFileV2", table, path, key_index=-2, value_index=-1))
    model.meta_graph.asset_file_def.add(filename=file).tensor_info.name = f"{path}:0"
    ids = model.op("LookupTableFindV2", table, model.input("x", "bytes", [-1]), model.constant(-1, "int64"))
    spec = model.save(tmp_path, y=model.embed(ids, 2))
    (tmp_path / "assets").mkdir()
    (tmp_path / "assets" / file).write_bytes(b"cat\r\ndog\r\n")
    facts = servedebug.describe(spec).signature().inputs[0].facts
    assert (facts and facts.known_values) == samples
    assert check(spec, x=["dog"]).outcome == "accepted"
    assert check(spec, x=["cow"]).outcome == ("rejected" if samples else "accepted")


def picture(format):
    file = io.BytesIO()
    Image.effect_noise((16, 16), 50).convert("RGB").save(file, format)
    return file.getvalue()


def b64(data):
    return {"b64": base64.b64encode(data).decode()}


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (b64(picture("BMP")), "BMP"),
        (b64(b""), "empty"),
        (b64(picture("JPEG")[:-20]), "cut short"),
        (b64(picture("PNG"))["b64"], "base64"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_bytes_that_the_image_decoder_does_not_take(value, words):
    good = [b64(picture(format)) for format in ("JPEG", "PNG", "GIF")]
    assert check(str(SAVED_MODELS / "image_bytes"), image_bytes=good).findings == []
    finding = refusal(check(str(SAVED_MODELS / "image_bytes"), image_bytes=[*good, value]))
    assert finding.pointer == "/inputs/image_bytes/3" and words in finding.message
    assert "ignore this" not in finding.help


@pytest.mark.parametrize(
    ("release", "outcome", "ok"), [("2.19.1", "rejected", False), (None, "uncertain", True), ("2.20", "accepted", True)]
)
def test_webp_is_refused_only_by_a_release_known_to_be_old(release, outcome, ok):
    body = json.dumps({"instances": [b64(picture("WEBP"))]}).encode()
    report = servedebug.check(body, spec=str(SAVED_MODELS / "image_bytes"), server_version=release)
    assert (report.outcome, report.ok) == (outcome, ok)


def test_base64_text_is_no_fault_where_the_graph_decodes_it(tmp_path):
    model = SavedModel()
    spec = model.save(tmp_path, y=model.op("DecodeBase64", model.input("x", "bytes", [-1])))
    assert check(spec, x=["YWJjZGVmZ2g="]).findings == []
    assert refusal(check(spec, x=["YWJj+GVmZ2g="])).pointer == "/inputs/x/0"


@pytest.mark.parametrize(
    ("pixel", "causes"), [(0.5, ["scaled-twice"]), (-1.7, ["scaled-twice"]), (127.5, []), (0.0, [])]
)
def test_pixels_that_would_be_scaled_twice(pixel, causes):
    report = check(str(GRAPHS / "k3_cnn"), image=[[[[pixel] * 3] * 10] * 10])
    assert report.outcome == "accepted" and [finding.cause for finding in report.findings] == causes


def _endless_loop(model, x):
    test = model.function("always", 1, lambda nodes, x: [nodes.constant(True, "bool")])
    return model.op("While", x, cond=test, body=model.function("same", 1, lambda nodes, x: [x]))


def _endless_calls(model, x):
    def twice(nodes, x):
        return [nodes.op("AddV2", *(nodes.op("PartitionedCall", x, f=Callee("f")) for _ in range(2)))]

    return model.op("PartitionedCall", x, f=model.function("f", 1, twice))


def _cycle(model, x):
    return model.op("AddV2", x, model.op("Identity", "AddV2_2"))


def _squaring_sizes(model, x):
    for _ in range(100):
        x = model.op("Tile", x, model.op("Shape", x, out_type=Type("int64")))
    return x


@pytest.mark.parametrize("build", [_endless_loop, _endless_calls, _cycle, _squaring_sizes])
def test_a_graph_without_end_costs_a_moment_and_gives_no_verdict(tmp_path, build):
    model = SavedModel()
    spec = model.save(tmp_path, y=build(model, model.input("x", "float32", [3])))
    started = time.process_time()
    assert check(spec, x=[1, 2]).outcome == "uncertain"
    assert time.process_time() - started < 3


def test_a_described_model_still_pickles_and_keeps_its_graph(tmp_path):
    model = pickle.loads(pickle.dumps(servedebug.describe(encoder(tmp_path))))
    assert check(model, **tokens([[30]])).outcome == "rejected"


@pytest.mark.parametrize(("model", "body", "said"), [("embed", "[1]", True), ("keras_mlp", "[[1, 2, 3, 4]]", False)])
def test_a_live_server_hides_the_graph_and_we_say_so_where_it_matters(recorded_tfserving, model, body, said):
    request = f'{{"instances": {body}}}'
    live = cli("check", "-", "--url", recorded_tfserving.url, "--model", model, "--strict", stdin=request)
    assert live.code == 0 and ("--spec" in live.out) == said
    assert "--spec" not in cli("check", "-", "--spec", SAVED_MODELS / model, stdin=request).out
