"""How BentoML reads a request, up to the names of its parameters."""

from typing import Any

from servedebug.core.binary import as_text
from servedebug.core.findings import Effect
from servedebug.core.model import Model, Signature
from servedebug.core.repairs import Put, Repair, Rewrite, Wrap, repair
from servedebug.core.request import Request, Rules, Tensor
from servedebug.core.schemas import Schema, innermost, names_in, properties_of, schema_of, takes_whole_body
from servedebug.core.text import listing, quote
from servedebug.core.wire import CONTENT_TYPE, JSON_HEADERS, Route, Wire
from servedebug.diagnosis.syntax import ParserRules, open_json, report_repeated
from servedebug.formats.http.multipart import MULTIPART, FormPart, is_form, media_type
from servedebug.formats.json.nested import expanded, kind_of
from servedebug.servers.bentoml import fields, form_bodies, routes, uploads
from servedebug.servers.bentoml.faults import Faults
from servedebug.servers.bentoml.signature import WHOLE_BODY
from servedebug.servers.bentoml.validation import validate
from servedebug.servers.envelope import report_foreign

RULES = Rules("BentoML", extra=Effect.ALTERED)
_PARSER = ParserRules(frozenset({"number-too-big"}), last_key_wins=True)
_LEGACY_PARSER = ParserRules(frozenset({"number-too-big", "bom", "utf-16", "lone-surrogate"}), last_key_wins=True)
_SEND_IT = "Send the request to see what the server says."


def parse(wire: Wire, model: Model | None, route: Route) -> Request:
    signature = routes.api_for(wire, model, route) if model else None
    request = Request(RULES, "keyed", signature=signature)
    step = request.verb = routes.served_at(wire.path, model)[1] if model and wire.path else None
    if step and step != routes.SUBMIT:
        _read_task_call(request, wire, step)
        return request
    if signature is None:
        _read_without_signature(request, wire)
        return request

    schema = signature.body_schema or {}
    if signature.descriptor and schema.get("type") in ("file", "dataframe"):
        message = "BentoML 1.1 doesn't describe a file, form or DataFrame body well enough to check it"
        request.add("unchecked", Effect.UNKNOWN, message, _SEND_IT, cause="schema")
    elif takes_whole_body(signature) and schema.get("type") in ("string", "file"):
        _read_raw(request, wire, signature)
    elif signature.descriptor or not is_form(wire):
        _read_json(request, wire, signature)
    elif wire.body.lstrip().startswith((b"{", b"[")):
        _report_json_as_form(request, schema)
        _read_json(request, wire, signature)
    elif takes_whole_body(signature):
        message = "the body is a form, and the API takes one JSON value as its whole body"
        request.add("wrong-header", Effect.BREAKS, message, "Send JSON, as application/json.", cause="form")
    else:
        form_bodies.check(request, wire, signature)
    _add_notes(request, signature, step)
    return request


def _add_notes(request: Request, signature: Signature, step: str | None) -> None:
    if signature.batchable:
        message = "the API is batchable: it takes a list even for one item, and answers with a list of the same length"
        request.add("batched-api", Effect.NOTE, message, "For one item, the result is element 0.")
    if step == routes.SUBMIT:
        request.doubtful = True  # the 400 comes later
        message = "/submit answers 200 with a task_id whatever the body is, so a faulty request fails only later"
        help = f"GET {signature.route}/status?task_id=ID says how it went, and /get gives the result or the error."
        request.add("background-task", Effect.NOTE, message, help)


def _read_task_call(request: Request, wire: Wire, step: str) -> None:
    """A call about a task that was submitted earlier. It has no body."""
    request.method = routes.TASK_METHODS[step]
    if "task_id=" in (wire.path or ""):
        message = "whether the server knows this task can't be seen from here"
        request.add("unchecked", Effect.UNKNOWN, message, _SEND_IT, cause="task")
    else:
        help = "Add ?task_id=ID, with the id that /submit answered."
        request.add("wrong-url", Effect.BREAKS, f"/{step} needs the task's id", help, cause="task")


def _read_without_signature(request: Request, wire: Wire) -> None:
    """Any body may be right for some API, so only one that is sent as JSON has to be JSON."""
    if not is_form(wire):
        request.doubtful = True
        if media_type(wire) in ("", "application/json"):
            open_json(request, wire.body or b"{}", _PARSER)
    elif wire.body.lstrip().startswith((b"{", b"[")):
        _report_json_as_form(request, {})


def _report_json_as_form(request: Request, schema: Schema) -> None:
    request.add(
        "wrong-header",
        Effect.REFUSED if schema.get("required") else Effect.BREAKS,
        'the body is JSON, and Content-Type calls it a form, so BentoML finds no fields and says "Field required"',
        "Send -H 'Content-Type: application/json'; curl's -d sends a form type by default.",
        cause="content-type",
        repair=repair("set Content-Type", Rewrite(headers=JSON_HEADERS), safe=True),
    )


def _read_raw(request: Request, wire: Wire, signature: Signature) -> None:
    """The body itself is the API's text or file."""
    schema = signature.body_schema or {}
    if signature.descriptor:
        return
    is_file = schema.get("type") == "file"
    if is_form(wire):
        _report_raw_as_form(request, wire, uploads.ANY_FILE if is_file else "text/plain")
        return
    text = None if is_file else as_text(wire.body)
    if not is_file and text is None:
        request.refuse("invalid-text", "the body isn't valid UTF-8", "Save the text as UTF-8.", tensor=WHOLE_BODY)
        return
    # BentoML downloads a file whose body is a URL.
    filename = None if wire.body.startswith((b"http://", b"https://")) else WHOLE_BODY
    value = FormPart(WHOLE_BODY, wire.body, filename) if is_file else text
    faults = Faults(WHOLE_BODY, translate=lambda edits: None)
    validate(faults, signature, {(): (value, schema)})
    request.findings += faults.findings()


def _report_raw_as_form(request: Request, wire: Wire, right: str) -> None:
    mend = None
    if media_type(wire) != MULTIPART:
        mend = repair("set Content-Type", Rewrite(headers={CONTENT_TYPE: right}), safe=True)
    message = "the API takes the body itself, and Content-Type calls it a form"
    help = f"Send it with -H 'Content-Type: {right}' --data-binary @FILE, and not with -F."
    request.add("wrong-header", Effect.BREAKS, message, help, cause="content-type", repair=mend)


def _read_json(request: Request, wire: Wire, signature: Signature) -> None:
    if signature.descriptor:
        document = open_json(request, wire.body, _LEGACY_PARSER)
    else:
        document = open_json(request, wire.body or b"{}", _PARSER)
    if not document.readable:
        return
    if takes_whole_body(signature):
        request.tensors, request.complete = [Tensor(WHOLE_BODY, None, None)], True
    elif not isinstance(document.root, dict):
        _report_bare(request, signature, document.root)
    elif not _report_unwrapped(request, signature, document.root):
        _read_keys(request, signature, document.root)


def _read_keys(request: Request, signature: Signature, root: dict[str, Any]) -> None:
    schema = signature.body_schema or {}
    missing = [spec.name for spec in signature.inputs if not spec.optional and spec.name not in root]
    if missing and root.keys() & {"instances", "inputs"} and not any(map(signature.input, root)):
        report_foreign(request, root, "the body is in another server's format", "Key it by the API's parameter names.")
        return
    extra = schema.get("additionalProperties")
    absence = fields.effect_of_absence(missing, fields.unknown_keys(root, schema), schema)
    request.rules = RULES._replace(missing=absence)
    if extra is False:
        request.rules = request.rules._replace(extra=absence if missing else Effect.REFUSED)
    if files := [name for name in uploads.file_inputs(signature) if name in missing]:
        request.rules = request.rules._replace(missing_help=uploads.how_to_send(files[0]))
    report_repeated(request, root, (), last=True)
    request.tensors = [Tensor(key, None, None, (key,), (key,)) for key in root if not extra or signature.input(key)]
    request.complete = True


def _report_unwrapped(request: Request, signature: Signature, root: dict[str, Any]) -> bool:
    """The fields of a parameter's model, or a DataFrame's columns, sent as if they were parameters."""
    missing = [spec.name for spec in signature.inputs if not spec.optional and spec.name not in root]
    loose = {key: value for key, value in root.items() if not signature.input(key)}
    if len(missing) != 1:
        return False
    name = missing[0]
    item, rank = innermost(schema_of(signature, name), signature.body_schema or {})
    known = {*properties_of(item), *names_in(item, "columns")}
    if rank > 1 or not loose.keys() & known:
        return False
    is_one_row = item.get("type") == "dataframe" and not any(
        isinstance(expanded(cell), list) for cell in loose.values()
    )
    in_list = rank == 1 or is_one_row
    layout = "[{...}]" if in_list else "{...}"
    request.add(
        "wrong-envelope",
        Effect.REFUSED if (signature.body_schema or {}).get("title") == "Input" else Effect.BREAKS,
        f"the body has {listing(loose, 4)}, which the API takes inside {quote(name)}",
        f"Send {{{quote(name)}: {layout}}}.",
        cause="no-envelope",
        tensor=name,
        path=(),
        repair=_wrapping(root, loose, name, in_list),
    )
    return True


def _wrapping(root: dict[str, Any], loose: dict[str, Any], name: str, in_list: bool) -> Repair:
    """Safe only where the whole body goes inside, as otherwise we guess which keys belong there."""
    summary = f"put the fields {'in a list ' if in_list else ''}under {quote(name)}"
    if len(loose) == len(root):
        edits = [Wrap(()), Wrap((), name)] if in_list else [Wrap((), name)]
        return repair(summary, *edits, safe=True)
    parameters = {key: value for key, value in root.items() if key not in loose}
    return repair(summary, Put((), expanded({name: [loose] if in_list else loose} | parameters)), safe=False)


def _report_bare(request: Request, signature: Signature, root: Any) -> None:
    required = [spec for spec in signature.inputs if not spec.optional]
    help = f"Send an object with the keys {listing(spec.name for spec in signature.inputs)}."
    mend: Repair | None = None
    if isinstance(root, list) and len(root) == 1 and isinstance(root[0], dict) and any(map(signature.input, root[0])):
        mend = repair("took the object out of its list", Put((), expanded(root[0])), safe=True)
        help += " Batching happens inside the server, so one item needs no list around it."
    elif len(required) == 1 and required[0].dtype != "file":
        mend = repair(f"put the body under {quote(required[0].name)}", Wrap((), required[0].name), safe=True)
    effect = Effect.BREAKS if signature.descriptor and not required else Effect.REFUSED
    message = f"the body is {kind_of(root)}, and the API takes named parameters"
    request.add("wrong-envelope", effect, message, help, cause="no-envelope", path=(), repair=mend)
