"""How TF Serving reads a REST request."""

from typing import Any

from servedebug.core import dtypes
from servedebug.core.findings import Effect
from servedebug.core.model import Model, Signature
from servedebug.core.repairs import Change, Move, Path, Put, Wrap, repair
from servedebug.core.request import Request, Rules
from servedebug.core.shapes import fits
from servedebug.core.text import bare, listing, quote
from servedebug.core.wire import CONTENT_ENCODING, Route, Wire
from servedebug.diagnosis.names import by_spelling
from servedebug.diagnosis.syntax import RAPIDJSON, misspelt_key, open_json, rename_key, report_ignored, report_repeated
from servedebug.formats.json.document import Repeated
from servedebug.formats.json.nested import gather, is_list, length_of
from servedebug.servers.envelope import decompress, report_foreign, report_stringified, report_type
from servedebug.servers.layouts import from_columns, from_rows, is_blob, is_entry, is_record, tensor_at
from servedebug.servers.tfserving import examples
from servedebug.servers.tfserving.paths import VERBS
from servedebug.servers.tfserving.rest_values import read_values
from servedebug.servers.tfserving.selection import KEY, point_at_better, select

RULES = Rules(
    "TF Serving",
    shape=Effect.BREAKS,
    unequal_rows=Effect.RISKY,  # refused under --enable_batching, which the metadata doesn't show
    integer_ranges=dict.fromkeys(("int8", "int16", "uint8"), dtypes.int_range("int32")),
    missing_help="TF Serving requires every input of the signature, even one used only in training.",
    bytes_help='Send bytes as {"b64": "..."}, with no other key.',
)
_PARSER = RAPIDJSON._replace(stops_at_end=True)
_FORMAT = 'Send {"instances": [one item a sample]} or {"inputs": {"NAME": whole tensor}}.'
_SIGNATURE_KEYS = ("signaturename", "signature", "signaturedef", "signaturekey")


def parse(wire: Wire, model: Model | None, route: Route) -> Request:
    request = Request(RULES, verb=route.verb if route.verb in VERBS else "predict", to_grpc=wire.to_grpc)
    body = decompress(request, wire, "gzip" in (wire.header(CONTENT_ENCODING) or ""))
    document = open_json(request, body, _PARSER, known=wire.blocks)
    root = document.root
    if not isinstance(root, dict):
        request.signature = model.signature(route.signature) if model else None
        if document.readable:
            report_foreign(request, root, "the body must be a JSON object", _FORMAT)
        return request
    stray = _read_signature(request, root, model, route)
    if route.verb not in VERBS and "examples" in root:
        request.verb = examples.verb_for(request.signature)
    report_repeated(request, root, ())
    read = _read_predict if request.verb == "predict" else examples.read
    used = read(request, root, wire.path)
    for key in [key for key in root if key not in (*used, KEY, stray)][:20] if used else ():
        report_ignored(request, key, (), (KEY,) if bare(key) in _SIGNATURE_KEYS and KEY not in root else None)
    return request


def _signature_name(request: Request, root: dict[str, Any]) -> str:
    named = root.get(KEY, "")
    if isinstance(named, str):
        return named
    only = named[0] if isinstance(named, list) and len(named) == 1 and isinstance(named[0], str) else None
    edit = Put((KEY,), only) if only else Move((KEY,), None)
    mend = repair(f"corrected {KEY}", edit, safe=named is None or bool(only))
    report_type(request, named, (KEY,), "a string", repair=mend)
    return only or ""


def _read_signature(request: Request, root: dict[str, Any], model: Model | None, route: Route) -> str | None:
    """Returns a misspelt signature key that a finding already accounts for."""
    named = _signature_name(request, root)
    stray = next(
        (
            (key, value)
            for key, value in root.items()
            if key != KEY and bare(key) in _SIGNATURE_KEYS and isinstance(value, str)
        ),
        None,
    )
    data = next((root[key] for key in ("instances", "inputs", "data") if key in root), None)
    sample: Any = data[0] if isinstance(data, list) and data else data

    def suits(signature: Signature) -> bool:
        if "examples" in root:
            return examples.signature_fault(signature, route.verb or "classify") is None
        if is_record(sample):
            return set(sample) == {spec.name for spec in signature.inputs}
        only = signature.input(None)
        return only is not None and fits(gather(data).shape, only.shape)

    before = len(request.findings)
    select(request, model, named, route.signature, suits, stray)
    if model and len(request.findings) == before and "examples" not in root and is_record(sample):
        # Under "inputs", TF Serving passes over the names that it doesn't know.
        point_at_better(request, model, set(sample), ignores_extra="instances" not in root)
    return stray[0] if stray and len(request.findings) > before and request.signature else None


def _read_predict(request: Request, root: dict[str, Any], url_path: str | None) -> tuple[str, ...]:
    """Returns the keys that the server reads; none if a finding covers them all."""
    signature = request.signature
    keys = [key for key in ("instances", "inputs") if key in root]
    if signature and not signature.inputs and request.over_http:
        message = f"the signature {quote(signature.name)} has no inputs, which REST can't call"
        request.refuse("wrong-method", message, "Call it over gRPC.", cause="no-inputs", path=(KEY,))
        return ()
    if len(keys) == 2:
        spare = next((key for key in reversed(keys) if not is_list(root[key]) and not root[key]), "inputs")
        same = (
            repr(root["inputs"]) == repr(root["instances"])
            and isinstance(root["inputs"], list)
            and "Block" not in repr(root["inputs"])
        )
        mend = repair(f"removed {quote(spare)}", Move((spare,), None), safe=same or root[spare] is None)
        message = 'the body has both "instances" and "inputs"'
        request.refuse(
            "wrong-envelope", message, "Keep one.", cause="both-forms", path=(spare,), at_key=True, repair=mend
        )
        return ()
    if not keys:
        _report_no_data(request, root, url_path)
        return ()
    key = keys[0]
    (_read_rows if key == "instances" else _read_columns)(request, root, root[key], (key,))
    for tensor in request.tensors:
        read_values(request, tensor)
    return () if request.form == "lifted" else (key,)


def _report_no_data(request: Request, root: dict[str, Any], url_path: str | None) -> None:
    message = 'the body has neither "instances" nor "inputs"'
    for wanted in ("instances", "inputs"):
        if (key := misspelt_key(root, wanted, (KEY,))) and not (request.signature and request.signature.input(key)):
            help = f"Rename {quote(key)} to {quote(wanted)}."
            request.refuse(
                "wrong-envelope",
                message,
                help,
                cause="misspelt-key",
                path=(key,),
                at_key=True,
                repair=rename_key((), key, wanted),
            )
            return
    if "examples" in root and not (request.signature and request.signature.input("examples")):
        examples.report_wrong_verb(
            request, 'a body of "examples" goes to :classify or :regress, not :predict', url_path
        )
    else:
        report_foreign(request, {key: value for key, value in root.items() if key != KEY}, message, _FORMAT)
        for tensor in request.tensors:
            read_values(request, tensor)


def _read_rows(request: Request, root: dict[str, Any], rows: Any, path: Path) -> None:
    only = request.spec_for(None)
    if is_record(rows) and rows:
        report_foreign(
            request,
            root,
            '"instances" must be a list of samples, and is an object of whole tensors',
            'Put it under "inputs".',
        )
    elif not is_list(rows):
        if not report_stringified(request, rows, path):
            mend = None if rows is None else repair('put "instances" in a list', Wrap(path), safe=True)
            report_type(request, rows, path, "a list", tensor=only and only.name, repair=mend)
    elif not length_of(rows):
        request.refuse("wrong-envelope", '"instances" is empty', "Send at least one sample.", cause="empty", path=path)
    elif not (isinstance(rows, list) and any(map(is_record, rows))):
        _read_unnamed(request, rows, path, "rows")
    elif not all(map(is_record, rows)):
        _report_mixed_rows(request, rows, path)
    elif all(map(is_entry, rows)) and not (request.signature and request.signature.input("data")):
        report_foreign(request, root, "the body holds tensors in Triton's format", _FORMAT)
    else:
        _read_records(request, rows, path)


def _report_mixed_rows(request: Request, rows: list[Any], path: Path) -> None:
    odd = [index for index, row in enumerate(rows) if is_record(row) != is_record(rows[0])]
    only = request.spec_for(None)
    wraps = [Wrap((*path, index), only.name) for index, row in enumerate(rows) if not is_record(row)] if only else []
    request.refuse(
        "wrong-envelope",
        f"some instances are objects and some aren't, starting at item {odd[0]}",
        "Write every instance in the same way.",
        cause="mixed-rows",
        tensor=only and only.name,
        path=(*path, odd[0]),
        count=len(odd),
        repair=repair("named the input in every row", *wraps, safe=True) if wraps else None,
    )


def _read_unnamed(request: Request, value: Any, path: Path, form: str) -> None:
    signature = request.signature
    if signature is None or len(signature.inputs) == 1:
        request.tensors = [tensor_at(None, value, path)]
        request.form, request.container, request.complete = form, path, True
    elif not report_stringified(request, value, path):
        names = [spec.name for spec in signature.inputs]
        what = "each instance as an object" if form == "rows" else "an object"
        # A row of base64 slips past the server's test, and reaches the stage that applies defaults.
        slips = (
            isinstance(value, list)
            and form == "rows"
            and is_blob(value[0])
            and any(spec.has_default for spec in signature.inputs)
        )
        request.add(
            "wrong-envelope",
            Effect.BREAKS if slips else Effect.REFUSED,
            f"the model has {len(names)} inputs, and {quote(path[0])} doesn't name them",
            f"Send {what} with the keys {listing(names)}.",
            cause="unnamed-inputs",
            path=path,
        )


def _read_records(request: Request, rows: list[dict[str, Any]], path: Path) -> None:
    request.form, request.container, request.complete = "rows", (*path, None), True
    request.tensors = from_rows(rows, path)
    for tensor in request.tensors:
        if tensor.name and "\0" in tensor.name:
            tensor.name = tensor.name.partition("\0")[0]
            message = f"a key has a NUL character, and TF Serving reads it as {quote(tensor.name)}"
            request.warn(
                "invalid-text",
                message,
                "Remove the character.",
                cause="nul",
                tensor=tensor.name,
                path=tensor.entry,
                at_key=True,
            )
    _report_repeats_in_rows(request, rows, path)
    partial = [tensor for tensor in request.tensors if tensor.values is None]
    for tensor in partial[:50]:
        spec = request.spec_named(tensor.name)
        if request.signature and spec is None:
            continue
        lacking = [index for index, row in enumerate(rows) if tensor.data[-1] not in row]
        twin = next(
            (
                other
                for other in partial
                if spec and not request.spec_named(other.name) and by_spelling(other.label, [spec])
            ),
            None,
        )
        mend = None
        if twin:
            request.tensors[:] = [other for other in request.tensors if other is not twin]
            mend = repair(
                f"renamed {quote(twin.label)} to {quote(tensor.label)}", Move(twin.data, tensor.data), safe=True
            )
        elif sum(map(len, rows)) == len(request.tensors):
            mend = repair("merged the objects into one instance", Change(None, "merge_rows", (path,)), safe=False)
        request.refuse(
            "missing-input",
            f"row {lacking[0]} has no {quote(tensor.label)}" + (f", and has {quote(twin.label)}" if twin else ""),
            "Give every instance all of the inputs: an instance is one sample, not one input.",
            cause="some-rows",
            tensor=tensor.name,
            path=(*path, lacking[0]),
            count=len(lacking),
            repair=mend,
        )


def _report_repeats_in_rows(request: Request, rows: list[dict[str, Any]], path: Path) -> None:
    repeats = [(index, row) for index, row in enumerate(rows) if isinstance(row, Repeated)]
    if repeats:
        index, row = repeats[0]
        key = row.repeated_keys()[0]
        alike = (
            len({(found.shape, found.present) for found in (gather(value) for name, value in row.pairs if name == key)})
            == 1
        )
        request.add(
            "duplicate-key",
            Effect.ALTERED if alike else Effect.BREAKS,
            f"{quote(key)} occurs twice in row {index}, so TF Serving shifts the second value into the next row",
            "Remove the one that you don't mean.",
            tensor=key,
            path=(*path, index, key),
            count=len(repeats),
        )


def _read_columns(request: Request, root: dict[str, Any], columns: Any, path: Path) -> None:
    if isinstance(columns, list) and columns and all(map(is_record, columns)):
        what = 'a list of samples, which belongs under "instances"'
        if is_entry(columns[0]):
            what = "tensors in Triton's format"
        report_foreign(request, root, f'"inputs" holds {what}', _FORMAT)
    elif not is_record(columns):
        _read_unnamed(request, columns, path, "columns")
    else:
        request.form, request.container, request.complete = "columns", path, True
        request.tensors = from_columns(columns, path)
        request.rules = request.rules._replace(extra=Effect.ALTERED)
        if request.signature is None:  # any key may be an extra one, which the server doesn't read
            request.rules = request.rules._replace(ragged=Effect.BREAKS, value=Effect.BREAKS)
        report_repeated(request, columns, path)
