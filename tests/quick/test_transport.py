"""Streams, threads, retries and refusals, against small servers whose behaviour the test decides."""

import gzip
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import pytest

from servedebug.core.errors import ServerError
from servedebug.core.wire import Reply
from servedebug.transport import retry
from servedebug.transport.address import parse_url
from servedebug.transport.link import Link, Settings
from tests.support.mocks import answering, on_socket

METHOD = "/test.Service/Call"
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"


def link_to(url, **settings):
    return Link(parse_url(url).address, Settings(**settings))


@contextmanager
def grpc_server(handler, options=()):
    handlers = [grpc.method_handlers_generic_handler("test.Service", {"Call": handler})]
    server = grpc.server(ThreadPoolExecutor(8), handlers=handlers, options=options)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield f"grpc://127.0.0.1:{port}"
    finally:
        server.stop(0)


def test_threads_share_a_link_and_each_gets_its_own_answer():
    bodies = [b"%d" % number for number in range(40)]
    with (
        grpc_server(grpc.unary_unary_rpc_method_handler(lambda body, context: body)) as url,
        answering(lambda call: (200, {}, call.body)) as mock,
        ThreadPoolExecutor(8) as pool,
    ):
        over_grpc, over_http = link_to(url), link_to(mock.url)
        assert list(pool.map(lambda body: over_grpc.call(METHOD, body).body, bodies)) == bodies
        assert list(pool.map(lambda body: over_http.exchange("POST", "/", body, {}).body, bodies)) == bodies


def test_a_grpc_stream_yields_each_message_as_it_arrives_and_a_failed_status_last():
    was_read = threading.Event()

    def words(requests, context):
        yield next(requests)
        assert was_read.wait(10)
        yield b"second"
        context.abort(grpc.StatusCode.INTERNAL, "the model broke")

    with grpc_server(grpc.stream_stream_rpc_method_handler(words)) as url:
        replies = link_to(url).stream_call(METHOD, b"first")
        assert next(replies).body == b"first"
        was_read.set()
        assert [(reply.status, reply.body) for reply in replies] == [(200, b"second"), (500, b"the model broke")]


def test_a_grpc_stream_that_stalls_is_timed_out_and_cancelled():
    cancelled = threading.Event()

    def stall(requests, context):
        context.add_callback(cancelled.set)
        yield b"first"
        cancelled.wait(10)

    with grpc_server(grpc.stream_stream_rpc_method_handler(stall)) as url:
        with pytest.raises(ServerError, match="no full answer"):
            list(link_to(url, timeout=0.3).stream_call(METHOD, b""))
        assert cancelled.wait(5)


def test_http_pieces_arrive_one_by_one_and_a_broken_stream_isnt_repeated():
    was_read, connections, pieces = threading.Event(), [], []

    def stream(connection):
        connections.append(connection.recv(65536))
        connection.sendall(CHUNKED + b"5\r\nfirst\r\n")
        if was_read.wait(10):
            connection.sendall(b"6\r\nsecond\r\n")

    def keep(piece):
        pieces.append(piece)
        was_read.set()

    with on_socket(stream) as port, pytest.raises(ServerError, match="cut its answer short"):
        link = link_to(f"http://127.0.0.1:{port}")
        retry.with_retries(lambda: link.exchange("GET", "/", None, {}, on_piece=keep), 3)
    assert pieces == [b"first", b"second"] and len(connections) == 1


def test_an_error_body_isnt_a_piece_and_is_inflated():
    pieces = []
    with answering(lambda call: (400, {"Content-Encoding": "gzip"}, gzip.compress(b"no"))) as mock:
        reply = link_to(mock.url).exchange("GET", "/", None, {}, on_piece=pieces.append)
    assert (reply.body, reply.header("Content-Encoding"), pieces) == (b"no", None, [])


def test_the_servers_message_limit_is_a_refusal_and_ours_is_a_limit(monkeypatch):
    echo = grpc.unary_unary_rpc_method_handler(lambda body, context: body)
    with grpc_server(echo, [("grpc.max_receive_message_length", 1000)]) as url:
        reply = link_to(url).call(METHOD, bytes(2000))
        assert reply.status == 413 and b"larger than max" in reply.body
        monkeypatch.setenv("SERVEDEBUG_MAX_RESPONSE_BYTES", "100")
        with pytest.raises(ServerError, match="SERVEDEBUG_MAX_RESPONSE_BYTES"):
            link_to(url).call(METHOD, bytes(500))


@pytest.mark.parametrize(
    ("reply", "code", "words"),
    [
        (Reply(b'{"error": "Server not ready"}', {}, 503), "unavailable", '503: "Server not ready"'),
        (Reply(b"<html><body><h1>Slow down</h1></body></html>", {}, 429), "unavailable", '"Slow down"'),
        (Reply(b"", {}, 503), "unavailable", "overloaded"),
        (Reply(b"This API is restricted, expecting header 'admin'", {}, 403), "unauthorized", "-H 'admin: ...'"),
        (Reply(b"RBAC: access denied", {}, 403), "unauthorized", "RBAC: access denied"),
    ],
)
def test_a_refusal_keeps_the_servers_words(reply, code, words):
    error = link_to("http://127.0.0.1:1").refusal(reply)
    assert error.code == code and words in str(error)
    assert ("overloaded" in str(error)) == (not reply.body)


LOST, REFUSED = ServerError("it closed. Look.", "connection-lost"), ServerError("nothing is listening. Start it.")


def attempts(outcomes, retries, monkeypatch):
    """How many attempts were made, what was said, and how it ended. The last outcome repeats."""
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    made, said = [], []

    def attempt():
        outcome = outcomes[min(len(made), len(outcomes) - 1)]
        made.append(outcome)
        if isinstance(outcome, ServerError):
            raise outcome
        return outcome

    try:
        end = retry.with_retries(attempt, retries, say=said.append)
    except ServerError as error:
        end = error
    return len(made), said, end


@pytest.mark.parametrize(
    ("outcome", "retries", "count"),
    [
        (LOST, None, 2),
        (Reply(b"", {}, 502), None, 2),
        (Reply(b"upstream connect error. reset reason: connection termination", {}, 503), None, 2),
        (LOST, 4, 5),
        (LOST, 0, 1),
        (REFUSED, None, 6),
        (Reply(b"no healthy upstream", {}, 503), None, 6),
        (Reply(b"OOM when allocating tensor", {}, 429), None, 1),
        (Reply(b'{"error": "the feature store refused our connection"}', {}, 503), None, 1),
        (Reply(b'{"error": "Model with name iris is not ready."}', {}, 503), None, 6),
        (Reply(b'{"error": "Exceeds maximum queue size"}', {}, 503), None, 6),
        (Reply(b"no", {}, 500), None, 1),
    ],
)
def test_how_often_a_request_is_posted_and_each_retry_is_said(outcome, retries, count, monkeypatch):
    made, said, end = attempts([outcome], retries, monkeypatch)
    assert (made, len(said), end) == (count, count - 1, outcome)


def test_a_server_that_is_gone_after_the_request_is_said_to_have_crashed(monkeypatch):
    _, said, end = attempts([LOST, REFUSED], None, monkeypatch)
    assert said[0].startswith("retry 1 of 5") and said[0].endswith("it closed")
    assert "may have crashed it" in str(end)


def aborting(code, words, calls):
    def abort(body, context):
        calls.append(body)
        context.abort(code, words)

    return grpc_server(grpc.unary_unary_rpc_method_handler(abort))


@pytest.mark.parametrize(
    "words",
    [
        "the feature store is down: Connection refused",
        "failed to connect to all addresses; last error: Connection refused",
        "DNS resolution failed for features:80",
    ],
)
def test_a_models_own_unavailable_is_quoted_and_not_repeated(words):
    calls = []
    with aborting(grpc.StatusCode.UNAVAILABLE, words, calls) as url:
        link = link_to(url)
        reply = retry.with_retries(lambda: link.call(METHOD, b""), None)
    said = str(link.refusal(reply, "Start the server."))
    assert words in said and "The server is up" in said and len(calls) == 1


def test_a_full_queue_is_tried_again():
    calls = []
    with aborting(grpc.StatusCode.UNAVAILABLE, "Exceeds maximum queue size", calls) as url:
        retry.with_retries(lambda: link_to(url).call(METHOD, b""), 1)
    assert len(calls) == 2


def test_a_long_grpc_error_arrives_whole_and_once():
    calls, words = [], "Traceback\n" + "  a line of it\n" * 2000 + "KeyError: 'age'"
    with aborting(grpc.StatusCode.INTERNAL, words, calls) as url:
        reply = retry.with_retries(lambda: link_to(url).call(METHOD, b""), None)
    assert (reply.status, reply.body.decode(), len(calls)) == (500, words, 1)


def test_calls_share_a_connection_and_no_cookie():
    requests = []

    def keep_alive(connection):
        while request := connection.recv(65536):
            requests.append((connection, request))
            connection.sendall(b"HTTP/1.1 200 OK\r\nSet-Cookie: a=b\r\nContent-Length: 2\r\n\r\n{}")

    with on_socket(keep_alive) as port:
        assert [link_to(f"http://127.0.0.1:{port}").fetch("/v2")[1] for _ in range(2)] == [{}, {}]
    assert requests[0][0] is requests[1][0] and b"Cookie" not in requests[1][1]
