"""Apply one repair, check again, and repeat."""

from collections.abc import Callable
from typing import NamedTuple

from servedebug.core.errors import UsageError
from servedebug.core.findings import Finding
from servedebug.core.limits import MOST_OF_A_KIND
from servedebug.core.model import Model
from servedebug.core.repairs import Change, Edit, Move, Put, Reencode, Repair, Rewrite, Unquote, Wrap
from servedebug.core.request import Call, Feed, Request
from servedebug.core.wire import CONTENT_ENCODING, CONTENT_TYPE, Route, Wire, merged
from servedebug.readers.compression import compression_of, deflate
from servedebug.readers.literal_json import load_literal
from servedebug.repair.tensors import ON_A_TENSOR, ON_THE_REQUEST, unwrapped
from servedebug.servers.base import Server
from servedebug.servers.editing import CannotRepair, Editor

MAX_ROUNDS = 2000
# A repair may uncover the next fault. Many more rounds without progress are junk, which only shows a little at a time.
_STALLS, _STALLS_AN_INPUT = 30, 5


class Checked(NamedTuple):
    server: Server
    model: Model | None
    route: Route
    request: Request


Checker = Callable[[Wire], Checked]


def mend(wire: Wire, check: Checker, unsafe: bool, ignored: frozenset[str] = frozenset()) -> tuple[Wire, list[Finding]]:
    """The repaired request, and the findings whose repairs were applied."""
    encoding = wire.header(CONTENT_ENCODING) if compression_of(wire.body) else None
    applied: list[Finding] = []
    seen = {hash(repr(wire[1:])) ^ hash(wire.body)}
    stalls = faults = 0
    for _ in range(MAX_ROUNDS):
        checked = check(wire)
        earlier, faults = faults, sum(finding.count for finding in checked.request.findings)
        stalls += faults >= earlier
        signature = checked.request.signature
        patience = _STALLS + _STALLS_AN_INPUT * len(signature.inputs if signature else ())
        if stalls > patience or len(checked.request.findings) > patience + MOST_OF_A_KIND:
            break
        options = [
            f for f in checked.request.findings if f.repair and (unsafe or f.repair.safe) and f.code not in ignored
        ]
        for finding in sorted(options, key=lambda f: f.fix != "safe"):
            assert finding.repair is not None
            try:
                result = _apply(finding.repair, wire, checked, check)
            # A repair is worked out from one finding, and other faults can leave its path or values unusable.
            except (CannotRepair, UsageError, LookupError, TypeError, ValueError, AttributeError, ArithmeticError):
                continue
            if (mark := hash(repr(result[1:])) ^ hash(result.body)) not in seen:
                seen.add(mark)
                wire = result
                applied.append(finding)
                break
        else:
            break
    if (
        encoding in ("gzip", "deflate")
        and not compression_of(wire.body)
        and all(f.code != "wrong-header" for f in applied)
    ):
        wire = wire._replace(
            body=deflate(wire.body, encoding), headers=merged(wire.headers, {CONTENT_ENCODING: encoding})
        )
    return wire, applied


def _apply(repair: Repair, wire: Wire, checked: Checked, check: Checker) -> Wire:
    editor: Editor | None = None
    for step, edit in enumerate(repair.edits):
        if isinstance(edit, (Rewrite, Change, Reencode)):
            wire, editor = editor.wire() if editor else wire, None
            checked = check(wire) if step and not isinstance(edit, Rewrite) else checked
        if isinstance(edit, Rewrite):
            body = wire.body if edit.body is None else edit.body
            wire = Wire(
                body, merged(wire.headers, edit.headers), edit.path or wire.path, edit.method or wire.method, wire.rpc
            )
        elif isinstance(edit, Reencode):
            wire = _reencode(wire, checked, edit.columnar)
        else:
            editor = editor or checked.server.editor(wire, checked.request, checked.model, checked.route)
            _edit(editor, edit)
    return editor.wire() if editor else wire


def _edit(editor: Editor, edit: Edit) -> None:
    if isinstance(edit, Put):
        editor.put(edit.path, edit.value)
    elif isinstance(edit, Move):
        editor.move(edit.path, edit.to)
    elif isinstance(edit, Wrap):
        value = editor.get(edit.path)
        editor.put(edit.path, [value] if edit.key is None else {edit.key: value})
    elif isinstance(edit, Unquote):
        for holder, key in editor.slots(edit.path):
            if isinstance(holder[key], str):
                holder[key] = load_literal(holder[key])
    elif isinstance(edit, Change):
        if editor.request.form in ("lifted", "raw"):
            raise CannotRepair  # not until it is in the server's own format
        if edit.operation in ON_THE_REQUEST:
            ON_THE_REQUEST[edit.operation](editor, *edit.arguments)
        else:
            named = [tensor for tensor in editor.request.tensors if tensor.name == edit.tensor]
            ON_A_TENSOR[edit.operation](editor, named[-1 if edit.operation == "drop_repeat" else 0], *edit.arguments)


def _reencode(wire: Wire, checked: Checked, columnar: bool) -> Wire:
    server, model, route, request = checked
    editor = Editor(wire, request) if request.form == "lifted" else server.editor(wire, request, model, route)
    feeds = []
    for tensor in request.tensors:
        if tensor.key is None:
            raise CannotRepair
        feeds.append(
            Feed(tensor.label, unwrapped(editor.read(tensor)), tensor.spec.dtype if tensor.spec else tensor.dtype)
        )
    # A decoupled model has no other verb than the streaming one, which the server's encoder picks.
    verb = None if model and model.decoupled and request.verb == "infer" else request.verb
    call = Call(feeds, request.signature, (), request.parameters, verb=verb, columnar=columnar)
    encoded = server.encode(call, model, route)
    headers = {name: value for name, value in encoded.headers.items() if name != CONTENT_TYPE or wire.header(name)}
    return wire._replace(body=encoded.body, headers=headers)
