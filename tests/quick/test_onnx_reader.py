"""The ONNX reader, against the onnx package."""

import io
import pickle
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from servedebug.core.dtypes import SIZES
from servedebug.core.errors import UsageError
from servedebug.formats.onnx.model import BadOnnx, parse_onnx, read_onnx
from servedebug.formats.onnx.outline import outline
from tests.support.onnx_models import build, encoder, save

NUMBER_TYPES = [dtype for dtype in SIZES if not dtype.startswith(("bfloat", "complex"))]


def parsed(model):
    return parse_onnx(model.SerializeToString())


def identity(**initializers):
    return build("(float[N] x) => (float[N] y) { y = Identity(x) }", **initializers)


def test_sizes_are_read_with_their_names():
    model = build("(float[batch, 3, ?] a, string b, int64[] c, bool[0, 7] d) => (float[batch, 3, ?] y) { y = Relu(a) }")
    model.graph.input[3].type.tensor_type.shape.dim[1].dim_value = -1
    assert [value[:5] for value in parsed(model).inputs] == [
        ("a", "tensor", "float32", (-1, 3, -1), ("batch", None, None)),
        ("b", "tensor", "bytes", (), None),
        ("c", "tensor", "int64", None, None),
        ("d", "tensor", "bool", (0, -1), None),
    ]


def test_types_that_are_no_tensors_are_spelt_out():
    model = build("(optional(float[2]) x) => (seq(map(int64, float)) y, z) { y, z = custom.Op(x) }")
    read = parsed(model)
    assert [(value.kind, value.dtype, value.type_text) for value in read.inputs + read.outputs] == [
        ("optional", None, "optional(float32)"),
        ("sequence", None, "sequence(map(int64, float32))"),
        (None, None, "unknown"),
    ]


@pytest.mark.parametrize(("ir_version", "overridable"), [(3, []), (4, ["w"])])
def test_an_input_with_an_initializer_is_not_required(ir_version, overridable):
    model = build("(float[2] x, float[2] w) => (float[2] y) { y = Add(x, w) }", w=(2,))
    model.ir_version = ir_version
    assert [value.name for value in parsed(model).inputs] == ["x"]
    assert [value.name for value in parsed(model).overridable_inputs] == overridable


def test_nodes_and_opsets_match_the_onnx_package():
    model = encoder(vocabulary=5000, positions=600)
    model.opset_import[0].domain = "ai.onnx"
    read = parsed(model)
    assert read.opsets[""] == 17
    for ours, theirs in zip(read.graph.nodes, model.graph.node, strict=True):
        assert (ours.op, ours.inputs, ours.outputs) == (theirs.op_type, tuple(theirs.input), tuple(theirs.output))
        assert ours.attributes == {each.name: helper.get_attribute_value(each) for each in theirs.attribute}
    assert {name: constant.shape for name, constant in read.graph.initializers.items()} == {
        tensor.name: tuple(tensor.dims) for tensor in model.graph.initializer
    }
    assert read.graph.initializers["word_table"].items is None
    assert read.graph.initializers["position_ids"].items == tuple(range(600))


@pytest.mark.parametrize("dtype", NUMBER_TYPES)
@pytest.mark.parametrize("raw", [True, False])
def test_small_constants_are_read_in_both_encodings(dtype, raw):
    array = np.array([[0, 1, -3], [100, 2**40, -(2**40)]]).astype("int8" if dtype == "float16" else "int64")
    array = array.astype(dtype)
    kind = helper.np_dtype_to_tensor_dtype(array.dtype)
    model = identity()
    model.graph.initializer.append(helper.make_tensor("c", kind, array.shape, array.tobytes() if raw else array, raw))
    constant = parsed(model).graph.initializers["c"]
    assert (constant.dtype, constant.shape, constant.items) == (dtype, (2, 3), tuple(array.flat))


def test_values_that_do_not_fill_the_shape_are_unknown():
    model = identity(c=[1, 2, 3])
    model.graph.initializer[0].dims[0] = 1 << 40
    assert parsed(model).graph.initializers["c"].items is None


class CountingFile(io.BytesIO):
    bytes_read = 0

    def read(self, size=-1):
        data = super().read(size)
        self.bytes_read += len(data)
        return data


def test_weights_are_skipped_wherever_they_are():
    weights = numpy_helper.from_array(np.zeros((500, 500), np.float32), "w")
    listed = helper.make_tensor("listed", TensorProto.FLOAT, [100_000], [0.0] * 100_000)
    branch = helper.make_graph([helper.make_node("Constant", [], ["w"], value=weights)], "branch", [], [], [weights])
    model = identity(table=np.zeros(100_000, np.int64))
    model.graph.initializer.append(listed)
    model.graph.node.append(helper.make_node("If", ["x"], ["z"], then_branch=branch, else_branch=branch))
    model.graph.node.append(helper.make_node("Trees", ["x"], ["t"], nodes_values=[0.5] * 100_000, n_targets=2))
    file = CountingFile(model.SerializeToString())
    outline(file)
    assert file.bytes_read < 5000

    graph = parsed(model).graph
    assert [constant.shape for constant in graph.constants()] == [(100_000,)] * 2 + [(500, 500)] * 4
    assert graph.nodes[-1].attributes == {"n_targets": 2, "nodes_values": None}


def test_external_files_are_listed_with_their_sizes(tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(encoder(), path, save_as_external_data=True, location="weights.bin", size_threshold=256)
    assert read_onnx(str(path)).external_files() == {"weights.bin": (tmp_path / "weights.bin").stat().st_size}


@pytest.mark.parametrize(
    ("data", "cause", "words"),
    [
        (b"", "empty", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "lfs-pointer", "git lfs pull"),
        (b"\n<!DOCTYPE html><html>", "not-onnx", "web page"),
        (pickle.dumps({"weights": [1]}), "not-onnx", "pickle"),
        (b"Entry not found", "not-onnx", "isn't an ONNX file"),
        (b"\x08\x08", "no-graph", "no ONNX graph"),
        (encoder().SerializeToString()[:2000], "cut-off", "it has 2,000 bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_model_gets_its_cause(data, cause, words):
    with pytest.raises(BadOnnx, match=words) as raised:
        parse_onnx(data)
    assert raised.value.cause == cause


def test_a_cut_file_is_refused_where_the_onnx_package_refuses_it():
    data = encoder().SerializeToString()
    for size in [*range(1, 40), *range(40, len(data), 97), *range(len(data) - 60, len(data))]:
        try:
            theirs = onnx.load_from_string(data[:size]).HasField("graph")
        except Exception:
            theirs = False
        try:
            ours = bool(parse_onnx(data[:size]))
        except BadOnnx:
            ours = False
        assert ours == theirs, size


def test_the_limit_counts_the_graph_and_not_the_weights(monkeypatch):
    monkeypatch.setenv("SERVEDEBUG_MAX_FILE_BYTES", "5000")
    model = encoder(vocabulary=10_000)
    assert parsed(model).outputs[0].name == "logits"
    model.doc_string = "x" * 6000
    with pytest.raises(UsageError, match="SERVEDEBUG_MAX_FILE_BYTES"):
        parsed(model)


def test_the_signature_needs_neither_onnx_nor_numpy(tmp_path):
    code = (
        "import sys; from servedebug.formats.onnx.model import read_onnx; read_onnx(sys.argv[1]).inputs;"
        "print([name for name in ('onnx', 'numpy') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code, save(encoder(), tmp_path)], text=True) == "[]\n"
