"""The recorded requests and answers, and servers that replay them."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

from tests.support.mocks import answering
from tests.support.servers import FIXTURES

_FRAMING = ("Content-Encoding", "Inference-Header-Content-Length")


@cache
def recorded(server, name="cases"):
    with (FIXTURES / server / f"{name}.jsonl").open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def case_named(server, name, file="cases"):
    return next(case for case in recorded(server, file) if case["id"] == name)


def field(case, name):
    return base64.b64decode(case[f"{name}_b64"]) if f"{name}_b64" in case else (case.get(name) or "").encode()


def _key(method, path, headers, body):
    return method, path, tuple(headers.get(name) for name in _FRAMING), body


@contextmanager
def replaying(server, inference=True):
    rows = [(row.get("method", "GET"), row) for row in recorded(server, "get")]
    rows += [("POST", row) for row in recorded(server)] if inference else []
    table = {
        _key(method, row["path"], row.get("headers", {}), field(row, "body")): row for method, row in reversed(rows)
    }

    def answer(call):
        row = table.get(_key(call.method, call.path, call.headers, call.body))
        if row is None:
            return 404, {}, b'{"error": "not recorded"}'
        headers = {"Content-Type": row.get("content_type") or "application/json"} | row.get("response_headers", {})
        return row["status"], headers, field(row, "response")

    with answering(answer) as mock:
        yield mock


@contextmanager
def replaying_grpc(server):
    """Requests are matched as messages, since a map's order on the wire is free."""
    import grpc

    from servedebug.servers.tfserving.messages import messages

    def key(method, body):
        if method in ("Predict", "Classify", "Regress"):
            kind = messages()["PredictRequest" if method == "Predict" else "ClassificationRequest"]
            body = kind.FromString(body).SerializeToString(deterministic=True)
        return method, body

    table = {key(row["method"], field(row, "request")): row for row in reversed(recorded(server, "grpc"))}
    methods = {method for method, _ in table}

    class Handler(grpc.GenericRpcHandler):
        def service(self, details):
            method = details.method.rpartition("/")[2]

            def answer(body, context):
                row = table.get(key(method, body), {"code": "NOT_FOUND", "details": "not recorded"})
                if row["code"] != "OK":
                    context.abort(grpc.StatusCode[row["code"]], row["details"])
                return field(row, "response")

            return grpc.unary_unary_rpc_method_handler(answer) if method in methods else None

    replay = grpc.server(ThreadPoolExecutor(4), handlers=[Handler()])
    port = replay.add_insecure_port("127.0.0.1:0")
    replay.start()
    try:
        yield f"grpc://127.0.0.1:{port}"
    finally:
        replay.stop(0)
