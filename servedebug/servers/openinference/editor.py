"""Repairs to an `inputs` list and the binary data behind it."""

from typing import Any

from servedebug.core import dtypes
from servedebug.core.request import Feed, Request, Tensor
from servedebug.core.values import FLOAT, INT
from servedebug.core.wire import CONTENT_ENCODING, CONTENT_TYPE, HEADER_LENGTH, Wire, merged
from servedebug.formats.json.literal import plain
from servedebug.formats.json.nested import flattened, gather, nest
from servedebug.servers.editing import CannotRepair, Editor
from servedebug.servers.openinference.datatypes import SPELLINGS
from servedebug.servers.openinference.encode import BINARY_HEADERS, store
from servedebug.servers.openinference.framing import binary_size


class EntryEditor(Editor):
    def __init__(self, wire: Wire, request: Request, binary_extension: bool) -> None:
        super().__init__(wire, request)
        self._tail = bytes(request.tail)
        self._can_pack = binary_extension or wire.rpc is not None

    def _splice(self, index: int, data: bytes) -> None:
        """Replace an entry's bytes; call it before the entry's size changes."""
        sizes = [binary_size(entry) or 0 for entry in self.peek(self.request.container)] + [0]
        start = sum(sizes[:index])
        self._tail = self._tail[:start] + data + self._tail[start + sizes[index] :]

    def read(self, tensor: Tensor) -> Any:
        if tensor.values is None:
            raise CannotRepair
        if tensor.values.typed:
            leaves = tensor.values.array(tensor.dtype or tensor.values.natural_dtype()).tolist()
        else:
            data = self.get(tensor.data)
            if tensor.values.ragged or tensor.shape is None:
                return data
            leaves = flattened(data)
        return leaves if tensor.shape is None else nest(leaves, tensor.shape)

    def write(self, tensor: Tensor | None, feed: Feed) -> None:
        entries = self.peek(self.request.container)
        index = tensor.entry[-1] if tensor else len(entries)
        assert isinstance(index, int)
        entry = entries[index] if tensor else {"name": feed.name}
        stored, packed = store(feed, self._can_pack, binary_size(entry) is not None or self.original.rpc is not None)
        self._splice(index, packed or b"")
        if packed is None:
            if binary_size(entry) is not None:
                raise CannotRepair
            if tensor and tensor.values and len(tensor.values.shape) > 1 and feed.dtype != "bytes":
                stored["data"] = feed.data  # it came nested, so it stays nested
            if gather(stored["data"]).ragged:
                del stored["shape"]  # rows of different lengths imply none
            if feed.dtype in dtypes.HALVES and self._can_pack:
                raise CannotRepair
        else:
            entry.pop("data", None)
            stored["parameters"] = (entry.get("parameters") or {}) | stored["parameters"]
        entry.update({key: value for key, value in stored.items() if key != "shape" or plain(entry.get(key)) != value})
        if not tensor:
            entries.append(entry)

    def reshape(self, tensor: Tensor, shape: tuple[int, ...]) -> None:
        self.put(tensor.field("shape"), list(shape))
        values = tensor.values
        if values is None or values.typed or len(values.shape) < 2:
            return  # flat data suits any shape
        if self.only_gains_a_batch(tensor, shape):
            self.wrap(tensor.data)
        else:
            self.put(tensor.data, nest(flattened(self.get(tensor.data)), shape))

    def relabel(self, tensor: Tensor, dtype: str) -> bool:
        values = tensor.values
        if values is None or values.typed or dtype in dtypes.HALVES:
            return False
        written_alike = {INT, FLOAT} if dtypes.is_float(dtype) else {INT}
        if not (dtypes.is_float(dtype) or dtypes.is_int(dtype)) or not values.present <= written_alike:
            return False
        self.put(tensor.field("datatype"), SPELLINGS[dtype])
        return True

    def set_parameter(self, name: str, value: Any) -> None:
        self.put(("parameters", name), value)

    def rename(self, tensor: Tensor, name: str) -> None:
        self.put(tensor.field("name"), name)

    def drop(self, tensor: Tensor) -> None:
        index = tensor.entry[-1]
        assert isinstance(index, int)
        self._splice(index, b"")
        # Emptied and not removed, so that the other tensors' paths stay right.
        self.peek(self.request.container)[index] = None

    def wire(self) -> Wire:
        inputs = self.tree.get("inputs") if isinstance(self.tree, dict) else None
        if isinstance(inputs, list) and self.request.form == "entries":
            inputs[:] = [entry for entry in inputs if entry is not None]
        if self.original.rpc:
            from servedebug.servers.openinference.rpc import route_of, to_message

            message = to_message(plain(self.tree), self._tail, route_of(self.original))
            return self.original._replace(body=message.body)
        edited = self.json()
        changes: dict[str, str | None] = {CONTENT_ENCODING: None}
        if self._tail or self.original.header(HEADER_LENGTH) is not None:
            changes[HEADER_LENGTH] = str(len(edited.body))
            if self.original.header(HEADER_LENGTH) is None and self.original.header(CONTENT_TYPE):
                changes |= BINARY_HEADERS
        return edited._replace(body=edited.body + self._tail, headers=merged(self.original.headers, changes))
