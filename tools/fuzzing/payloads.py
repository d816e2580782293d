"""Requests in each form, responses, and printed signatures."""

import json
from contextlib import suppress
from pathlib import Path

import servedebug
from servedebug.formats.json.document import Document
from servedebug.formats.json.strict import json_line
from servedebug.servers.tfserving.cli_text import read_cli_text
from tools.fuzzing import with_choice_byte

FIXTURES = Path(__file__).parents[2] / "fixtures"
_TRITON = [
    ("all_types", "infer"),
    ("optional_inputs", "infer"),
    ("session_ragged", "infer"),
    ("stateful", "infer"),
    ("word_stream", "generate"),
]
_TFSERVING = [
    ("keras_mlp", "predict"),
    ("seq", "predict"),
    ("image_bytes", "predict"),
    ("census", "classify"),
    ("census", "predict"),
]
TARGETS = [
    *(
        {"spec": servedebug.describe(FIXTURES / "triton/models" / name), "url": f"fuzz.invalid/v2/models/{name}/{verb}"}
        for name, verb in _TRITON
    ),
    *(
        {
            "spec": servedebug.describe(FIXTURES / "tfserving/models" / name),
            "url": f"fuzz.invalid/v1/models/{name}:{verb}",
        }
        for name, verb in _TFSERVING
    ),
    {"spec": servedebug.describe(FIXTURES / "triton/models/iris"), "server": "mlserver"},
    *(
        {"spec": servedebug.describe(FIXTURES / "bentoml/schema.json"), "signature": api}
        for api in ("matrix", "order", "lengths")
    ),
]  # each has a spec, so nothing is ever contacted


def _check_and_fix(data: bytes, **options) -> None:
    """The first byte picks the model."""
    target = TARGETS[data[0] % len(TARGETS)] | options if data else TARGETS[0]
    with suppress(servedebug.ServedebugError):
        report = servedebug.check(data[1:], **target)
        json_line(report.to_dict())
        str(report)
        servedebug.fix(data[1:], unsafe=True, **target)


def json_body(data: bytes) -> None:
    with suppress(servedebug.UsageError):
        document = Document(data[1:])
        if document.readable:
            json.loads(document.clean.decode("utf-8", "surrogateescape"))
        assert all(0 <= flaw.offset <= len(document.source) for flaw in document.flaws)
    _check_and_fix(data, input_format="json")


def framing(data: bytes) -> None:
    length = str(data.rfind(b"}]}") + 2)
    _check_and_fix(data, input_format="json", headers={"Inference-Header-Content-Length": length})


def python_literal(data: bytes) -> None:
    _check_and_fix(data, input_format="py")


def curl(data: bytes) -> None:
    if b"@" not in data and b"-T" not in data and b"upload" not in data:  # which would read this machine's files
        _check_and_fix(data, input_format="curl")


def table(data: bytes) -> None:
    _check_and_fix(data, input_format="csv")


def message(data: bytes) -> None:
    _check_and_fix(data, input_format="grpc", url=None)


def cli_text(data: bytes) -> None:
    model = read_cli_text(data[1:].decode(errors="replace"))
    if model:
        json_line(model.to_dict())


def response(data: bytes) -> None:
    with suppress(servedebug.ServedebugError):
        result = servedebug.decode(data[1:], top=2 if data[:1] < b"\x80" else None)
        json_line(result.to_dict())
        str(result)


def _recorded(name: str, key: str) -> list[bytes]:
    import base64

    rows = [
        json.loads(line)
        for server in ("triton", "tfserving")
        for line in (FIXTURES / server / f"{name}.jsonl").open(encoding="utf-8")
    ]
    fields = [
        base64.b64decode(row[f"{key}_b64"]) if row.get(f"{key}_b64") else (row.get(key) or "").encode() for row in rows
    ]
    return [field for field in fields if len(field) < 700]


_CLI_TEXT = b"""MetaGraphDef with tag-set: 'serve' contains the following SignatureDefs:
signature_def['serving_default']:
    inputs['x'] tensor_info:
        dtype: DT_FLOAT
        shape: (-1, 4)
        name: x:0
  Method name is: tensorflow/serving/predict
"""
_SEEDS = {
    json_body: lambda: [
        *_recorded("cases", "body"),
        b'{"order": {"item": "a", "quantity": 1}, "x": [[1]], "texts": ["a"]}',
    ],
    framing: lambda: [body for body in _recorded("cases", "body") if b"binary_data_size" in body],
    python_literal: lambda: [
        b"{'features': array([[1., -2., nan, 4.]], dtype=float32), 'user_id': (np.int64(1), True), 'text': "
        b"[b'a', None]}",
        b"x = {'instances': [dict(tokens=[1], mask=np.array([True]))], 'item_id-list': [[1], []]}",
    ],
    curl: lambda: [
        b"curl -sXPOST 'http://a.invalid/v1/models/m:predict' \\\n -H \"A: "
        b"$B\" -u a:b --data-raw $'{\\x22instances\\x22: [1]}' <<E\n1\nE",
        b'C:\\> curl.exe ^"a.invalid:1/v2/models/m/infer^" ^\n -d "{""inputs"": []}" | jq',
    ],
    table: lambda: [
        b'title\n\n,features,user_id\n0,"[1, 2]",3\n',
        b"sep=;\na;b;c;d\n1,5;2;NA;true\n",
        b"item_id-list,in_bytes\n[1],a\n",
    ],
    message: lambda: _recorded("grpc", "request"),
    cli_text: lambda: [_CLI_TEXT],
    response: lambda: _recorded("cases", "response") + _recorded("grpc", "response"),
}
SEEDS = {run: with_choice_byte(seeds, len(TARGETS)) for run, seeds in _SEEDS.items()}
