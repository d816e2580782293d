"""Responses of every kind, against the recordings and tritonclient."""

import numpy as np
import pytest
import requests
import tritonclient.grpc
import tritonclient.http
from tritonclient.utils import InferenceServerException, triton_to_np_dtype

import servedebug
from servedebug.servers.openinference.datatypes import DTYPES


def extremes(datatype):
    dtype = triton_to_np_dtype(datatype)
    if datatype == "BYTES":
        return np.array([b"", "héllo".encode(), b"0"], object)
    if datatype == "BOOL":
        return np.array([True, False])
    if "INT" in datatype:
        return np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, np.iinfo(dtype).max - 1], dtype)
    return np.array([0.1, -2.5e-3, 6e4, np.nan, -np.inf]).astype(dtype)


ENCODINGS = [
    (name, how)
    for name in DTYPES
    for how in ("json", "binary", "gzip", "grpc")
    if how != "json" or name not in ("FP16", "BF16")
]


@pytest.mark.parametrize(("datatype", "encoding"), ENCODINGS)
def test_values_equal_tritonclients(datatype, encoding, triton):
    model, name, output = (
        ("bf16_echo", "values", "values")
        if datatype == "BF16"
        else ("all_types", f"in_{datatype.lower()}", f"out_{datatype.lower()}")
    )
    module, url = (tritonclient.grpc, triton.grpc) if encoding == "grpc" else (tritonclient.http, triton.url)
    array = extremes(datatype)
    inputs = [module.InferInput(name, list(array.shape), datatype).set_data_from_numpy(array)]
    outputs = [
        module.InferRequestedOutput(output, **({} if encoding == "grpc" else {"binary_data": encoding != "json"}))
    ]
    with module.InferenceServerClient(url.partition("://")[2]) as client:
        result = client.infer(model, inputs, outputs=outputs)
    decoded = [servedebug.decode(result), servedebug.send(inputs, outputs=outputs, url=url, model=model)]
    if encoding != "grpc":
        body, length = tritonclient.http.InferenceServerClient.generate_request_body(inputs, outputs)
        headers = {
            "Inference-Header-Content-Length": str(length),
            "Accept-Encoding": "gzip" if encoding == "gzip" else "identity",
        }
        decoded.append(
            servedebug.decode(
                requests.post(f"{url}/v2/models/{model}/infer", data=body, headers=headers, stream=True).raw.read()
            )
        )
    expected = result.as_numpy(output)
    for each in decoded:
        assert each.outputs[0].dtype == DTYPES[datatype]
        if datatype == "BYTES":
            assert [text.encode() for text in each[output]] == [
                item if isinstance(item, bytes) else item.encode() for item in expected
            ]
        else:
            np.testing.assert_array_equal(
                each[output], expected.astype("float32") if datatype == "BF16" else expected, strict=True
            )


def test_a_tritonclient_exception(triton):
    with (
        tritonclient.http.InferenceServerClient(triton.url.removeprefix("http://")) as client,
        pytest.raises(InferenceServerException) as caught,
    ):
        client.infer("iris", [])
    assert (
        servedebug.decode(caught.value).causes[0].code
        == servedebug.explain(caught.value).causes[0].code
        == "missing-input"
    )
