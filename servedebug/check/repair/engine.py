"""Make every repair that doesn't depend on another, judge the result, and repeat."""

from collections.abc import Collection, Iterator
from typing import Protocol

from servedebug.check.repair.tensors import ON_A_TENSOR, ON_THE_REQUEST, unwrapped
from servedebug.core.errors import UsageError
from servedebug.core.findings import Finding
from servedebug.core.limits import MOST_OF_A_KIND
from servedebug.core.repairs import Change, Edit, Move, Path, Put, Reencode, Repair, Rewrite, Unquote, Wrap
from servedebug.core.request import Call, Feed, Request, Tensor
from servedebug.core.wire import CONTENT_ENCODING, CONTENT_TYPE, Wire, merged
from servedebug.formats.compression import compression_of, deflate
from servedebug.formats.json.literal import load_literal
from servedebug.servers.editing import CannotRepair, Editor

MAX_ROUNDS = 2000
# A repair may uncover the next fault. Many more rounds without progress are junk, which only shows a little at a time.
_STALLS, _STALLS_AN_INPUT = 30, 5
# Each failure costs a fresh start of the round, so after a few the rest wait for the next one.
_FAILURES_A_ROUND = 3
# A repair is worked out from one finding, and other faults can leave its path or values unusable.
_UNUSABLE = (CannotRepair, UsageError, LookupError, TypeError, ValueError, AttributeError, ArithmeticError)


class Bench(Protocol):
    """What the engine needs from the pipeline."""

    def read(self, wire: Wire) -> Request:
        """The request in these bytes, with its findings."""

    def editor(self, wire: Wire, request: Request) -> Editor: ...

    def write(self, call: Call) -> Wire: ...


def mend(wire: Wire, bench: Bench, unsafe: bool, ignored: Collection[str] = ()) -> tuple[Wire, list[Finding]]:
    """The repaired request, and the findings whose repairs were applied."""
    encoding = wire.header(CONTENT_ENCODING) if compression_of(wire.body) else None
    applied: list[Finding] = []
    seen = {_fingerprint(wire)}
    stalls = faults = 0
    for _ in range(MAX_ROUNDS):
        request = bench.read(wire)
        earlier, faults = faults, sum(finding.count for finding in request.findings)
        if faults >= earlier:
            stalls += 1
        patience = _STALLS + _STALLS_AN_INPUT * len(request.signature.inputs if request.signature else ())
        if stalls > patience or len(request.findings) > patience + MOST_OF_A_KIND:
            break

        wanted = [f for f in request.findings if f.repair and (unsafe or f.repair.safe) and f.code not in ignored]
        wire, done = _round(wire, request, sorted(wanted, key=lambda f: f.fix != "safe"), bench, seen)
        if not done:
            break
        applied += done

    header_was_right = all(finding.code != "wrong-header" for finding in applied)
    if encoding in ("gzip", "deflate") and header_was_right and not compression_of(wire.body):
        headers = merged(wire.headers, {CONTENT_ENCODING: encoding})
        wire = wire._replace(body=deflate(wire.body, encoding), headers=headers)
    return wire, applied


def _fingerprint(wire: Wire) -> int:
    return hash((wire.body, repr(wire._replace(body=b"", blocks=()))))


def _repair_of(finding: Finding) -> Repair:
    assert finding.repair is not None
    return finding.repair


def _round(
    wire: Wire, request: Request, wanted: list[Finding], bench: Bench, seen: set[int]
) -> tuple[Wire, list[Finding]]:
    """The first repair that works and leads somewhere new, with all those that can go beside it."""
    for index, leader in enumerate(wanted):
        try:
            if _places(_repair_of(leader), request) is None:
                result, done = _apply_alone(_repair_of(leader), wire, request, bench), [leader]
            else:
                result, done = _apply_together(_independent(wanted[index:], request), wire, request, bench)
        except _UNUSABLE:
            continue
        if (fingerprint := _fingerprint(result)) not in seen:
            seen.add(fingerprint)
            return result, done
    return wire, []


def _places(repair: Repair, request: Request) -> list[Path] | None:
    """The parts of the body that a repair reads or writes. None if it may be any, so that it needs its own round."""
    places: list[Path] = []
    for step, edit in enumerate(repair.edits):
        if isinstance(edit, (Rewrite, Reencode)) or (step and isinstance(edit, Change)):
            return None
        if not isinstance(edit, Change):
            places.append(edit.path)
            if isinstance(edit, Move) and edit.to is not None:
                places.append(edit.to)
        elif edit.operation == "fill":  # it adds an input, and touches no other
            places.append((*request.container, edit.arguments[0].name))
        elif edit.operation in ON_A_TENSOR:
            places += _places_in(_tensor_of(edit, request), edit.operation)
        else:
            return None
    return places


def _places_in(tensor: Tensor, operation: str) -> list[Path]:
    if not tensor.declared:
        return [tensor.data or (tensor.label,)]
    if operation == "rename":
        return [tensor.field("name")]
    if operation in ("cast", "reshape"):
        return [tensor.field(key) for key in ("shape", "datatype", "data", "parameters")]
    return [tensor.entry]


def _independent(wanted: list[Finding], request: Request) -> Iterator[Finding]:
    """The first finding, and each later one whose repair touches other places than those before it.

    Unsafe repairs are guesses that lean on the rest of the request, so only those for the same code go together.
    """
    leader = wanted[0]
    taken: set[Path] = set()
    above_taken: set[Path] = set()
    for finding in wanted:
        if finding.fix != leader.fix or (leader.fix == "unsafe" and finding.code != leader.code):
            continue
        places = _places(_repair_of(finding), request)
        if places is None:
            continue
        if request.form == "rows":  # the same key of any row is the same input
            places = [tuple(None if isinstance(part, int) else part for part in place) for place in places]
        lineage = {place[:depth] for place in places for depth in range(len(place) + 1)}
        if lineage.isdisjoint(taken) and above_taken.isdisjoint(places):
            taken.update(places)
            above_taken.update(lineage)
            yield finding


def _apply_together(
    findings: Iterator[Finding], wire: Wire, request: Request, bench: Bench
) -> tuple[Wire, list[Finding]]:
    """Raises if the first repair can't be made. A later one that can't is left for another round."""

    def editor_after(findings: list[Finding]) -> Editor:
        editor = bench.editor(wire, request)
        for finding in findings:
            for edit in _repair_of(finding).edits:
                _edit(editor, edit)
        return editor

    done = [next(findings)]
    editor, failures = editor_after(done), 0
    for finding in findings:
        try:
            for edit in _repair_of(finding).edits:
                _edit(editor, edit)
        except _UNUSABLE:
            editor, failures = editor_after(done), failures + 1  # it may be half made
            if failures == _FAILURES_A_ROUND:
                break
        else:
            done.append(finding)
    return editor.wire(), done


def _apply_alone(repair: Repair, wire: Wire, request: Request, bench: Bench) -> Wire:
    """Each edit that needs the tensors gets them as the edits before it left them."""
    editor: Editor | None = None
    for step, edit in enumerate(repair.edits):
        if editor and isinstance(edit, (Rewrite, Change, Reencode)):
            wire, editor = editor.wire(), None
        if step and isinstance(edit, (Change, Reencode)):
            request = bench.read(wire)

        if isinstance(edit, Rewrite):
            wire = _rewritten(wire, edit)
        elif isinstance(edit, Reencode):
            wire = _reencoded(wire, request, bench, edit.columnar)
        else:
            editor = editor or bench.editor(wire, request)
            _edit(editor, edit)
    return editor.wire() if editor else wire


def _rewritten(wire: Wire, edit: Rewrite) -> Wire:
    return wire._replace(
        body=wire.body if edit.body is None else edit.body,
        headers=merged(wire.headers, edit.headers),
        path=edit.path or wire.path,
        method=edit.method or wire.method,
    )


def _tensor_of(change: Change, request: Request) -> Tensor:
    """Of several tensors of one name the first, but it is the last that is dropped as a repeat."""
    for tensor in reversed(request.tensors) if change.operation == "drop_repeat" else request.tensors:
        if tensor.name == change.tensor:
            return tensor
    raise CannotRepair


def _edit(editor: Editor, edit: Edit) -> None:
    if isinstance(edit, Put):
        editor.put(edit.path, edit.value)
    elif isinstance(edit, Move):
        editor.move(edit.path, edit.to)
    elif isinstance(edit, Wrap):
        editor.wrap(edit.path, edit.key)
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
            ON_A_TENSOR[edit.operation](editor, _tensor_of(edit, editor.request), *edit.arguments)


def _reencoded(wire: Wire, request: Request, bench: Bench, columnar: bool) -> Wire:
    """The same tensors, with their values as they were written, in the server's own format."""
    editor = Editor(wire, request) if request.form == "lifted" else bench.editor(wire, request)
    feeds = []
    for tensor in request.tensors:
        if tensor.key is None:
            raise CannotRepair
        dtype = tensor.spec.dtype if tensor.spec else tensor.dtype
        feeds.append(Feed(tensor.label, unwrapped(editor.read(tensor)), dtype, tensor.parameters))
    call = Call(
        feeds,
        request.signature,
        outputs=tuple(request.outputs),
        parameters=request.parameters,
        verb=request.verb,
        id=request.id,
        columnar=columnar,
    )
    encoded = bench.write(call)
    headers = {name: value for name, value in encoded.headers.items() if name != CONTENT_TYPE or wire.header(name)}
    return wire._replace(body=encoded.body, headers=headers)
