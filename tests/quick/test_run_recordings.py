"""Every recorded request to Triton, forced through `send --run` on the same models."""

from servedebug.check.pipeline import Pipeline
from servedebug.core.errors import ServedebugError
from servedebug.core.options import Options
from servedebug.core.payload import Payload
from servedebug.core.wire import Reply, Wire
from servedebug.decode.replies import decode_reply
from servedebug.send.sending import Sending, send_each
from servedebug.servers.registry import SERVERS
from tests.support.recordings import field, recorded
from tests.support.servers import TRITON_MODELS

# These hang on the server's state, and not on the files: what it has loaded, and its regions of shared memory.
OF_THE_SERVER = {"out-shm-unregistered", "model-not-loaded", "ver-3"}


def values(result):
    outputs = {output.name: (output.dtype, output.shape, str(output.data.tolist())) for output in result.outputs}
    return outputs if result.error is None else "fails"


def test_a_run_fails_or_answers_as_triton_did():
    cases = [case for case in recorded("triton") if case.get("method", "POST") == "POST"]
    differing = set()
    with Pipeline(Options(spec=str(TRITON_MODELS), run=True), picks_among_several=False) as pipeline:
        for case in cases:
            payload = Payload("request", wire=Wire(field(case, "body"), case["headers"]), url=case["path"])
            try:
                (sent,) = send_each(pipeline, [payload], Sending(force=True))
                ours, signature = values(sent.result), sent.case.request.signature
            except ServedebugError:
                ours, signature = "fails", None
            reply = Reply(field(case, "response"), case.get("response_headers") or {}, case["status"])
            if ours != values(decode_reply(reply, SERVERS["triton"], signature)):
                differing.add(case["id"])
    assert len(cases) > 400 and differing == OF_THE_SERVER
