"""Every command works with every server in the manual's table, which says truly where --spec is needed."""

import json
from contextlib import ExitStack
from typing import NamedTuple

import pytest

from tests.support.cli import IRIS, cli
from tests.support.mocks import answering
from tests.support.proxy import proxying
from tests.support.recordings import case_named, field
from tests.support.servers import ROOT, SAVED_MODELS

MLP = case_named("tfserving", "keras-mlp-row")
MLP_REFUSED = '{"instances": [{"feature": [1, 2, 3, 4]}]}'
IRIS_REFUSED = IRIS.replace("FP32", "TYPE_FP32")
FLOWERS, V1 = IRIS.replace("features", "flowers"), "/v1/models/declared:predict"
TOO_FEW_VALUES = """model_name: "declared"
inputs { name: "features" datatype: "FP32" shape: [2, 4] contents { fp32_contents: [1, 2, 3, 4] } }"""


class Setting(NamedTuple):
    url: str
    naming: tuple
    good: str | bytes
    faulty: str | bytes  # the server refuses it, and `fix --unsafe` repairs it
    path: str = ""


def table():
    section = (ROOT / "docs/servers.md").read_text().split("## What works where")[1].split("\n## ")[0]
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in section.splitlines() if line.startswith("| ")]
    return {row[0]: dict(zip(rows[0][1:], row[1:], strict=True)) for row in rows[1:]}


def hidden_backend(call):
    if call.method != "POST":
        return 404, {}, b""
    if b'"feature"' in call.body:
        return 400, {}, b'{"error": "JSON object: does not have named input: features"}'
    return 200, {}, field(MLP, "response")


def setting_of(server, fixture, stack):
    def message(name):
        return field(case_named("tfserving", name, "grpc"), "request")

    def hidden(path):
        return Setting(stack.enter_context(answering(hidden_backend)).url, (), MLP["body"], MLP_REFUSED, path)

    mlp, iris, declared = ("-m", "keras_mlp"), ("-m", "iris"), ("-m", "declared")
    wrong_type = IRIS.replace("FP32", "FP64")
    return {
        "Triton, HTTP": lambda: Setting(fixture("triton").url, iris, IRIS, wrong_type),
        "Triton, gRPC": lambda: Setting(fixture("triton").grpc, iris, IRIS, wrong_type),
        "TF Serving, REST": lambda: Setting(
            fixture("recorded_tfserving").url,
            mlp,
            MLP["body"],
            case_named("tfserving", "keras-mlp-double-encoded")["body"],
        ),
        "TF Serving, gRPC": lambda: Setting(
            fixture("recorded_tfserving_grpc"), mlp, message("mlp-content"), message("mlp-wrong-name")
        ),
        "BentoML 1.2+": lambda: Setting(
            fixture("bentoml").url, ("--signature", "lengths"), '{"texts": ["a"]}', '{"texts": "a"}'
        ),
        "BentoML 1.1": lambda: Setting(
            fixture("bentoml_legacy").url, ("--signature", "strict"), "[[1, 2, 3, 4]]", "[1, 2, 3, 4]"
        ),
        "MLServer, HTTP": lambda: Setting(fixture("mlserver").url, declared, IRIS, IRIS_REFUSED),
        "MLServer, gRPC": lambda: Setting(fixture("mlserver").grpc, declared, IRIS, TOO_FEW_VALUES),
        "KServe V2, HTTP": lambda: Setting(fixture("kserve").url, declared, FLOWERS, FLOWERS.replace("FP32", "float")),
        "KServe V2, gRPC": lambda: Setting(
            fixture("kserve").grpc, declared, FLOWERS, TOO_FEW_VALUES.replace("features", "flowers")
        ),
        "KServe V1": lambda: Setting(
            fixture("kserve").url, declared, '{"instances": [[1, 2, 3, 4]]}', '\ufeff{"instances": [[1, 2, 3, 4]]}', V1
        ),
        "SageMaker": lambda: hidden("/invocations"),
        "Vertex AI": lambda: hidden("/v1/projects/a/locations/b/endpoints/1:predict"),
    }[server]()


@pytest.mark.parametrize("server", table())
def test_every_command(server, request, write):
    cells = table()[server]
    with ExitStack() as stack:
        setting = setting_of(server, request.getfixturevalue, stack)
        url = setting.url + setting.path
        good, faulty = write("good", setting.good), write("faulty", setting.faulty)
        needs_spec = cli("describe", "--url", url, *setting.naming).code != 0
        naming = setting.naming + (("--spec", SAVED_MODELS / "keras_mlp") if needs_spec else ())
        target = ("--url", url, *naming)
        assert (cells["Signature from"] == "`--spec`") == needs_spec

        snapshot = cli("describe", *target, "--json").json
        assert snapshot["signatures"][0]["inputs"]
        assert (cli("check", good, *target).code, cli("check", faulty, *target).code) == (0, 1)
        assert cli("fix", faulty, *target, "--unsafe").code == 0
        assert cli("check", write("example", cli("example", *target).stdout), *target).code == 0
        outputs = cli("send", good, *target, "--json").json["outputs"]
        assert outputs[0]["data"]
        decoded = cli("decode", "--json", stdin=cli("send", good, *target, "--raw").stdout).json["outputs"]
        assert decoded[0]["shape"] == outputs[0]["shape"]
        refusal = cli("send", faulty, *target, "--force", "--json").json["error"]["message"]
        assert cli("explain", "-", "--json", stdin=refusal).json["recognized"], refusal

        old = write("old.json", json.dumps(snapshot))
        new = SAVED_MODELS / "keras_mlp" if needs_spec else url
        assert cli("diff", old, new, *setting.naming).code == 0
        assert cli("diff", SAVED_MODELS / "bert_hf", new, *(() if needs_spec else setting.naming)).code == 1

        with proxying(setting.url, *naming, "--json") as proxy:
            through = ("--url", proxy.url + setting.path, *naming, "--force")
            assert (cli("send", good, *through).code, cli("send", faulty, *through).code) == (0, 1)
            assert [report["ok"] for report in proxy.reports(2)] == [True, False]
