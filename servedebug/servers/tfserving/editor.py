"""Repairs to a REST body, and to a PredictRequest."""

from typing import Any

from servedebug.core.repairs import Path
from servedebug.core.request import Feed, Request, Tensor
from servedebug.core.wire import Wire
from servedebug.formats.json.nested import nest
from servedebug.servers.editing import CannotRepair, Editor
from servedebug.servers.tfserving.selection import KEY


class RestEditor(Editor):
    def write(self, tensor: Tensor | None, feed: Feed) -> None:
        if self.request.form != "rows":
            super().write(tensor, feed)
            return
        named = None in self.request.container
        rows = self.peek(("instances",))
        name = str(tensor.data[-1]) if tensor and named else feed.name
        if named and isinstance(feed.data, list) and len(feed.data) == len(rows):
            for row, value in zip(rows, feed.data):
                row[name] = value
            return
        columns = {key: [row[key] for row in rows] for key in rows[0]} if named and rows else {}
        columns[name] = feed.data
        lengths = {len(data) if isinstance(data, list) else 0 for data in columns.values()}
        if len(lengths) > 1 or 0 in lengths:  # rows can't hold this
            self.tree["instances"] = columns if named else feed.data
            self.move(("instances",), ("inputs",))
            self.request.form, self.request.container = "columns", ("inputs",)
        else:
            self.tree["instances"] = [dict(zip(columns, row)) for row in zip(*columns.values())] if named else feed.data


class MessageEditor(Editor):
    def __init__(self, wire: Wire, request: Request) -> None:
        from servedebug.servers.tfserving.rpc import message_of

        super().__init__(wire, request)
        self._message = message_of(wire)

    def put(self, path: Path, value: Any) -> None:
        if path != (KEY,):
            raise CannotRepair
        self._message.model_spec.signature_name = value

    def read(self, tensor: Tensor) -> Any:
        if tensor.values is None or tensor.shape is None or tensor.dtype is None:
            raise CannotRepair
        return nest(tensor.values.array(tensor.dtype).tolist(), tensor.shape)

    def write(self, tensor: Tensor | None, feed: Feed) -> None:
        from servedebug.servers.tfserving.tensor_proto import fill

        fill(self._message.inputs[feed.name], feed)

    def only_gains_a_batch(self, tensor: Tensor, shape: tuple[int, ...]) -> bool:
        return False  # a message has no brackets

    def rename(self, tensor: Tensor, name: str) -> None:
        self._message.inputs[name].CopyFrom(self._message.inputs[tensor.label])
        self.drop(tensor)

    def drop(self, tensor: Tensor) -> None:
        del self._message.inputs[tensor.label]

    def wire(self) -> Wire:
        return self.original._replace(body=self._message.SerializeToString(deterministic=True))
