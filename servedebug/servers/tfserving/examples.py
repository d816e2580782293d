""":classify and :regress, which take tf.Example features."""

from __future__ import annotations

import re
from itertools import islice
from typing import TYPE_CHECKING, Any

from servedebug.core.findings import AboutTensor, Details, Effect, Finding, counted, has_errors
from servedebug.core.model import Signature
from servedebug.core.repairs import Move, Path, Put, Rewrite, Wrap, repair
from servedebug.core.request import Request
from servedebug.core.text import quote
from servedebug.diagnosis.features import check_examples, kind_of_feature, report_unseen
from servedebug.formats.base64_text import fault_of, read_any, read_standard
from servedebug.formats.json.nested import as_list, expanded, flattened, is_list, kind_of
from servedebug.servers.envelope import report_type
from servedebug.servers.layouts import is_blob

if TYPE_CHECKING:
    from typing_extensions import Unpack

_OUTPUTS = {"classify": {"classes": "bytes", "scores": "float32"}, "regress": {"outputs": "float32"}}

_MOST_FAULTS = 100
# A fault that repeats in every example becomes one finding, so its repeats are gathered under one key.
_Faults = dict[tuple[str, str, str | None], list[Finding]]


def verb_for(signature: Signature | None) -> str:
    return "regress" if signature and signature_fault(signature, "regress") is None else "classify"


def signature_fault(signature: Signature, verb: str) -> str | None:
    """What keeps a signature from serving :classify or :regress."""
    wanted, only = _OUTPUTS.get(verb, _OUTPUTS["classify"]), signature.input(None)
    if only is None or only.name != "inputs":  # the server never reads its declared type
        return 'one input, named "inputs"'
    found = [spec for spec in signature.outputs if spec.name in wanted]
    if found and len(signature.outputs) <= len(wanted) and all(spec.dtype == wanted[spec.name] for spec in found):
        return None
    if verb == "regress":
        return 'one float output, named "outputs"'
    return 'at most two outputs, with "classes" or "scores" among them'


def report_wrong_verb(request: Request, message: str, path: str | None, verb: str | None = None) -> None:
    signature = request.signature
    if verb is None and signature and signature_fault(signature, verb_for(signature)) is None:
        verb = verb_for(signature)
    right = re.sub(r":[a-z]+$", f":{verb}", path) if path and verb else None
    request.refuse(
        "wrong-method",
        message,
        f"Post it to :{verb}." if verb else 'Name a signature that fits, or post "instances" to :predict.',
        cause="wrong-verb",
        expected=verb,
        actual=request.verb,
        repair=repair(f"changed the verb to :{verb}", Rewrite(path=right), safe=True) if right else None,
    )


def check_signature(request: Request, path: str | None) -> None:
    signature, verb = request.signature, request.verb or "classify"
    if signature is None:
        return
    if fault := signature_fault(signature, verb):
        report_wrong_verb(
            request, f":{verb} needs a signature with {fault}, and {quote(signature.name)} isn't one", path
        )
    elif signature.method and not signature.method.endswith(verb):
        message = f"the signature's method is {quote(signature.method)}, which older servers refuse for :{verb}"
        request.add("wrong-method", Effect.RISKY, message, f"Export it as a {verb} signature.", cause="method-name")


def read(request: Request, root: dict[str, Any], url_path: str | None) -> tuple[str, ...]:
    request.form = "examples"
    if "examples" not in root:
        _report_no_examples(request, root, url_path)
        return ()
    check_signature(request, url_path)
    listed = root["examples"]
    if not is_list(listed):
        mend = repair('put "examples" in a list', Wrap(("examples",)), safe=True) if isinstance(listed, dict) else None
        report_type(request, listed, ("examples",), "a list", repair=mend)
        return ()
    if not listed:
        request.refuse("wrong-envelope", '"examples" is empty', "Send at least one.", cause="empty", path=("examples",))
    faults: _Faults = {}
    context = _read_example(faults, root["context"], ("context",)) if "context" in root else {}
    rows = [_read_example(faults, example, ("examples", index)) for index, example in enumerate(as_list(listed))]
    request.findings += map(counted, islice(faults.values(), _MOST_FAULTS))
    request.examples = [context | row for row in rows]
    spec = request.spec_for(None)
    if spec and spec.features and not has_errors(request.findings):

        def path_of(row: int, name: str | None) -> Path:
            if name is None:
                return ("examples", row)
            return ("examples", row, name) if name in rows[row] else ("context", name)

        check_examples(request, request.examples, spec.features, path_of, editable=True)
    else:
        note_unseen_features(request)
    return ("examples", "context")


def note_unseen_features(request: Request) -> None:
    spec = request.spec_for(None)
    if spec and not spec.features and not has_errors(request.findings):
        report_unseen(request, spec)


def _report_no_examples(request: Request, root: dict[str, Any], url_path: str | None) -> None:
    key = next((key for key in ("instances", "inputs") if key in root), None)
    serves = request.signature is None or signature_fault(request.signature, request.verb or "") is None
    if key and not serves:
        report_wrong_verb(request, f"a body of {quote(key)} goes to :predict, not :{request.verb}", url_path, "predict")
        return
    features = (
        key and isinstance(root[key], list) and all(isinstance(row, dict) and not is_blob(row) for row in root[key])
    )
    mend = repair(f'renamed {quote(key)} to "examples"', Move((key,), ("examples",)), safe=True) if features else None
    help = 'Send {"examples": [{"FEATURE": value, ...}]}.'
    request.refuse(
        "wrong-envelope",
        f':{request.verb} takes "examples", and the body has none',
        help,
        cause="no-examples",
        path=(),
        repair=mend,
    )


def _refuse(faults: _Faults, code: str, message: str, help: str, **details: Unpack[Details]) -> None:
    fault = Finding(code, Effect.REFUSED, message, help, **details)
    faults.setdefault((code, help, fault.tensor), []).append(fault)


def _read_example(faults: _Faults, example: Any, path: Path) -> dict[str, list[Any]]:
    if not isinstance(example, dict):
        mend = None
        if isinstance(example, list) and len(example) == 1 and isinstance(example[0], dict):
            mend = repair("took the features out of their list", Put(path, expanded(example[0])), safe=True)
        help = 'Write it as {"FEATURE": value, ...}.'
        _refuse(
            faults,
            "wrong-envelope",
            f"an example must be an object, and is {kind_of(example)}",
            help,
            cause="not-object",
            path=path,
            repair=mend,
        )
        return {}
    # Here the last of two equal keys wins.
    return {
        name: _read_feature(faults, name, value, (*path, name))
        for name, value in getattr(example, "pairs", example.items())
    }


def _refuse_odd_value(faults: _Faults, name: str, value: Any, odd: Any, path: Path) -> None:
    """`odd` is the first thing in the feature's value that is no number and no string."""
    given = expanded(value) if is_list(value) else [value]
    label, mend = f"the feature {quote(name)}", None
    where: AboutTensor = {"tensor": name, "path": path}
    if is_blob(odd):
        cause, words = fault_of(odd["b64"])
        mended = [read_any(item["b64"]) if is_blob(item) else item for item in given]
        if None not in mended:
            mend = repair(f"rewrote {label} as standard base64", Put(path, mended), safe=True)
        _refuse(
            faults,
            "invalid-base64",
            f"{label} has base64 that can't be decoded: {words}",
            "Use base64.b64encode().",
            cause=cause,
            repair=mend,
            **where,
        )
    else:
        if value is None:
            mend = repair(f"removed {label}", Move(path, None), safe=False)
        elif isinstance(odd, list):
            mend = repair(f"flattened {label}", Put(path, flattened(given)), safe=False)
        help = "Give it a number, a string or a flat list of them; leave out a feature that has no value."
        _refuse(
            faults,
            "wrong-feature",
            f"{label} holds {kind_of(odd)}",
            help,
            cause="not-a-value",
            repair=mend,
            **where,
        )


def _read_feature(faults: _Faults, name: str, value: Any, path: Path) -> list[Any]:
    given = expanded(value) if is_list(value) else [value]
    items: list[Any] = [read_standard(item["b64"]) if is_blob(item) else item for item in given]
    kinds = [kind_of_feature(item) for item in items]
    label = f"the feature {quote(name)}"
    where: AboutTensor = {"tensor": name, "path": path}
    mend = None
    if None in kinds:
        _refuse_odd_value(faults, name, value, given[kinds.index(None)], path)
    elif len(set(kinds)) > 1:
        if "bytes" not in kinds and all(abs(item) < 2**24 or isinstance(item, float) for item in items):
            mend = repair(f"wrote {label} as floats", Put(path, [float(item) for item in items]), safe=True)
        help = "Give its values one type: 2 is an int64 and 2.0 a float."
        _refuse(
            faults,
            "wrong-feature",
            f"{label} mixes {' and '.join(sorted(set(map(str, kinds))))} values",
            help,
            cause="mixed-types",
            repair=mend,
            **where,
        )
    elif any(isinstance(item, int) and 2**63 <= item < 2**64 for item in items):
        _refuse(
            faults,
            "value-out-of-range",
            f"{label} has a value beyond int64",
            "Send it as a string.",
            cause="beyond-int64",
            **where,
        )
    return items
