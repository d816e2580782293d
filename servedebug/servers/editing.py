"""A request opened for repair: tensors are read and written, and the rest stays as it is."""

from typing import Any

from servedebug.core.repairs import Path
from servedebug.core.request import Feed, Request, Tensor
from servedebug.core.wire import CONTENT_ENCODING, Wire, merged
from servedebug.readers.document import Document
from servedebug.readers.literal_json import load_literal, rewrite
from servedebug.readers.nested import flattened, nest


class CannotRepair(Exception):
    """A repair doesn't apply after all. The finding remains, and the others go ahead."""


class Editor:
    """Tensors as keys of a JSON object. Other layouts override how one is stored."""

    def __init__(self, wire: Wire, request: Request) -> None:
        self.original, self.request = wire, request
        document = request.source
        self.tree: Any = None
        if isinstance(document, Document) and document.readable:
            self._text = document.clean.decode("utf-8", "surrogateescape")
            self._before = load_literal(self._text, document.last_wins)
            self.tree = load_literal(self._text, document.last_wins)

    def slots(self, path: Path, create: bool = False) -> list[tuple[Any, Any]]:
        """Each container and key that a path names."""
        holders = [self.tree]
        for part in path[:-1]:
            if part is None:
                holders = [item for holder in holders if isinstance(holder, list) for item in holder]
            else:
                holders = [
                    holder.setdefault(part, {}) if create and isinstance(holder, dict) else holder[part]
                    for holder in holders
                ]
        if path[-1] is None:
            return [(holder, index) for holder in holders for index in range(len(holder))]
        return [(holder, path[-1]) for holder in holders]

    def get(self, path: Path) -> Any:
        if not path:
            return self.tree
        found = [holder[key] for holder, key in self.slots(path)]
        return found if None in path else found[0]

    def put(self, path: Path, value: Any) -> None:
        if not path:
            self.tree = value
            return
        for holder, key in self.slots(path, create=True):
            holder[key] = value

    def move(self, path: Path, to: Path | None) -> None:
        for holder, key in self.slots(path):
            if not isinstance(holder, dict) or key not in holder:
                continue
            if to is None:
                del holder[key]
            elif to and to[:-1] == path[:-1]:
                if to[-1] in holder:
                    raise CannotRepair
                items = [(to[-1] if name == key else name, item) for name, item in holder.items()]
                holder.clear()
                holder.update(items)
            else:
                self.put(to, holder.pop(key))

    def read(self, tensor: Tensor) -> Any:
        """Nested lists of the tensor's shape, with each value as it was written."""
        data = self.get(tensor.data)
        return nest(flattened(data), tensor.shape) if tensor.declared and tensor.shape is not None else data

    def write(self, tensor: Tensor | None, feed: Feed) -> None:
        self.put(tensor.data if tensor else (*self.request.container, feed.name), feed.data)

    def reshape(self, tensor: Tensor, shape: tuple[int, ...]) -> None:
        self.write(tensor, Feed(tensor.label, nest(flattened(self.read(tensor)), shape), tensor.dtype))

    def rename(self, tensor: Tensor, name: str) -> None:
        self.move(tensor.data, (*tensor.data[:-1], name))

    def drop(self, tensor: Tensor) -> None:
        self.move(tensor.data, None)

    def json(self) -> bytes:
        return rewrite(self._text, self._before, self.tree).encode("utf-8", "surrogateescape")

    def wire(self) -> Wire:
        return self.original._replace(body=self.json(), headers=merged(self.original.headers, {CONTENT_ENCODING: None}))
