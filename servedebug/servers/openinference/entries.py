"""The `inputs` list of an inference request."""

from typing import Any

from servedebug.core import dtypes
from servedebug.core.findings import Effect
from servedebug.core.model import TensorSpec
from servedebug.core.repairs import Move, Path, Put, Repair, Wrap, repair
from servedebug.core.request import Request, Tensor
from servedebug.core.shapes import Shape, solve
from servedebug.core.text import closest, quote, shape_text
from servedebug.core.values import FLOAT, INT
from servedebug.diagnosis.axes import written_sizes
from servedebug.diagnosis.syntax import misspelt_key, rename_key, report_ignored, report_repeated
from servedebug.formats.json.literal import dumps
from servedebug.formats.json.nested import as_list, expanded, gather, is_list
from servedebug.servers.envelope import report_foreign, report_stringified, report_type
from servedebug.servers.layouts import declared_dtype, is_entry, names_inputs
from servedebug.servers.openinference import counts
from servedebug.servers.openinference.datatypes import DTYPES, SPELLINGS

BODY_KEYS = ("id", "parameters", "inputs", "outputs")
ENTRY_KEYS = ("name", "shape", "datatype", "parameters", "data")
_ALIASES = {
    "shape": ("dims", "size"),
    "datatype": ("dtype", "type"),
    "data": ("values", "value", "content", "contents"),
}
_FORMAT = 'Send {"inputs": [{"name": ..., "shape": [...], "datatype": "FP32", "data": [...]}]}.'


def _misspelt_inputs(request: Request, root: Any) -> str | None:
    if not isinstance(root, dict) or "instances" in root or is_entry(root) or names_inputs(request, root):
        return None
    return misspelt_key(root, "inputs", BODY_KEYS)


def find_entries(request: Request, root: Any) -> list[tuple[Path, dict[str, Any]]] | None:
    server = request.rules.server
    if not isinstance(root, dict) or "inputs" not in root:
        key = _misspelt_inputs(request, root)
        if key:
            message, mend = f'the body has {quote(key)} where {server} wants "inputs"', rename_key((), key, "inputs")
            request.refuse(
                "wrong-envelope", message, "Rename it.", cause="misspelt-key", path=(key,), at_key=True, repair=mend
            )
        else:
            report_foreign(request, root, f'the body has no "inputs" list, which {server} needs', _FORMAT)
            return None
    else:
        key = "inputs"
    inputs = root[key]
    if is_entry(inputs):
        report_type(
            request, inputs, (key,), "a list", repair=repair("put the input in a list", Wrap((key,)), safe=True)
        )
        return None
    entries = inputs if isinstance(inputs, list) else [None]
    if entries and not any(
        isinstance(entry, dict) and entry.keys() & {"name", "datatype", "shape"} for entry in entries
    ):
        message = '"inputs" must be a list of objects with a name, shape, datatype and data'
        report_foreign(request, {"inputs": inputs} | root, message, _FORMAT)
        return None
    request.container, request.complete, request.form = (key,), True, "entries"
    if isinstance(root.get("id"), str):
        request.id = root["id"]
    for index, entry in enumerate(entries):
        if not isinstance(entry, dict):
            report_type(request, entry, (key, index), "an object")
            request.complete = False
            break
    return [((key, index), entry) for index, entry in enumerate(entries) if isinstance(entry, dict)]


class InputEntry:
    """One input. A misspelt key is reported once, and then read as if it were right."""

    def __init__(self, request: Request, path: Path, entry: dict[str, Any], last_wins: bool = False) -> None:
        self.request, self.path, self.entry = request, path, entry
        name = entry.get("name")
        self.tensor = Tensor(
            name.partition("\0")[0] if isinstance(name, str) else None, None, None, path, (*path, "data"), declared=True
        )
        self.spec: TensorSpec | None = request.spec_for(self.tensor.name)
        self.name = self.tensor.name or (self.spec.name if self.spec else None)
        self.label = quote(self.name) if self.name is not None else f"input {path[-1]}"
        self.dtype: str | None = None  # declared, or evidently meant
        self.keys = {key: key for key in ENTRY_KEYS if key in entry}
        if isinstance(entry.get("parameters"), dict):
            self.tensor.parameters = expanded(entry["parameters"])
        request.tensors.append(self.tensor)
        report_repeated(request, entry, path, self.name, last_wins)

    def refuse(
        self,
        code: str,
        message: str,
        help: str,
        key: str | None = None,
        *,
        cause: str | None = None,
        expected: str | None = None,
        actual: str | None = None,
        at_key: bool = False,
        repair: Repair | None = None,
    ) -> None:
        """Report a fault of this input, or of one of its keys."""
        self.request.refuse(
            code,
            message,
            help,
            cause=cause,
            tensor=self.name,
            path=(*self.path, key) if key else self.path,
            expected=expected,
            actual=actual,
            at_key=at_key,
            repair=repair,
        )

    def has(self, key: str) -> bool:
        """Reports a misspelling of the key."""
        if key not in self.keys and (
            found := misspelt_key(self.entry, key, (*ENTRY_KEYS, *self.keys.values()), _ALIASES.get(key, ()))
        ):
            self.keys[key] = found
            mend = rename_key(self.path, found, key)
            message = f"{self.label} has {quote(found)} where the key is {quote(key)}"
            self.refuse("wrong-envelope", message, "Rename it.", found, cause="misspelt-key", at_key=True, repair=mend)
        return key in self.keys

    def get(self, key: str) -> Any:
        return self.entry.get(self.keys.get(key, key))

    def put(self, key: str, value: Any, summary: str, safe: bool = True) -> Repair:
        return repair(summary, Put((*self.path, self.keys.get(key, key)), value), safe=safe)

    def read_name(self) -> None:
        self.has("name")
        if isinstance(self.get("name"), str):
            self.tensor.name = self.tensor.name if "name" in self.entry else self.get("name")
            return
        mend = self.spec and self.put("name", self.spec.name, f"named the input {self.label}")
        help = f'Add "name": {self.label}.' if self.spec else "Give it the name of one of the model's inputs."
        self.refuse(
            "wrong-envelope",
            f"input {self.path[-1]} has no name, or one that isn't a string",
            help,
            cause="missing-key",
            repair=mend,
        )

    def read_datatype(self, known: frozenset[str] = frozenset(DTYPES)) -> None:
        present, text = self.has("datatype"), self.get("datatype")
        if isinstance(text, str) and text in known:
            self.dtype = self.tensor.dtype = DTYPES[text]
            return
        meant = declared_dtype(text)
        self.dtype = meant if SPELLINGS.get(meant) in known else self.spec and self.spec.dtype
        if self.spec and str(text).lower() in ("float", "int", "integer"):
            self.dtype = self.spec.dtype
        spelling = SPELLINGS.get(self.dtype)
        message, actual = f"{self.label} has no datatype", None
        if present:
            actual = str(text)[:40]
            message = f"{self.label} has the datatype {dumps(expanded(text))[:40]}, which isn't one of the protocol's"
        mend = self.put("datatype", spelling, f"set the datatype of {self.label} to {spelling}")
        self.refuse(
            "invalid-dtype",
            message,
            f'Write "datatype": "{spelling}".' if spelling else f"Use one of {', '.join(sorted(known))}.",
            self.keys.get("datatype"),
            cause="spelling" if present else "missing-key",
            expected=spelling,
            actual=actual,
            repair=mend if spelling in known else None,
        )

    def read_data(self, scalars: bool = False, effect: Effect = Effect.REFUSED) -> None:
        """`scalars`: the server takes a single value without a list."""
        data = self.get("data")
        path = self.tensor.data = (*self.path, self.keys["data"])
        if is_list(data) or (scalars and not isinstance(data, dict)):
            self.tensor.values = gather(data)
        elif self.dtype == "bytes" or not report_stringified(self.request, data, path, self.name, effect):
            single = isinstance(data, (int, float)) or (isinstance(data, str) and self.dtype == "bytes")
            mend = repair(f"put the value of {self.label} in a list", Wrap(path), safe=True) if single else None
            if isinstance(data, dict) and len(data) == 1 and str(next(iter(data))).endswith("_contents"):
                mend = repair(
                    f"took the values of {self.label} out of gRPC's field", Move((*path, *data), path), safe=True
                )
            elif isinstance(data, dict) and data and gather(list(data.values())).present <= {INT, FLOAT}:
                mend = self.put(
                    "data",
                    expanded(list(data.values())),
                    f"listed the values of {self.label} in the order written",
                    False,
                )
            help = "Send a list of numbers, not base64." if isinstance(data, str) and not single else ""
            report_type(self.request, data, path, "a list", help=help, effect=effect, tensor=self.name, repair=mend)

    def declared_shape(self) -> Shape | None:
        shape = self.get("shape")
        sizes: list[Any] = as_list(shape) if is_list(shape) else [None]
        is_valid = len(sizes) <= 128 and all(type(size) is int and 0 <= size < 2**64 for size in sizes)
        return tuple(sizes) if is_valid else None

    def read_shape(self, count: int | None, lenient: Effect = Effect.REFUSED) -> None:
        """`lenient` is the effect of a list whose sizes are -1, or aren't written as integers."""
        present, shape = self.has("shape"), expanded(self.get("shape"))
        self.tensor.shape = self.declared_shape()
        if self.tensor.shape is not None:
            return
        pattern = written_sizes(shape) if present else None
        meant = solve(pattern, count) if pattern is not None and count is not None else None
        if meant is None and pattern is not None and -1 not in pattern:
            meant = pattern
        if meant is None:
            meant = counts.shape_of_data(self.tensor, self.spec, count)
        self.tensor.shape = meant

        cause, message, help, mend = "missing-key", f"{self.label} has no shape", "Write list(array.shape).", None
        if present:
            cause = "not-integers"
            message = f"{self.label} has the shape {dumps(shape)[:60]}, and a request must list real sizes, as integers"
        if meant is not None:
            help = f'Write "shape": {shape_text(meant)}.'
            mend = self.put("shape", list(meant), f"set the shape of {self.label} to {shape_text(meant)}")
        if pattern is not None and -1 in pattern:
            cause, help = "wildcard", f"-1 belongs only in the model's signature. {help}"
        self.request.add(
            "invalid-shape",
            lenient if isinstance(shape, list) else Effect.REFUSED,
            message,
            help,
            cause=cause,
            tensor=self.name,
            path=(*self.path, self.keys["shape"]) if present else self.path,
            expected=None if meant is None else shape_text(meant),
            repair=mend,
        )

    def check_count(self, count: int, effect: Effect, remark: str = "") -> None:
        """Compare the number of values, and their nesting, with the declared shape. `remark` follows the help."""
        shape = self.declared_shape()
        if shape is None:
            return
        if self.dtype == "bytes":
            remark = f" A shape counts strings, not their characters.{remark}"
        shape_path = (*self.path, self.keys["shape"])
        declared = counts.Declared(self.tensor, self.spec, self.name, self.label, shape, shape_path)
        counts.check(self.request, declared, count, effect, remark)

    def report_unknown_keys(self) -> None:
        for key in [key for key in self.entry if key not in (*ENTRY_KEYS, *self.keys.values())][:20]:
            meant: Path | None = None
            if key == "binary_data_size":
                meant = ("parameters", key)
            elif closest(key, ["parameters"]):
                meant = ("parameters",)
            report_ignored(self.request, key, self.path, meant and (*self.path, *meant), self.name)

    def item_size(self) -> int | None:
        return dtypes.SIZES.get(self.dtype or "")


def report_unnamed_output(request: Request, output: Any, path: Path) -> None:
    mend = (
        repair('wrote an output as {"name": ...}', Wrap(path, "name"), safe=True) if isinstance(output, str) else None
    )
    report_type(request, output, path, 'an object with a "name"', repair=mend)


def report_unknown_body_keys(request: Request, root: dict[str, Any], parameters: tuple[str, ...] = ()) -> None:
    for key in [key for key in root if key not in BODY_KEYS and (key,) != request.container][:20]:
        meant: Path | None = None
        if key in parameters:
            meant = ("parameters", key)
        elif match := closest(key, [known for known in BODY_KEYS if known not in root]):
            meant = (match,)
        report_ignored(request, key, (), meant)
