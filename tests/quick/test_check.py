"""What `check` reports, and how."""

import json
import os
import subprocess
import sys

import pytest

import servedebug
from tests.support.cli import IRIS, cli, entry, infer_body
from tests.support.recordings import case_named, field
from tests.support.servers import FIXTURES, ROOT, SAVED_MODELS, TRITON_MODELS, free_ports
from tools.codes_page import page

IRIS_SPEC = TRITON_MODELS / "iris"
MLP_SPEC = SAVED_MODELS / "keras_mlp"


@pytest.mark.parametrize(
    ("name", "models", "codes"),
    [
        ("bert_tf1", "tfserving", ["double-encoded"]),
        ("bert_hf", "tfserving", ["missing-input", "wrong-shape"]),
        ("intel_image_class", "triton", ["wrong-shape", "wrong-dtype", "unknown-output"]),
    ],
)
def test_worked_example(name, models, codes, monkeypatch):
    monkeypatch.chdir(FIXTURES / "examples")
    arguments = ("check", f"{name}.json", "--spec", f"../{models}/models/{name}")
    done, snapshot = cli(*arguments), FIXTURES / "examples" / f"{name}.txt"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        snapshot.write_text(done.out)
    assert (done.code, done.out, done.err) == (1, snapshot.read_text(), "")
    assert cli(*arguments, "--json").codes == codes


CAUSES = """
triton intel-no-batch wrong-shape missing-batch-dim
triton intel-nchw wrong-shape channels-first
triton nchw-hwc-no-batch wrong-shape channels-last
triton nchw-flattened wrong-shape flattened
triton nchw-gray wrong-shape channel-count
triton nchw-not-resized wrong-shape not-resized
triton nchw-nhwc-data nesting-mismatch transposed
triton nchw-base64-bytes wrong-dtype bytes-for-numbers
triton iris-extra-dim wrong-shape extra-batch-dim
triton fixed-transposed wrong-shape transposed
triton iris-over-batch batch-size over-limit
triton iris-ragged-short ragged-rows unpadded
triton shape-minus-one invalid-shape wildcard
triton dtype-type-fp32 invalid-dtype spelling
triton dtype-int-data-float wrong-dtype None
triton dtype-key-data-type wrong-envelope misspelt-key
triton data-quoted wrong-value-type quoted
triton int32-one-point-zero wrong-value-type float-in-integer
triton name-case unknown-input letter-case
triton name-tf-suffix unknown-input graph-name
triton tfs-instances wrong-envelope other-format
triton body-python-repr invalid-json python-repr
triton body-shell-ate-quotes invalid-json unquoted
triton body-truncated invalid-json truncated
triton bin-float64-bytes wrong-count float64-bytes
triton bin-size-is-count wrong-framing size-field
triton bin-no-header wrong-framing missing-header
triton text-shape-is-length wrong-count too-few
triton bert-no-batch-one wrong-shape missing-batch-dim
triton int32-wrap value-out-of-range wraps
triton data-fp32-id-precision lost-precision large-integer
triton path-no-infer wrong-url missing-verb
triton seq-id-top-level wrong-sequence no-id
tfserving bert-hf-segment-ids-name unknown-input other-name
tfserving keras-cnn-b64-into-float wrong-value-type bytes-for-numbers
tfserving keras-mlp-graph-name unknown-input graph-name
tfserving keras-mlp-name-typo unknown-input typo
tfserving keras-mlp-pandas-records unknown-input features-as-keys
tfserving keras-mlp-numpy2-scalars invalid-json python-repr
tfserving keras-mlp-windows-cmd-quotes invalid-json shell-quotes
tfserving keras-mlp-triton-body wrong-envelope other-format
tfserving keras-mlp-verb-infer wrong-url other-server
tfserving census-predict-with-feature-dicts unknown-input tf-example-expected
tfserving image-bytes-urlsafe invalid-base64 url-safe
tfserving image-bytes-bare-base64 undecoded-base64 bare-base64
tfserving multi-sig-signature-key-misspelled unknown-signature not-named
tfserving scalar-top-k-row wrong-shape scalar-in-rows
"""


@pytest.mark.parametrize("line", CAUSES.strip().splitlines())
def test_one_cause_gives_one_finding(line, recorded_triton, recorded_tfserving):
    server, name, code, cause = line.split()
    case, url = case_named(server, name), (recorded_triton if server == "triton" else recorded_tfserving).url
    report = servedebug.check(field(case, "body"), url=url + case["path"], headers=case.get("headers"))
    assert [(f.code, str(f.cause)) for f in report.findings if f.severity != "note"] == [(code, cause)]


def test_uneven_nesting_doesnt_hide_a_wrong_shape():
    report = servedebug.check(infer_body(entry("features", [4], "FP32", [[1, 2, 3], 4])), spec=IRIS_SPEC)
    assert (report.outcome, {f.code for f in report.findings}) == ("rejected", {"wrong-shape", "ragged-rows"})


def test_a_fault_in_every_row_is_counted():
    body = json.dumps({"instances": [{"tokens": [1.0, 2], "mask": [True, True]}] * 10_000})
    (finding,) = servedebug.check(body, spec=SAVED_MODELS / "seq").findings
    assert (finding.code, finding.count, finding.pointer) == ("wrong-value-type", 10_000, "/instances/0/tokens/0")


def test_the_ragged_row_is_the_one_that_misses_the_signature():
    (finding,) = servedebug.check('{"instances": [[1, 2, 3], [1, 2, 3, 4]]}', spec=MLP_SPEC).findings
    assert (finding.code, finding.pointer, finding.expected) == ("ragged-rows", "/instances/0", "4 values")


@pytest.mark.parametrize(
    ("body", "place"),
    [
        ('{"signature_name": "serve",\r\n "é": 0, "instances": [[1, null, 3, 4]]}', (2, 28)),
        ("{'instances':\n [[np.float32(1), None, 3, 4]]}", (2, 19)),
        (json.dumps('{"instances": [[1, null, 3, 4]]}'), (1, 23)),
        ('{"instances":\n [[1, null, 3, 4]]}'.encode("utf-16"), (2, 7)),
    ],
)
def test_places_are_in_characters_of_the_file_as_given(body, place):
    (finding,) = [f for f in servedebug.check(body, spec=MLP_SPEC).findings if f.code == "wrong-value-type"]
    assert ((finding.line, finding.column), finding.pointer) == (place, "/instances/0/1")


NEEDS_NO_SIGNATURE = [
    ('{"instances": [[1, 2,]]}', "invalid-json"),
    ('{"instances": 3}', "wrong-envelope"),
    (infer_body(entry("x", [1, 3], "FP32", [1, 2])), "wrong-count"),
    ("{nonsense", "invalid-json"),
]


@pytest.mark.parametrize(("body", "code"), NEEDS_NO_SIGNATURE)
def test_faults_that_need_no_signature(body, code):
    offline = cli("check", "-", "--no-model", "--json", stdin=body)
    unreachable = cli("check", "-", "--url", f"127.0.0.1:{free_ports(1)[0]}", "--json", stdin=body)
    assert (offline.code, set(offline.codes)) == (1, {code})
    assert (unreachable.code, set(unreachable.codes), unreachable.json["error"]["code"]) == (
        3,
        {code},
        "connection-failed",
    )


def test_without_a_signature_nothing_is_called_accepted():
    done = cli("check", "-", "--no-model", "--json", stdin=IRIS)
    assert (done.code, done.json["outcome"]) == (0, "uncertain")


def test_strict_and_ignore():
    arguments, body = ("check", "-", "--spec", IRIS_SPEC), IRIS.replace("5.0", "NaN")
    assert [
        cli(*arguments, *more, stdin=body).code for more in ([], ["--strict"], ["--strict", "--ignore", "non-finite"])
    ] == [0, 1, 0]
    assert 'Did you mean "non-finite"' in cli(*arguments, "--ignore", "nonfinite", stdin=body).err


def test_several_payloads_share_a_fetch_and_give_the_highest_code(recorded_triton, write, tmp_path):
    good, bad = write("good.json", IRIS), write("bad.json", IRIS.replace("FP32", "FP64"))
    recorded_triton.calls.clear()
    done = cli("check", good, tmp_path / "absent.json", bad, "--url", recorded_triton.url, "-m", "iris", "--json")
    assert (done.code, [document["ok"] for document in done.documents]) == (2, [True, False, False])
    assert [call.path for call in recorded_triton.calls] == ["/v2", "/v2/models/iris", "/v2/models/iris/config"]
    quiet = cli("check", good, bad, "--spec", IRIS_SPEC, "--quiet")
    assert "good.json" not in quiet.out and "bad.json" in quiet.out


def test_github_annotations(write):
    path = write("a,b.json", IRIS.replace("FP32", "FP64"))
    line = cli("check", path, "--spec", IRIS_SPEC, "--format", "github").out
    assert (
        line.startswith(f"::error file={str(path).replace(',', '%2C')},line=1,col=63,title=wrong-dtype::")
        and line.count("\n") == 1
    )


def test_the_signature_flag_doesnt_pretend_that_the_body_names_it():
    body = '{"instances": ["a"]}'
    report = servedebug.check(body, spec=SAVED_MODELS / "text", signature="pair")
    assert (report.outcome, report.findings[0].code) == ("uncertain", "unknown-signature")


@pytest.mark.parametrize(("version", "outcome"), [("2.51.0", "accepted"), ("2.73.0", "rejected"), (None, "uncertain")])
def test_rules_that_depend_on_the_version(version, outcome, write):
    spec = write("spec.json", json.dumps(servedebug.describe(IRIS_SPEC).to_dict() | {"server_version": version}))
    body = json.dumps(json.loads(IRIS) | {"outputs": [{"name": "echo"}] * 2})
    assert servedebug.check(body, spec=spec).outcome == outcome


def test_heavy_modules_stay_off_the_start_up_path(recorded_triton, write):
    def imported(*arguments):
        code = (
            "import sys; from servedebug.cli.main import run; assert not run(sys.argv[1:]); "
            "print(*sys.modules, file=sys.stderr)"
        )
        return set(
            subprocess.run(
                [sys.executable, "-c", code, *arguments], capture_output=True, text=True, check=True
            ).stderr.split()
        )

    heavy = {"tensorflow", "grpc", "pyarrow", "requests", "aiohttp", "jsonschema", "tritonclient"}
    assert not imported("describe", SAVED_MODELS / "census") & (heavy | {"numpy"})
    assert not imported("check", write("a.json", '{"instances": [[1, 2, 3, 4]]}'), "--spec", MLP_SPEC) & heavy
    assert not imported("check", write("b.json", IRIS), "--url", recorded_triton.url, "-m", "iris") & (
        heavy - {"requests"} | {"google.protobuf", "servedebug.graphs.walker", "servedebug.check.repair.engine"}
    )


def test_the_page_of_codes_is_current():
    assert (ROOT / "docs/codes.md").read_text() == page(), "run `make docs`"


def test_an_unnamed_input_is_not_quoted_as_a_name():
    done = cli("check", "-", "--no-model", "--json", stdin='{"instances": [[1, 2], [3]]}')
    assert done.json["findings"][-1]["message"].startswith("the rows of the input differ")
