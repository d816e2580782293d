"""A front that changes nothing. The backend's rules apply if we have its model, and otherwise any body may be right."""

from contextlib import suppress
from typing import Any

from servedebug.core.findings import Effect, Finding
from servedebug.core.model import Model, Signature
from servedebug.core.repairs import Rewrite, repair
from servedebug.core.request import Call, Request, Rules
from servedebug.core.result import Result
from servedebug.core.wire import CONTENT_TYPE, JSON_HEADERS, Reply, Route, Wire
from servedebug.diagnosis.syntax import ParserRules, open_json
from servedebug.formats.http.multipart import URL_ENCODED, media_type
from servedebug.formats.json.literal import to_body
from servedebug.formats.json.nested import outline
from servedebug.servers.editing import Editor
from servedebug.servers.outputs import response_json
from servedebug.servers.plain_answers import any_answer
from servedebug.servers.protocols import MALFORMED
from servedebug.servers.registry import SERVERS, Server

TF_SERVING, TRITON = SERVERS["tfserving"], SERVERS["triton"]
_LENIENT = ParserRules(frozenset({"bom", "number-too-big", "lone-surrogate"}), last_key_wins=True)


def knows_inputs(call_or_request: Call | Request) -> bool:
    signature = call_or_request.signature
    return signature is not None and signature.inputs_known


def looks_like_json(body: bytes) -> bool:
    return body[:1000].lstrip().startswith((b"{", b"["))


def report_content_type(request: Request, wire: Wire, effect: Effect, consequence: str) -> None:
    request.add(
        "wrong-header",
        effect,
        f'Content-Type is "{wire.header(CONTENT_TYPE)}", {consequence}',
        "Send exactly -H 'Content-Type: application/json'; curl's -d sends a form type by default.",
        cause="content-type",
        repair=repair("set Content-Type", Rewrite(headers=JSON_HEADERS), safe=True),
    )


class Adapter:
    """Meets the protocols `Requests` and `Responses`."""

    added_keys: frozenset[str] = frozenset()  # what the front adds to the backend's answer

    def __init__(self, backend: Server | None) -> None:
        self.backend = backend

    def path(self, route: Route, request: Request | None) -> str:
        return (self.backend or TF_SERVING).requests.path(route, request)

    def path_fault(self, path: str, model: Model | None) -> str | None:
        return None

    def parse(self, wire: Wire, model: Model | None, route: Route) -> Request:
        if self.backend:
            return self.backend.requests.parse(wire, model, route)
        return self.parse_any(wire)

    def parse_any(self, wire: Wire) -> Request:
        """Only a body that is meant as JSON can be wrong, by not being JSON."""
        request = Request(Rules("the server"), doubtful=True)
        stated = media_type(wire).lower()
        if stated == "application/json" or (stated in ("", URL_ENCODED) and looks_like_json(wire.body)):
            open_json(request, wire.body, _LENIENT)
        if stated == URL_ENCODED and looks_like_json(wire.body):
            report_content_type(request, wire, Effect.RISKY, "and the body is JSON")
        return request

    def review(self, request: Request, model: Model | None) -> None:
        if self.backend and request.form != "unknown":
            self.backend.requests.review(request, model)

    def encode(self, call: Call, model: Model | None, route: Route) -> Wire:
        if self.backend:
            return self.backend.requests.encode(call, model, route)
        call.refuse_extras("a plain JSON body")
        return Wire(to_body(self.plain_body(call)), JSON_HEADERS)

    def plain_body(self, call: Call) -> Any:
        return {feed.name: feed.data for feed in call.feeds}

    def editor(self, wire: Wire, request: Request) -> Editor:
        if self.backend and request.form != "unknown":
            return self.backend.requests.editor(wire, request)
        return Editor(wire, request)

    def example_call(self, call: Call, model: Model) -> Call:
        return self.backend.requests.example_call(call, model) if self.backend else call

    def decode(self, reply: Reply, signature: Signature | None) -> Result | None:
        """In a backend's format where it is in one. A handler before the backend may answer with anything."""
        root = response_json(reply.body)
        keys = root.keys() - self.added_keys if isinstance(root, dict) else set()
        if keys in ({"predictions"}, {"outputs"}) or (signature and keys == {"results"}):
            writer: Server | None = TF_SERVING
        elif {"model_name", "outputs"} <= keys:
            writer = TRITON
        else:
            writer = None if self.backend is TF_SERVING else self.backend
        with suppress(*MALFORMED):
            if writer and (result := writer.responses.decode(reply, signature)) is not None:
                return result
        return any_answer(root, reply.body)

    def review_result(self, request: Request, result: Result) -> list[Finding]:
        return []

    def layout_changes(self, old: Signature, new: Signature) -> dict[str, str]:
        return {}


def as_instances(call: Call) -> dict[str, Any]:
    """Data for a model whose inputs we don't know: one array as bare rows, and columns as a record a row."""
    firsts = {outline(feed.data)[:1] for feed in call.feeds}
    if len(firsts) != 1 or () in firsts:  # they aren't rows, so they are the keys of a body of the model's own
        return {feed.name: feed.data for feed in call.feeds}
    if len(call.feeds) == 1:
        return {"instances": call.feeds[0].data}
    (rows,) = firsts.pop()
    return {"instances": [{feed.name: feed.data[row] for feed in call.feeds} for row in range(rows)]}
