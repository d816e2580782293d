"""Splitting a request, or converting it between JSON, binary and gRPC, keeps all of it, or refuses and says why.

What is written is read back with json, NumPy and tritonclient's messages, and not with our own parsers.
"""

import json
import struct

import numpy as np
import pytest
from hypothesis import event, given, settings
from hypothesis import strategies as st
from tritonclient.grpc import service_pb2

from servedebug.check.encode import call_of, write
from servedebug.check.pipeline import Pipeline
from servedebug.core.errors import NotConvertible
from servedebug.core.options import Options
from servedebug.core.payload import Payload
from servedebug.core.wire import HEADER_LENGTH, Wire
from servedebug.send.batches import Split
from servedebug.servers.tfserving.messages import messages
from tests.support.signatures import model_with

TYPES = {"FP32": "float32", "INT8": "int8", "INT64": "int64", "UINT64": "uint64", "BOOL": "bool", "BYTES": "bytes"}
FITTING = {
    "FP32": st.floats(width=32, allow_nan=False, allow_infinity=False),
    "INT8": st.integers(-128, 127),
    "INT64": st.integers(-(2**63), 2**63 - 1),
    "UINT64": st.integers(0, 2**64 - 1),
    "BOOL": st.booleans(),
    "BYTES": st.text(max_size=4),
}
MISFITS = st.sampled_from(["5.1", None, 1.5, 300, -1])
SCALARS = st.one_of(st.booleans(), st.text(max_size=3), st.integers(-(2**63), 2**64 - 1), st.just(0.25))
PARAMETERS = st.lists(st.tuples(st.sampled_from(["tag", "trace", "é"]), SCALARS), max_size=2).map(dict)
FORMS = {"json": {}, "binary": {"compact": True}, "grpc": {"grpc": True}}


@st.composite
def requests(draw):
    rows, inputs = draw(st.integers(1, 4)), []
    for index, datatype in enumerate(draw(st.lists(st.sampled_from(list(TYPES)), min_size=1, max_size=3))):
        data = draw(st.lists(FITTING[datatype], min_size=2 * rows, max_size=2 * rows))
        if draw(st.integers(0, 9)) == 0:
            data[-1] = draw(MISFITS)
        inputs.append({"name": f"x{index}", "shape": [rows, 2], "datatype": datatype, "data": data})
        if own := draw(PARAMETERS):
            inputs[-1]["parameters"] = own
    optional = {
        "id": st.text(min_size=1, max_size=3),
        "parameters": st.builds(dict, trace=st.one_of(SCALARS, st.none())),
        "outputs": st.sampled_from([[{"name": "z"}], [{"name": "y", "parameters": {"classification": 1}}]]),
    }
    return {"inputs": inputs} | {key: draw(values) for key, values in optional.items() if draw(st.booleans())}


def values_in(data, datatype):
    if datatype != "BYTES":
        return np.frombuffer(data, TYPES[datatype]).tolist()
    values = []
    while data:
        end = 4 + struct.unpack_from("<I", data)[0]
        values.append(data[4:end].decode())
        data = data[end:]
    return values


def with_parameters(entry, parameters):
    values = {name: getattr(each, each.WhichOneof("parameter_choice")) for name, each in parameters.items()}
    return entry | {"parameters": values} if values else entry


def read_message(body):
    message = service_pb2.ModelInferRequest.FromString(body)
    root = with_parameters({"id": message.id} if message.id else {}, message.parameters)
    if message.outputs:
        root["outputs"] = [with_parameters({"name": output.name}, output.parameters) for output in message.outputs]
    root["inputs"] = [
        with_parameters({"name": each.name, "shape": list(each.shape), "datatype": each.datatype}, each.parameters)
        | {"data": values_in(data, each.datatype)}
        for each, data in zip(message.inputs, message.raw_input_contents, strict=True)
    ]
    return root


def read_back(wire):
    if wire.rpc:
        return read_message(wire.body)
    length = int(wire.header(HEADER_LENGTH) or len(wire.body))
    root, tail = json.loads(wire.body[:length]), wire.body[length:]
    for each in root["inputs"]:
        if "data" not in each:
            size = each["parameters"].pop("binary_data_size")
            each["data"], tail = values_in(tail[:size], each["datatype"]), tail[size:]
            if not each["parameters"]:
                del each["parameters"]
    return root


def as_the_model_gets_it(root):
    """JSON may write a float32 with fewer digits."""
    for each in root["inputs"]:
        if each["datatype"] == "FP32":
            each["data"] = [np.float32(value) if type(value) is float else value for value in each["data"]]
    return root


def without_text_marks(root):
    """Over gRPC, MLServer hands strings to the model as text only where the input says so."""
    for each in root["inputs"]:
        if each["datatype"] == "BYTES" and each.get("parameters", {}).get("content_type") == "str":
            del each["parameters"]["content_type"]
            if not each["parameters"]:
                del each["parameters"]


def judged(server, root, wire, url=None):
    inputs = {each["name"]: (TYPES[each["datatype"]], (-1, 2)) for each in root["inputs"]}
    pipeline = Pipeline(Options(spec=model_with(server, 8, **inputs), url=url))
    return pipeline.as_written(Payload("request", wire=wire))


def fits_every_form(root, server="triton"):
    if None in root.get("parameters", {}).values():
        return False
    parameters = [value for each in (root, *root["inputs"]) for value in each.get("parameters", {}).values()]
    if server == "mlserver" and float in map(type, parameters):  # its gRPC API has no fractions among them
        return False
    for each in root["inputs"]:
        last, dtype = each["data"][-1], TYPES[each["datatype"]]
        if "int" in dtype and not (type(last) is int and np.iinfo(dtype).min <= last <= np.iinfo(dtype).max):
            return False
        if "int" not in dtype and type(last) is not {"float32": float, "bool": bool, "bytes": str}[dtype]:
            return False
    return True


@pytest.mark.parametrize("server", ["triton", "mlserver"])
@settings(max_examples=100)
@given(root=requests(), forms=st.lists(st.sampled_from(list(FORMS)), min_size=1, max_size=3))
def test_a_conversion_keeps_everything_or_refuses(server, root, forms):
    wire = Wire(json.dumps(root).encode())
    for form in forms:
        case = judged(server, root, wire)
        try:
            wire = write(call_of(case.request)._replace(**FORMS[form]), case.target)
        except NotConvertible as refusal:
            event("refused")
            assert not fits_every_form(root, server) and refusal.problem and refusal.help
            return
        assert bool(wire.rpc) == (form == "grpc")
        written = read_back(wire)
        if server == "mlserver" and "grpc" in forms:
            without_text_marks(written)
        assert as_the_model_gets_it(written) == as_the_model_gets_it(root)


@pytest.mark.parametrize("server", ["triton", "mlserver"])
@pytest.mark.parametrize("url", ["http://127.0.0.1:9", "grpc://127.0.0.1:9"])
@settings(max_examples=30)
@given(root=requests().filter(fits_every_form), size=st.integers(1, 3))
def test_the_chunks_add_up_to_the_whole(server, url, root, size):
    case = judged(server, root, Wire(json.dumps(root).encode()), url)
    rows = root["inputs"][0]["shape"][0]
    chunks = list(Split(call_of(case.request), rows, size).chunks(case.target))
    assert [chunk.start for chunk in chunks] == list(range(0, rows, size))
    for start, stop, wire in chunks:
        inputs = [
            each | {"shape": [stop - start, 2], "data": each["data"][2 * start : 2 * stop]} for each in root["inputs"]
        ]
        chunk = read_back(wire)
        if server == "mlserver" and wire.rpc:
            without_text_marks(chunk)
        assert as_the_model_gets_it(chunk) == as_the_model_gets_it(root | {"inputs": inputs})


@given(values=st.lists(FITTING["INT64"], min_size=2, max_size=2), extras=st.booleans())
@settings(max_examples=20)
def test_a_predict_request_keeps_its_outputs_and_id_or_is_refused_as_json(values, extras):
    message = messages()["PredictRequest"](**{"output_filter": ["z"], "client_id": b"7"} if extras else {})
    tensor = message.inputs["x0"]
    tensor.dtype, tensor.tensor_content = 9, np.array(values, "int64").tobytes()
    for size in (1, 2):
        tensor.tensor_shape.dim.add(size=size)
    root = {"inputs": [{"name": "x0", "datatype": "INT64"}]}
    case = judged("tfserving", root, Wire(message.SerializeToString(), rpc="Predict"))
    call = call_of(case.request)

    again = messages()["PredictRequest"].FromString(write(call._replace(grpc=True), case.target).body)
    again.ClearField("model_spec")
    assert again == message
    if extras:
        with pytest.raises(NotConvertible, match="no place for the choice of outputs"):
            write(call, case.target)
    else:
        assert json.loads(write(call, case.target).body) == {"instances": [{"x0": values}]}
