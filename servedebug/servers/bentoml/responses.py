"""Read the answer."""

from typing import Any

from servedebug.core.findings import Effect, Finding
from servedebug.core.model import Signature
from servedebug.core.request import Request
from servedebug.core.result import Result
from servedebug.core.text import plural
from servedebug.core.wire import CONTENT_TYPE, Reply
from servedebug.formats.json.document import Document
from servedebug.formats.json.nested import is_list, length_of
from servedebug.servers.bentoml.signature import is_stream
from servedebug.servers.bentoml.streams import pieces_of
from servedebug.servers.defaults import layout_changes
from servedebug.servers.outputs import response_json
from servedebug.servers.plain_answers import BY_KEY, RESULT, any_answer

__all__ = ["decode", "layout_changes", "review_result"]


def decode(reply: Reply, signature: Signature | None) -> Result | None:
    if reply.rpc:
        return None
    root = _json_of(reply, signature)
    if root is None and signature is None:
        return None
    spec = signature.output(RESULT) if signature else None
    result = any_answer(root, reply.body, spec.dtype if spec else None)
    for output in result.outputs:
        output.has_own_shape = not (signature and is_stream(signature))
    return result


def _json_of(reply: Reply, signature: Signature | None) -> Any:
    if signature and is_stream(signature):
        return pieces_of(reply.body, signature)
    if "text/plain" in (reply.header(CONTENT_TYPE) or ""):
        return None
    return response_json(reply.body)


def review_result(request: Request, result: Result) -> list[Finding]:
    signature, document = request.signature, request.source
    if signature is None or not isinstance(document, Document) or not result.outputs:
        return []
    sent, results = _items_sent(document.root), _results_in(result)
    if signature.batchable and sent is not None and results != sent and request.verb is None:
        answered = "no list" if results is None else plural(results, "result")
        message = f"the request had {plural(sent, 'item')}, and the answer has {answered}"
        help = "A batchable API must return one result for each item, in order."
        return [Finding("result-mismatch", Effect.ALTERED, message, help)]
    if signature.descriptor and isinstance(document.root, dict) and results == 1:
        message = "one object went in, and a list of one came out"
        help = "Batching is inside the runner, so the request is right. Have the service return runner.run([x])[0]."
        return [Finding("batched-api", Effect.NOTE, message, help, cause="runner-batch")]
    return []


def _items_sent(root: Any) -> int | None:
    values = root.values() if isinstance(root, dict) else [root]
    return next((length_of(value) for value in values if is_list(value)), None)


def _results_in(result: Result) -> int | None:
    """The length of an answer that is a list."""
    output = result.outputs[0]
    is_a_list = output.name == RESULT or BY_KEY in result.notes
    return output.shape[0] if is_a_list and output.shape else None
