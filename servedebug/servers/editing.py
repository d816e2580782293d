"""A request opened for repair: what is edited is written anew, and every other byte stays as it is.

A large array stays a span of the body, a Block, until an edit reaches into it.
"""

from dataclasses import replace
from typing import Any

from servedebug.core.repairs import Path
from servedebug.core.request import Feed, Request, Tensor
from servedebug.core.shapes import Shape
from servedebug.core.wire import CONTENT_ENCODING, Wire, merged
from servedebug.formats.json.document import Document
from servedebug.formats.json.literal import Editable, opened, with_blocks_opened
from servedebug.formats.json.nested import flattened, nest


class CannotRepair(Exception):
    """A repair doesn't apply after all. The finding remains, and the others go ahead."""


class Editor:
    """Tensors as keys of a JSON object. Other layouts override how one is stored."""

    def __init__(self, wire: Wire, request: Request) -> None:
        self.original = wire
        self.request = replace(request)  # an edit may change its layout
        self.tree: Any = None
        if isinstance(request.source, Document) and request.source.readable:
            self._json = Editable(request.source)
            self.tree = self._json.load()

    def slots(self, path: Path, create: bool = False) -> list[tuple[Any, Any]]:
        """Each container and key that a path names."""
        self.tree = opened(self.tree)
        slots = _slots_in([self.tree], path[0])
        for part in path[1:]:
            holders = []
            for holder, key in slots:
                if create and isinstance(holder, dict):
                    holder.setdefault(key, {})
                holder[key] = opened(holder[key])
                holders.append(holder[key])
            slots = _slots_in(holders, part)
        return slots

    def get(self, path: Path) -> Any:
        """The value at a path, to be read or changed in place. A path through every row gives a list."""
        if not path:
            self.tree = with_blocks_opened(self.tree)
            return self.tree
        found = []
        for holder, key in self.slots(path):
            holder[key] = with_blocks_opened(holder[key])
            found.append(holder[key])
        return found if None in path else found[0]

    def peek(self, path: Path) -> Any:
        """The one value at a path, with its large arrays still closed."""
        if not path:
            return self.tree
        ((holder, key),) = self.slots(path)
        return holder[key]

    def put(self, path: Path, value: Any) -> None:
        if not path:
            self.tree = value
            return
        for holder, key in self.slots(path, create=True):
            holder[key] = value

    def wrap(self, path: Path, key: str | None = None) -> None:
        """Put a value inside a list, or inside an object under `key`."""
        value = self.peek(path)
        self.put(path, [value] if key is None else {key: value})

    def move(self, path: Path, to: Path | None) -> None:
        for holder, key in self.slots(path):
            if not isinstance(holder, dict) or key not in holder:
                continue
            if to is None:
                del holder[key]
            elif to and to[:-1] == path[:-1]:
                _rename(holder, key, to[-1])
            else:
                self.put(to, holder.pop(key))

    def read(self, tensor: Tensor) -> Any:
        """Nested lists of the tensor's shape, with each value as it was written."""
        data = self.get(tensor.data)
        if tensor.declared and tensor.shape is not None:
            return nest(flattened(data), tensor.shape)
        return data

    def write(self, tensor: Tensor | None, feed: Feed) -> None:
        self.put(tensor.data if tensor else (*self.request.container, feed.name), feed.data)

    def reshape(self, tensor: Tensor, shape: Shape) -> None:
        if self.only_gains_a_batch(tensor, shape):
            self.wrap(tensor.data)
        else:
            self.write(tensor, Feed(tensor.label, nest(flattened(self.read(tensor)), shape), tensor.dtype))

    def only_gains_a_batch(self, tensor: Tensor, shape: Shape) -> bool:
        """Whether one more pair of brackets gives the tensor this shape."""
        values = tensor.values
        return values is not None and not values.ragged and None not in tensor.data and shape == (1, *values.shape)

    def relabel(self, tensor: Tensor, dtype: str) -> bool:
        """Change a tensor's declared type, if that leaves its values as they are. Says whether it did."""
        return False

    def rename(self, tensor: Tensor, name: str) -> None:
        self.move(tensor.data, (*tensor.data[:-1], name))

    def drop(self, tensor: Tensor) -> None:
        self.move(tensor.data, None)

    def set_parameter(self, name: str, value: Any) -> None:
        """Give the request a parameter, where its form has them."""
        raise CannotRepair

    def json(self) -> Wire:
        """The original request, with the edited JSON alone as its body."""
        body, blocks = self._json.written(self.tree)
        return self.original._replace(body=body, blocks=blocks)

    def wire(self) -> Wire:
        return self.json()._replace(headers=merged(self.original.headers, {CONTENT_ENCODING: None}))


def _slots_in(holders: list[Any], part: str | int | None) -> list[tuple[Any, Any]]:
    if part is None:
        return [(holder, index) for holder in holders if isinstance(holder, list) for index in range(len(holder))]
    return [(holder, part) for holder in holders]


def _rename(holder: dict[Any, Any], key: Any, name: Any) -> None:
    """The key keeps its place among the others."""
    if name in holder:
        raise CannotRepair
    keys, values = list(holder), list(holder.values())
    keys[keys.index(key)] = name
    holder.clear()
    holder.update(zip(keys, values))
