"""Errors as libraries raise them, as their source spells them, or as public reports quote them."""

import pytest

import servedebug

LLM = "[TensorRT-LLM][ERROR] Assertion failed: "

# The text, the code of its first cause, and words of that cause's message or help.
TEXTS = [
    # PyTorch and TensorRT
    ("does not match the length of the desired ordering of dimensions i.e. input.dim() = 2", "wrong-shape", "rank"),
    ("ValueError: LSTM: Expected input to be 2D or 3D, got 4D instead", "wrong-shape", "rank"),
    ("input.size(-1) must be equal to input_size. Expected 3, got 4", "wrong-shape", "takes 3 as the last"),
    (
        "Given normalized_shape=[3], expected input with shape [*, 3], but got input of size[1, 4]",
        "wrong-shape",
        "got [1, 4]",
    ),
    ("Kernel size: (5 x 5). Kernel size can't be greater than actual input size", "wrong-shape", "too small"),
    ("DefaultCPUAllocator: can't allocate memory: you tried to allocate 9 bytes.", "batch-size", "out of memory"),
    ("Could not run 'torchvision::nms' with arguments from the 'CUDA' backend.", "model-unavailable", "CPU build"),
    ("dimensions not compatible for elementwise. Condition '==' violated: 5376 != 4725.", "inputs-disagree", "stride"),
    # scikit-learn and pandas
    ("Expected a 2-dimensional container but got <class 'pandas.Series'> instead.", "wrong-shape", "flat list"),
    ("Found array with 0 sample(s) (shape=(0, 2)) while a minimum of 1 is required", "wrong-shape", "no samples"),
    ("dtype='numeric' is not compatible with arrays of bytes/strings.", "wrong-value-type", "is text"),
    ("KeyError: \"['age'] not in index\"", "unknown-input", "columns"),
    # Language models
    (LLM + "The number of encoder tokens (900) exceeds the limit value (512)", "too-large", "900 tokens"),
    (LLM + "max_context_len <= mMaxContextLength (/src/plugin.cpp:249)", "too-large", "built for"),
    (LLM + "MPI size 1 != TP size 2 * PP size 1", "model-unavailable", "number of GPUs"),
    (LLM + "Invalid tensor name: decoder_input_lengths (/src/request.h:269)", "model-unavailable", "another release"),
    ("OverflowError: number too small to fit in target type", "model-failed", "negative id"),
    (
        "Batch size > 1 requires the tensorrt_llm backend to be using decoupled transaction policy",
        "batch-size",
        "one prompt",
    ),
    # Triton
    (
        "'get_response_sender' function must be called only when the model is using the decoupled transaction policy.",
        "model-failed",
        "disagree",
    ),
    (
        "incompatible constructor arguments. The following argument types are supported: "
        "1. c_python_backend_utils.InferenceResponse(output_tensors: List[c_python_backend_utils.Tensor])",
        "model-failed",
        "calls InferenceResponse()",
    ),
    ("Poll failed for model directory 'e': unexpected platform type 'ensemble' for e", "config-backend", "built with"),
    ("unable to load model 'm', TensorRT backend supports only GPU device", "model-unavailable", "kind: KIND_GPU"),
    ("Unable to get blob property for file at as://a/b/m:404", "model-unavailable", "object store"),
    ('{"error":"failed to run model \'m_0_cpu"}', "model-failed", "inside the model"),
    ("in ensemble 'e', unexpected deadlock, at least one output is not set", "model-failed", "only some outputs"),
    # TF Serving
    ('details = "tensor parsing error: image"', "wrong-count", 'of "image" don'),
    ("Batched output tensor has 0 dimensions", "model-failed", "each output"),
    ("Session was not created with a graph before Run()!", "bad-model-file", "empty"),
    ("Error: Unknown: 1 servable(s) did not become available", "model-unavailable", "whole log"),
    ("Unexpected code Response{protocol=http/1.1, code=400, message=Bad Request, url=u}", "unchecked", "in the body"),
    # BentoML, KServe and MLServer
    ("Failed to import service \"service:Words\": No module named 'service'", "model-unavailable", "--working-dir"),
    ("Failed to import module \"service\": No module named 'torch'", "model-unavailable", 'imports "torch"'),
    ('Attribute "svc" not found in module "service".', "model-unavailable", "MODULE:NAME"),
    ("AttributeError: 'Runner' object has no attribute 'predict'", "model-failed", "signatures="),
    ("Exception happened in API function: predict() missing 1 required argument", "model-failed", "missing 1"),
    ("fail to locate model file for model iris under dir /mnt/models", "model-unavailable", "storageUri"),
    ('{"error":"Model with name iris:predict does not exist."}', "wrong-method", "POST"),
    ("orjson.JSONDecodeError: Input is a zero-length, empty document: line 1 column 1", "invalid-json", "empty"),
    ('Invalid input. One of "instances" and "inputs" must be specified', "wrong-envelope", "no other key"),
    # Other wordings of errors whose sample is beside their pattern
    ("`contents` must be scalar but got shape[104]", "wrong-shape", "[104]"),
    ("TensorRT EP could not build Execution Context for fused node: a", "bad-model-file", "TensorRT"),
    ("TritonPythonModel class doesn't exist in /models/a/1/model.py", "model-unavailable", "exactly that name"),
    ("configuration expects 3 inputs, model provides at most 2", "model-mismatch", "file has 2"),
    ("Exception: Missing model file with extension '.json'", "model-unavailable", "storageUri"),
]


@pytest.mark.parametrize(("text", "code", "words"), TEXTS, ids=[text[-50:] for text, _, _ in TEXTS])
def test_the_first_cause(text, code, words):
    first = servedebug.explain(text).causes[0]
    assert first.code == code and words in f"{first.message} {first.help}"


@pytest.mark.parametrize("text", ["Invalid tensor name: images", "ValueError: Expected batch dimension to be 1."])
def test_words_that_many_programs_use_are_not_taken_for_one_backends(text):
    assert not servedebug.explain(text).recognized
