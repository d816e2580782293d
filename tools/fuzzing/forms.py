"""Pasted scripts, tables and printed responses."""

from contextlib import suppress

import servedebug
from servedebug.core.errors import ServedebugError
from servedebug.core.model import Model, Signature, TensorSpec
from servedebug.formats.files import pasted_text
from servedebug.inputs.rewriting import Repaired, rewritten_script
from servedebug.inputs.shell import read_shell
from tools.fuzzing import with_choice_byte

_INPUTS = (
    (TensorSpec("x", "float32", (-1, 2)),),
    (TensorSpec("text", "bytes", (-1, 1)),),
    (TensorSpec("a", "int64", (-1, 1)), TensorSpec("text", "bytes", (-1,)), TensorSpec("b", "bool", (-1,), True)),
)
_MODELS = [Model("triton", "m", (Signature("default", inputs, ()),), max_batch_size=8) for inputs in _INPUTS]
_OPTIONS = ({}, {"no_header": True}, {"columns": "1,a"}, {"charset": "gbk"})


def script(data: bytes) -> None:
    """Read it, and write it back as if every part of each request had been repaired."""
    with suppress(ServedebugError):
        requests = []
        for payload in read_shell(pasted_text(data[1:]), "-"):
            after = payload.wire
            if after and not after.rpc:
                body = after.body.replace(b"x", data[:1])
                after = after._replace(body=body, path="/v2/models/m/infer", method="POST", headers={})
            requests.append(Repaired(payload, None, after))
        rewritten_script(requests)


def table_columns(data: bytes) -> None:
    choice = sum(data[:1])
    with suppress(ServedebugError):
        options = _OPTIONS[choice // 3 % 4]
        servedebug.fix(data[1:], spec=_MODELS[choice % 3], input_format="csv", unsafe=True, **options).to_dict()


def request_forms(data: bytes) -> None:
    choice = sum(data[:1])
    form = ("grpc", "perf-analyzer", "parquet")[choice // 3 % 3]
    with suppress(ServedebugError):
        servedebug.check(data[1:], spec=_MODELS[choice % 3], input_format=form)


def printed_response(data: bytes) -> None:
    with suppress(ServedebugError):
        result = servedebug.decode(data[1:])
        result.to_dict()
        str(result)


def _parquet() -> bytes:
    import pandas as pd

    return bytes(pd.DataFrame({"a": [1, 2], "text": pd.Categorical(["x", None])}).to_parquet(compression=None))


_SEEDS = {
    script: lambda: [
        b'M=m; export B=\'{"x": 1}\'\nr=$(curl -sXGET "http://u:p@<H>/v2/models/${M:-a}/infer?key=1" -d "$B" 2>&1)',
        b'cat <<EOF > a\n{"x": "$A`b`"}\nEOF\nif a; then cat a | curl -G $U --json @- -H \'Token: a\' -u a:b; fi',
        b"$ kubectl exec p -- sh -c 'curl a/b -F x=a\\;type=b --next a:1/c --data-urlencode a=x' \\\n> | jq\nx",
        b"echo $'\\x41x' | base64 -w0 | curl a/b -T - -H 'Content-Length: 3' # x",
        b'grpcurl -plaintext -d @ a:1 s/ModelInfer <<< \'{"inputs": [{"name": "x", "shape": ["1"]}]}\'',
        b'grpcurl -d \'{"modelSpec": {"version": 1}, "inputs": [{"key": "x", "value": {"dtype": 1, "floatVal": "1e3", '
        b'"boolVal": [true], "stringVal": ["eA=="]}}]}\' a:1 s/Predict',
        b'C:\\> curl ^"a/b^" ^\n -d "{""x"": %AB%}"\nPS C:\\> curl.exe a/b `\n -d \'{"x": 1}\' -H "Key: $env:A"',
    ],
    table_columns: lambda: [
        b'Title\n\n,a,text,id\n0,1,"x\r\n""y",7\n,,,\n1,2e3,z,8\n',
        b'a\ttext\n"1\tx\n2"\ty\n',
        b"sep=;\n2019;2020\n1,5;[1 2]\n;\n",
        b"text\r\r\ncaf\xe9\r\r\n\r\r\nb\r\r\n",
        b"id, a, b, label\n1, 1.234, true, NA\n2, 1.2E+11, 3, x\n",
    ],
    request_forms: lambda: [
        b'{"modelName": "m", "inputs": [{"name": "x", "shape": ["1", 2], "contents": {"fp32Contents": [1, "NaN"]}}]}',
        b'{"modelSpec": {"version": "1"}, "inputs": {"x": {"dtype": "DT_FLOAT", "floatVal": [1]}}}',
        b'{"data": [{"text": {"b64": "AgAAAGhp", "shape": [1]}, "a": [1], "x": {"content": [1, 2], "shape": [-1]}}]}',
        _parquet(),
    ],
    printed_response: lambda: [
        b'$ curl -v a/b\n* x\n< HTTP/1.1 200 OK\n< a:\n<\n{ [2 bytes data]\n{"predictions": [1]}* Closing connection 0',
        b'Response contents:\n{"modelName": "m", "outputs": [{"name": "y", "datatype": "UINT8", "shape": ["2"]}], '
        b'"rawOutputContents": ["aGk="]}\nResponse trailers',
        b'model_name:"m" outputs:{name:"y" datatype:"FP32" shape:1 contents:<fp32_contents:1>}',
        b'outputs { key: "y" value { dtype: DT_STRING tensor_shape { dim { size: 1 } } string_val: "a" } }',
        b'{"modelSpec": {}, "result": {"classifications": [{"classes": [{"label": "a", "score": 1}]}]}}',
        b"array([[b'3.500000:12:cat', b'2.250000:40']], dtype=object)",
    ],
}
SEEDS = {run: with_choice_byte(seeds, len(_MODELS) * len(_OPTIONS)) for run, seeds in _SEEDS.items()}
