"""KServe's V1 protocol. It looks like TF Serving's, and asks for little more than JSON under an exact content type."""

import re
from dataclasses import replace
from typing import Any
from urllib.parse import quote as escape

from servedebug.core.findings import Effect
from servedebug.core.model import Model
from servedebug.core.repairs import Wrap, repair
from servedebug.core.request import Call, Request, Rules
from servedebug.core.wire import CONTENT_TYPE, JSON_HEADERS, Route, Wire
from servedebug.diagnosis.syntax import ParserRules, open_json
from servedebug.formats.json.literal import to_body
from servedebug.formats.json.nested import gather, is_list
from servedebug.servers.behind import plain
from servedebug.servers.behind.plain import TF_SERVING
from servedebug.servers.envelope import report_type
from servedebug.servers.kserve.metadata import is_python_server
from servedebug.servers.registry import Server
from servedebug.servers.urls import fault_cause

_VERBS = ("predict", "explain")
_PATH = re.compile(r"/v1/models/[^/:]+:(predict|explain)")
# Under any other, even with a charset after it, the model gets the bytes.
_READ_AS_JSON = (
    None,
    "application/json",
    "application/ld+json",
    "application/cloudevents+json",
    "application/octet-stream",
)
_PARSER = ParserRules(last_key_wins=True)
_STRING_OR_CONSTANT = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"|(NaN|Infinity)', re.S)


class Adapter(plain.Adapter):
    def __init__(self, backend: Server | None) -> None:
        super().__init__(TF_SERVING)  # for the layout of rows, and of "predictions"

    def path(self, route: Route, request: Request | None) -> str:
        verb = "explain" if route.verb == "explain" else "predict"
        return f"/v1/models/{escape(route.model or 'MODEL', safe='', errors='replace')}:{verb}"

    def path_fault(self, path: str, model: Model | None) -> str | None:
        """Only where we saw the Python server: TF Serving behind KServe's ingress has versions and more verbs."""
        bare = path.partition("?")[0]
        if not is_python_server(model) or _PATH.fullmatch(bare):
            return None
        return fault_cause(bare, _VERBS)

    def parse(self, wire: Wire, model: Model | None, route: Route) -> Request:
        request = Request(Rules("KServe"), signature=model.signature(route.signature) if model else None)
        is_read = wire.header(CONTENT_TYPE) in _READ_AS_JSON
        if not is_read and not plain.looks_like_json(wire.body):
            return request  # an image, say, for a model that reads the bytes itself
        request.doubtful = not is_read
        root = open_json(request, wire.body, _PARSER).root
        if not request.partial:
            _check_envelope(request, wire, root)
        if not request.findings and model and plain.knows_inputs(request):
            request = self._compare(request, wire, model, route, root)
        if not is_read:
            effect = Effect.BREAKS if is_python_server(model) else Effect.RISKY
            plain.report_content_type(request, wire, effect, "so KServe's Python server hands the model raw bytes")
        return request

    def _compare(self, request: Request, wire: Wire, model: Model, route: Route, root: Any) -> Request:
        """Rows are matched with a signature as TF Serving matches them. KServe enforces none of it."""
        if not isinstance(root, dict) or not root.keys() & {"instances", "inputs"}:
            message = "the body has no \"instances\", so it is the model's own, and wasn't compared with the signature"
            request.add(
                "unchecked", Effect.UNKNOWN, message, 'KServe\'s own runtimes need "instances".', cause="custom-body"
            )
            return request
        assert request.signature is not None
        if is_python_server(model):
            model = replace(model, signatures=(request.signature._replace(name="serving_default"),))
        compared = TF_SERVING.requests.parse(wire, model, route._replace(verb="predict"))
        rules = compared.rules._replace(server="KServe", missing_help="")
        # Any other key goes to the model, which may well read it.
        findings = [found for found in compared.findings if found.code != "ignored-key"]
        return replace(compared, rules=rules, findings=findings, doubtful=True)

    def encode(self, call: Call, model: Model | None, route: Route) -> Wire:
        if plain.knows_inputs(call) and not is_python_server(model):
            return TF_SERVING.requests.encode(call._replace(verb="predict"), model, route)
        call._replace(parameters={}).refuse_extras("KServe's V1 API")
        body = plain.as_instances(call)
        if len(call.feeds) > 1 and "instances" in body:  # its runtimes make a DataFrame of each instance
            body = {"instances": [{name: [cell] for name, cell in row.items()} for row in body["instances"]]}
        if call.parameters:
            body["parameters"] = dict(call.parameters)
        return Wire(to_body(body), JSON_HEADERS)

    def example_call(self, call: Call, model: Model) -> Call:
        return call

    def review(self, request: Request, model: Model | None) -> None:
        return None


def _check_envelope(request: Request, wire: Wire, root: Any) -> None:
    has_constant = b"NaN" in wire.body or b"Infinity" in wire.body
    if has_constant and any(match[1] for match in _STRING_OR_CONSTANT.finditer(wire.body)):
        request.refuse(
            "non-finite", "the body has NaN or Infinity, which KServe's parser refuses", "Send null, or a number."
        )
    if not isinstance(root, dict):
        message = "the body is no JSON object, which only a model of your own can read"
        mend = repair('put the body under "instances"', Wrap((), "instances"), safe=False) if is_list(root) else None
        request.add(
            "wrong-envelope",
            Effect.RISKY,
            message,
            'Send {"instances": [...]}.',
            cause="no-envelope",
            path=(),
            repair=mend,
        )
    elif "instances" in root and not is_list(root["instances"]):
        mend = repair('put "instances" in a list', Wrap(("instances",)), safe=isinstance(root["instances"], dict))
        report_type(request, root["instances"], ("instances",), "a list", repair=mend)
    elif {"instances", "inputs"} <= root.keys():
        message = 'the body has both "instances" and "inputs", and KServe\'s own runtimes read only "inputs"'
        request.add("ignored-key", Effect.RISKY, message, "Remove one.", path=("instances",), at_key=True)
    elif "instances" in root and not plain.knows_inputs(request):
        _check_rows(request, root["instances"])


def _check_rows(request: Request, rows: Any) -> None:
    """What KServe's own runtimes fail on. A model of the user's may take it."""
    first = rows[0] if isinstance(rows, list) and rows else None
    if (
        isinstance(first, dict)
        and first
        and not any(is_list(cell) or isinstance(cell, dict) for cell in first.values())
    ):
        message = "each instance has single values, of which KServe's scikit-learn runtime can't make a DataFrame"
        help = 'For that runtime, put each value in a list: {"age": [31]}.'
    elif gather(rows).ragged:
        message, help = "the instances differ in length, which KServe passes on", "Most models need rows of one length."
    else:
        return
    request.add("unchecked", Effect.UNKNOWN, message, help, cause="instances", path=("instances",))
