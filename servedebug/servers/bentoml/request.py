"""How BentoML reads a request."""

import re
from typing import Any

from servedebug.core.errors import UsageError
from servedebug.core.findings import Effect
from servedebug.core.model import Model, Signature
from servedebug.core.repairs import Put, Rewrite, Wrap, repair
from servedebug.core.request import Request, Rules, Tensor
from servedebug.core.text import closest, listing, quote
from servedebug.core.wire import CONTENT_TYPE, JSON_HEADERS, Route, Wire
from servedebug.diagnosis.syntax import Parser, open_json, report_repeated
from servedebug.readers.document import Document
from servedebug.readers.nested import expanded, kind_of
from servedebug.servers.bentoml.signature import WHOLE_BODY, takes_whole_body
from servedebug.servers.envelope import report_foreign

RULES = Rules("BentoML", extra=Effect.ALTERED)
_PARSER = Parser(frozenset({"number-too-big"}), last_key_wins=True)
_LEGACY_PARSER = Parser(frozenset({"number-too-big", "bom", "utf-16", "lone-surrogate"}), last_key_wins=True)


def _api(wire: Wire, model: Model, route: Route) -> Signature | None:
    if wire.path:
        path = re.sub(r"/submit$", "", wire.path.partition("?")[0]).rstrip("/")
        routes = {(signature.route or "").rstrip("/"): signature for signature in model.signatures}
        last = path.rpartition("/")[2]
        return routes.get(path) or (model.signature(last) if last else None) or routes.get(closest(path, routes) or "?")
    if found := model.signature(route.signature):
        return found
    root = Document(wire.body).root if route.signature is None else None
    keys = set(root) if isinstance(root, dict) else set()
    fitting = [api for api in model.signatures if keys and keys <= {spec.name for spec in api.inputs}]
    if len(fitting) != 1:
        names = listing((api.name for api in fitting or model.signatures), 30)
        raise UsageError(f"which API is this for? Pass --signature with one of {names}, or put its route in --url.")
    return fitting[0]


def parse(wire: Wire, model: Model | None, route: Route) -> Request:
    signature = _api(wire, model, route) if model else None
    request = Request(RULES, "keyed", signature=signature)
    schema = (signature and signature.body_schema) or {}
    legacy = bool(signature and signature.descriptor)
    whole = signature is None or takes_whole_body(signature)
    if whole and schema.get("type") in ("string", "file"):
        return request  # any bytes will do
    if not legacy and not _check_content_type(request, wire, schema):
        return request
    document = open_json(request, wire.body or (b"" if legacy else b"{}"), _LEGACY_PARSER if legacy else _PARSER)
    root = document.root
    if schema.get("type") == "dataframe" and legacy:
        request.doubtful = True  # it takes CSV and Parquet too
    if not document.readable or signature is None:
        return request
    if whole:
        request.tensors, request.complete = [Tensor(WHOLE_BODY, None, None)], True
    elif isinstance(root, dict):
        _read_keys(request, signature, root, schema)
    else:
        _report_bare(request, signature, root, legacy)
    if signature.batchable:
        message = "the API is batchable: it takes a list even for one item, and answers with a list of the same length"
        request.add("batched-api", Effect.NOTE, message, "For one item, the result is element 0.")
    return request


def _check_content_type(request: Request, wire: Wire, schema: dict[str, Any]) -> bool:
    """False if the body is a form, which isn't checked."""
    content_type = (wire.header(CONTENT_TYPE) or "").partition(";")[0].strip()
    if content_type not in ("application/x-www-form-urlencoded", "multipart/form-data"):
        return True
    if not wire.body.lstrip().startswith((b"{", b"[")):
        request.add(
            "unchecked",
            Effect.UNKNOWN,
            "the body is a form, whose fields aren't checked",
            "Send JSON to have it checked.",
            cause="form",
        )
        return False
    request.add(
        "wrong-header",
        Effect.REFUSED if schema.get("required") else Effect.BREAKS,
        'the body is JSON, and Content-Type calls it a form, so BentoML finds no fields and says "Field required"',
        "Send -H 'Content-Type: application/json'; curl's -d sends a form type by default.",
        cause="content-type",
        repair=repair("set Content-Type", Rewrite(headers=JSON_HEADERS), safe=True),
    )
    return True


def _read_keys(request: Request, signature: Signature, root: dict[str, Any], schema: dict[str, Any]) -> None:
    extra = schema.get("additionalProperties")
    needs_more = any(not spec.optional and spec.name not in root for spec in signature.inputs)
    if needs_more and root.keys() & {"instances", "inputs"} and not any(map(signature.input, root)):
        report_foreign(request, root, "the body is in another server's format", "Key it by the API's parameter names.")
        return
    if extra is False:
        request.rules = RULES._replace(extra=Effect.REFUSED)
    report_repeated(request, root, (), last=True)
    request.tensors = [Tensor(key, None, None, (key,), (key,)) for key in root if not extra or signature.input(key)]
    request.complete = True


def _report_bare(request: Request, signature: Signature, root: Any, legacy: bool) -> None:
    required = [spec for spec in signature.inputs if not spec.optional]
    single = (
        isinstance(root, list) and len(root) == 1 and isinstance(root[0], dict) and any(map(signature.input, root[0]))
    )
    help = f"Send an object with the keys {listing(spec.name for spec in signature.inputs)}."
    mend = None
    if single:
        mend = repair("took the object out of its list", Put((), expanded(root[0])), safe=True)
        help += " Batching happens inside the server, so one item needs no list around it."
    elif len(required) == 1:
        mend = repair(f"put the body under {quote(required[0].name)}", Wrap((), required[0].name), safe=True)
    effect = Effect.BREAKS if legacy and not required else Effect.REFUSED
    request.add(
        "wrong-envelope",
        effect,
        f"the body is {kind_of(root)}, and the API takes named parameters",
        help,
        cause="no-envelope",
        path=(),
        repair=mend,
    )
