"""The process that holds an ONNX file or a SavedModel: the only code that imports TensorFlow or onnxruntime.

It answers each question with a status and its detail. The first question names the runtime and the model; each later
one is a signature's name, the inputs and the outputs wanted.
"""

from typing import Any

import numpy as np

from servedebug.running import channel

Arrays = dict[str, Any]


class Unfit(Exception):
    """We can't put the question to the runtime as a server would."""


def _require_all(needed: list[str], inputs: Arrays) -> None:
    absent = [name for name in needed if name not in inputs]
    if absent:
        raise Unfit(f"the graph also needs {', '.join(absent)}, which the request doesn't hold")


class SavedModel:
    def __init__(self, folder: str) -> None:
        import tensorflow as tf

        self._session = tf.compat.v1.Session(graph=tf.Graph())
        with self._session.graph.as_default():
            self._signatures = tf.compat.v1.saved_model.loader.load(self._session, ["serve"], folder).signature_def

    def run(self, signature_name: str, inputs: Arrays, wanted: list[str]) -> Arrays:
        from tensorflow.core.protobuf import config_pb2

        signature = self._signature(signature_name)
        _require_all(list(signature.inputs), inputs)
        feeds = [self._tensor_name(signature.inputs, name) for name in inputs]
        fetches = [self._tensor_name(signature.outputs, name) for name in wanted]
        arrays = [self._typed(feed, array) for feed, array in zip(feeds, inputs.values())]
        # Session.run compares shapes with the placeholders'. TF Serving makes a callable, which doesn't.
        call = self._session._make_callable_from_options(config_pb2.CallableOptions(feed=feeds, fetch=fetches))
        return {name: self._plain(output) for name, output in zip(wanted, call(*arrays))}

    def _signature(self, name: str) -> Any:
        # A server without signature names runs the default one.
        for candidate in (name, "serving_default"):
            if candidate in self._signatures:
                return self._signatures[candidate]
        raise Unfit(f"it has no signature named {name}")

    def _tensor_name(self, tensors: Any, name: str) -> str:
        if name not in tensors or not tensors[name].name:
            raise Unfit(f"its signature has no dense tensor named {name}")
        return str(tensors[name].name)

    def _typed(self, feed: str, array: Any) -> Any:
        return array.astype(self._session.graph.get_tensor_by_name(feed).dtype.as_numpy_dtype)

    def _plain(self, output: Any) -> Any:
        """An array that the parent can unpickle without TensorFlow."""
        if isinstance(output, bytes):
            return np.array(output, object)
        if output.dtype.name == "bfloat16":
            return np.asarray(output, np.float32)
        return np.asarray(output)


class OnnxFile:
    def __init__(self, path: str) -> None:
        import onnxruntime

        self._session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        self._session.disable_fallback()

    def run(self, signature_name: str, inputs: Arrays, wanted: list[str]) -> Arrays:
        session = self._session
        _require_all([entry.name for entry in session.get_inputs() if entry.type.startswith("tensor")], inputs)
        types = {entry.name: entry.type for entry in session.get_inputs() + session.get_overridable_initializers()}
        feeds = {name: self._typed(name, array, types.get(name)) for name, array in inputs.items()}
        return {name: self._plain(output) for name, output in zip(wanted, session.run(wanted, feeds))}

    def _typed(self, name: str, array: Any, declared: str | None) -> Any:
        if declared is None or not declared.startswith("tensor(") or "bfloat16" in declared:
            raise Unfit(f"onnxruntime takes no NumPy array for {name}")
        element = declared.removeprefix("tensor(").removesuffix(")")
        if element != "string":
            return array.astype("float32" if element == "float" else element)
        try:
            # Given bytes, onnxruntime would pass on their repr.
            return np.array([item.decode() for item in array.flat], object).reshape(array.shape)
        except UnicodeDecodeError:
            raise Unfit(f"onnxruntime takes only UTF-8 text from Python, and {name} holds other bytes") from None

    def _plain(self, output: Any) -> Any:
        if not isinstance(output, np.ndarray):  # a sequence or a map
            items = np.empty(len(output or ()), object)
            for index, item in enumerate(output or ()):
                items[index] = item
            return items
        if output.dtype == object:
            return np.array([item.encode() for item in output.flat], object).reshape(output.shape)
        return output


def main() -> None:
    questions, answers = channel.take_over_standard_streams()
    model: SavedModel | OnnxFile | None = None
    while True:
        try:
            question = channel.read(questions)
        except EOFError:
            channel.leave()
        answer: tuple[str, Any]
        try:
            if model is None:
                runtime, path = question
                model = SavedModel(path) if runtime == "tensorflow" else OnnxFile(path)
                answer = ("loaded", None)
            else:
                answer = ("ran", model.run(*question))
        except Unfit as reason:
            answer = ("unfit", str(reason))
        except Exception as error:
            answer = ("failed", str(getattr(error, "message", error)))
        channel.write(answers, ("done", answer))
