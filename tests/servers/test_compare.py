"""`compare`, photos and labels, against a real Triton."""

import re
from itertools import combinations

import numpy as np
import pytest
import requests
from PIL import Image

import servedebug
from tests.support import servers
from tests.support.cli import cli, entry, infer_body
from tests.support.pictures import SCALINGS, photo_path, pixels_of

MODELS = servers.FIXTURES / "compare/models"
CAT = photo_path("chelsea.png")


@pytest.fixture(scope="module")
def server():
    with servers.triton(repository=MODELS) as running:
        yield running


def answered(server, model):
    """How many requests Triton has run for a model."""
    versions = requests.get(f"{server.url}/v2/models/{model}/stats", timeout=10).json()["model_stats"]
    return sum(version["inference_stats"]["success"]["count"] for version in versions)


def prepared(*mistakes, scaling="imagenet"):
    """photo_net's inputs, as a client with these mistakes makes them."""
    pixels = pixels_of("chelsea.png", 16)
    if "bgr" in mistakes:
        pixels = pixels[..., ::-1]
    if "scale" in mistakes:
        pixels = pixels * 255  # as if never divided
    image = SCALINGS["unit" if "normalize" in mistakes else scaling](pixels)
    image = image.reshape(3, 16, 16) if "layout" in mistakes else image.transpose(2, 0, 1)
    sizes = [np.float32([[0.45]]), np.float32([[0.3]])]
    width, height = reversed(sizes) if "swap" in mistakes else sizes
    return {"image": image[None], "width": width, "height": height}


KINDS = ["bgr", "scale", "normalize", "layout", "swap"]


@pytest.mark.parametrize("mistakes", [*combinations(KINDS, 1), *combinations(KINDS, 2)], ids="+".join)
def test_find_cause_names_each_mistake_and_each_pair(server, mistakes):
    scaling = "unit" if "scale" in mistakes and "normalize" not in mistakes else "imagenet"
    right, wrong = prepared(scaling=scaling), prepared(*mistakes, scaling=scaling)
    expected = servedebug.send(right, url=server.url, model="photo_net")
    found = servedebug.compare(expected, "photo_net", payload=wrong, url=server.url, find_cause=True)
    assert not found.ok
    assert sorted(change.partition(":")[0] for change in found.reproduced_by) == sorted(mistakes)

    scope = {"np": np, **wrong}
    exec(found.to_dict()["search"]["code"], scope)
    assert all(np.allclose(scope[name], right[name], atol=1e-4) for name in right)


def test_find_cause_names_nothing_for_other_weights_and_keeps_to_what_it_announced(server, tmp_path):
    np.savez(tmp_path / "cat.npz", **prepared())
    before = answered(server, "photo_net")
    versions = ("--old-version", 1, "--new-version", 2)
    arguments = ("photo_net", "photo_net", *versions, "--url", server.url, "--payload", tmp_path / "cat.npz")
    done = cli("compare", *arguments, "--find-cause", "--json")
    assert (done.code, done.json["reproduced_by"], done.json["outputs"][0]["cause"]) == (1, None, None)
    announced = int(re.match(r"--find-cause may send up to (\d+) requests", done.err)[1])
    assert answered(server, "photo_net") - before == done.json["search"]["requests"] == announced <= 50


def test_find_cause_says_what_nearly_reproduces_an_answer(server):
    expected = servedebug.send(prepared(), url=server.url, model="photo_net")["scores"] + np.float32([0.01, 0, 0, 0])
    found = servedebug.compare(expected, "photo_net", payload=prepared("layout"), url=server.url, find_cause=True)
    assert found.reproduced_by is None
    assert "transposing the channels" in str(found)
    assert found.to_dict()["search"]["closest"] == ["layout:transpose"] and "About as close" not in str(found)


def test_find_cause_has_nothing_to_find_where_the_answers_agree(server):
    found = servedebug.compare(server.url, server.grpc, model="photo_net", payload=prepared(), find_cause=True)
    assert (found.ok, found.reproduced_by) == (True, [])


@pytest.mark.parametrize("arguments", [("stateful",), ("stateful", "stateful", "--find-cause")])
def test_a_sequence_model_is_left_alone(triton, write, arguments):
    payload = write("step.json", cli("example", "stateful", "--url", triton.url).stdout)
    before = answered(triton, "stateful")
    for given in ((), ("--payload", payload)):
        done = cli("compare", *arguments, *given, "--url", triton.url)
        assert done.code == 2 and "sequence model" in done.err
    assert answered(triton, "stateful") == before


@pytest.mark.parametrize(("model", "cause"), [("photo_net", None), ("row_mixer", "mixes-rows"), ("dropout", "random")])
def test_one_side(server, model, cause):
    done = cli("compare", model, "--url", server.url, "--json")
    assert (done.code, done.json["outputs"][0]["cause"]) == (int(cause is not None), cause)
    assert "seed" in done.json["notes"][0]


def test_one_row_is_enough_to_catch_a_model_that_mixes_rows(server):
    found = servedebug.compare("row_mixer", payload=np.float32([[1, 2, 3]]), url=server.grpc)
    assert found.outputs[0].cause == "mixes-rows"


def test_one_row_is_enough_to_catch_a_model_that_ignores_it(server):
    row = np.float32([[1, 2, 3]])
    found = servedebug.compare(np.float32([[0.5, 0.1, 0.4]]), "frozen", payload=row, url=server.url)
    assert (found.outputs[0].cause, found.outputs[0].message[:9]) == ("ignores-input", "B ignores")


def test_two_versions_with_one_signature(triton):
    done = cli("compare", "versioned", "--old-version", 1, "--new-version", 2, "--url", triton.url)
    assert done.code == 1 and "B is A times 2," in done.out


def test_each_payload_is_converted_for_each_side_and_gets_a_line(server, write):
    payloads = [
        write("v2.json", infer_body(entry("x", [1, 3], "FP32", [1, 2, 3]))),
        write("rows.json", '{"instances": [[1, 2, 3], [4, 5, 7]]}'),
        write("other-name.json", '{"inputs": {"dense_input": [[1, 2, 3]]}}'),
        write("table.csv", "1,2,3\n4,5,7\n"),
    ]
    flags = [part for payload in payloads for part in ("--payload", payload)]
    done = cli("compare", server.url, server.grpc, "-m", "row_mixer", *flags, "--json")
    assert done.code == 0, done.err
    assert [document["outputs"][0]["total"] for document in done.documents] == [3, 6, 3, 6]


def test_a_payload_over_the_batch_limit_goes_in_chunks(server):
    rows = np.arange(60, dtype=np.float32).reshape(20, 3)
    found = servedebug.compare(server.url, server.grpc, model="frozen", payload=rows)
    assert (found.ok, found.outputs[0].total, found.findings) == (True, 60, [])
    with pytest.raises(servedebug.UsageError, match="batch limit"):
        servedebug.compare(rows, "frozen", payload=rows, url=server.url, find_cause=True)


def test_a_payload_with_errors_is_reported_and_not_sent(server):
    with pytest.raises(servedebug.RequestError, match="wrong-shape"):
        servedebug.compare("frozen", "dropout", payload=np.float32([[1, 2]]), url=server.url)


@pytest.mark.parametrize("port", ["url", "grpc"])
def test_photos_get_the_servers_labels(server, port):
    scores = servedebug.send({"image": prepared()["image"]}, url=server.url, model="photo_net")["scores"][0]
    best = ["north", "east", "south", "west"][scores.argmax()]
    before = answered(server, "photo_net")
    target = ("--url", getattr(server, port), "-m", "photo_net")
    done = cli("send", CAT, CAT, *target, "--normalize", "imagenet", "--top", 2, "--json")
    for document in done.documents:
        (output,) = document["outputs"]
        assert np.allclose(output["data"], scores, atol=1e-5)
        assert output["top"][0][0]["label"] == best
    assert (len(done.documents), answered(server, "photo_net") - before) == (2, 3)


def test_labels_on_disk_cost_no_request(server):
    before = answered(server, "photo_net")
    with Image.open(CAT) as image:
        result = servedebug.send(image, url=server.url, spec=MODELS / "photo_net", normalize="unit", top=4)
    assert {entry.label for entry in result.outputs[0].top[0]} == {"north", "east", "south", "west"}
    assert answered(server, "photo_net") - before == 1


def test_find_cause_from_a_photo(server):
    expected = servedebug.send(CAT, url=server.url, model="photo_net", normalize="unit", bgr=True)
    found = servedebug.compare(expected, "photo_net", payload=CAT, normalize="unit", url=server.url, find_cause=True)
    assert found.reproduced_by == ["bgr"]


def test_rows_that_are_any_json_are_sent_one_at_a_time_too(bentoml):
    found = servedebug.compare(bentoml.url, signature="lengths", payload={"texts": ["a", "bcd", "ef"]})
    assert found.ok and "in a batch as alone (3 values" in found.outputs[0].message
