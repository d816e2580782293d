"""Write small SavedModels node by node, without TensorFlow."""

import struct

import numpy as np

from servedebug.core.request import Feed
from servedebug.formats.tf_record import checksum
from servedebug.servers.tfserving.datatypes import NUMBER_OF
from servedebug.servers.tfserving.messages import messages
from servedebug.servers.tfserving.tensor_proto import fill


class Type(str):
    """An attribute that names a data type."""


class Callee(str):
    """An attribute that names a function."""


class Dims(tuple):
    """An attribute that is a shape."""


def _set_shape(message, shape):
    message.SetInParent()
    for size in shape:
        message.dim.add(size=size)


def _set_attribute(attribute, value):
    if isinstance(value, np.ndarray):
        fill(attribute.tensor, Feed("", value, "bytes" if value.dtype == object else value.dtype.name))
    elif isinstance(value, Type):
        attribute.type = NUMBER_OF[value]
    elif isinstance(value, Callee):
        attribute.func.name = value
    elif isinstance(value, Dims):
        _set_shape(attribute.shape, value)
    elif isinstance(value, list):
        attribute.list.i.extend(value)
    else:
        setattr(attribute, {bool: "b", int: "i", bytes: "s"}[type(value)], value)


class Nodes:
    """The nodes of a graph or a function. Each method returns its node's name."""

    def __init__(self, nodes):
        self._nodes = nodes

    def op(self, op, *inputs, **attributes):
        node = self._nodes.add(name=f"{op}_{len(self._nodes)}", op=op, input=inputs)
        for name, value in attributes.items():
            _set_attribute(node.attr[name], value)
        return node.name

    def constant(self, value, dtype="int32"):
        return self.op("Const", value=np.array(value, dtype))

    def weights(self, *shape):
        return self.op("VariableV2", dtype=Type("float32"), shape=Dims(shape))

    def embed(self, ids, rows):
        return self.op("Gather", self.weights(rows, 4), ids)

    def length_of(self, tensor):
        return self.op("Unpack", self.op("Shape", tensor), num=2) + ":1"


class SavedModel(Nodes):
    def __init__(self):
        self._message = messages()["SavedModel"]()
        self.meta_graph = self._message.meta_graphs.add()
        self.meta_graph.meta_info_def.tags.append("serve")
        self._graph = messages()["GraphDef"]()
        super().__init__(self._graph.node)

    def input(self, name, dtype, shape):
        node = self.op("Placeholder")
        info = self.meta_graph.signature_def["serving_default"].inputs[name]
        info.name, info.dtype = f"{node}:0", NUMBER_OF[dtype]
        _set_shape(info.tensor_shape, shape)
        return node

    def function(self, name, arguments, body):
        """`body` gets the function's nodes and its arguments, and returns its results."""
        definition = self._graph.library.function.add()
        definition.signature.name = name
        names = [definition.signature.input_arg.add(name=f"in_{place}").name for place in range(arguments)]
        for place, result in enumerate(body(Nodes(definition.node_def), *names)):
            definition.ret[definition.signature.output_arg.add(name=f"out_{place}").name] = result
        return Callee(name)

    def on_loading(self, node):
        self.meta_graph.signature_def["__saved_model_init_op"].outputs["op"].name = node

    def serialized(self, **outputs):
        for name, node in outputs.items():
            info = self.meta_graph.signature_def["serving_default"].outputs[name]
            info.name, info.dtype = node, NUMBER_OF["float32"]
        self.meta_graph.graph_def = self._graph.SerializeToString()
        return self._message.SerializeToString()

    def save(self, folder, **outputs):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "saved_model.pb").write_bytes(self.serialized(**outputs))
        return str(folder)


def encoder(folder, vocabulary=30, positions=16):
    """A transformer's first layer, and an input that it never reads."""
    model = SavedModel()
    ids, mask = model.input("ids", "int32", [-1, -1]), model.input("weights", "float32", [-1, -1])
    model.input("label", "int32", [-1])
    places = model.op("Range", model.constant(0), model.length_of(ids), model.constant(1))
    summed = model.op("AddV2", model.embed(ids, vocabulary), model.embed(places, positions))
    return model.save(folder, y=model.op("Mul", summed, model.op("ExpandDims", mask, model.constant(-1))))


def warm_up_file(*feeds, signature=""):
    """A TFRecord file of one predict request."""
    request = messages()["PredictRequest"]()
    request.model_spec.signature_name = signature
    for feed in feeds:
        fill(request.inputs[feed.name], feed)
    log = messages()["PredictionLog"]()
    log.predict_log.request = request.SerializeToString()
    record = log.SerializeToString()
    length = struct.pack("<Q", len(record))
    return length + struct.pack("<I", checksum(length)) + record + struct.pack("<I", checksum(record))
