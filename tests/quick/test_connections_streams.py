"""Streamed text is printed as it arrives, but never a credential that it echoes."""

import json
import time

import pytest

from tests.support.cli import cli
from tests.support.mocks import on_socket
from tests.support.servers import TRITON_MODELS

TOKEN = "s3cret-t0ken"


def streamed(pieces, *flags, token=TOKEN, ending=b"0\r\n\r\n", pause=0.01, connections=None):
    def behave(connection):
        if connections is not None:
            connections.append(connection)
        request = b""
        while not request.endswith(b"}"):
            request += connection.recv(65536) or b"}"
        connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n")
        for piece in pieces:
            event = f"data: {json.dumps({'text_output': piece})}\n\n".encode()
            connection.sendall(b"%x\r\n%s\r\n" % (len(event), event))
            time.sleep(pause)  # so that each is read by itself
        connection.sendall(ending)

    with on_socket(behave) as port:
        target = ("--url", f"http://127.0.0.1:{port}", "--spec", TRITON_MODELS / "word_stream")
        return cli("send", *target, "--set", "text_input=hi", "--token", token, *flags)


@pytest.mark.parametrize("echo", [[TOKEN], [TOKEN[:3], TOKEN[3:]], [TOKEN[:-1], TOKEN[-1]], list(TOKEN)], ids=str)
def test_a_credential_is_hidden_wherever_it_is_split(echo):
    assert streamed(["it is ", *echo, " now"]).out == "it is REDACTED now\n"
    assert streamed(["it is ", *echo]).out == "it is REDACTED\n"


def test_a_plain_word_is_hidden_only_after_its_name():
    done = streamed(["a te", "st, token: ", "te", "st", " token: test", "ing"], token="test")
    assert done.out == "a test, token: REDACTED token: testing\n"


def test_text_that_only_starts_like_a_credential_is_printed_whole():
    assert streamed(["use s3", " buckets"]).out == "use s3 buckets\n"


def test_text_that_was_held_is_printed_when_the_stream_breaks_off():
    done = streamed(["two ", "words"], ending=b"")
    assert done.code != 0 and done.out.startswith("two words")


@pytest.mark.parametrize("flags", [("--json",), ("--raw",), ("--format", "csv")], ids=str)
def test_a_split_credential_is_hidden_where_the_pieces_stay_apart(flags):
    done = streamed(["it is s3c", "ret-", "t0ken", " now"], *flags)
    assert done.code == 0 and "it is RED" in done.out and " now" in done.out
    assert not any(part in done.out for part in ("s3c", "ret-", "t0ken"))


def test_with_json_a_stream_outlasts_the_timeout_while_pieces_come():
    done = streamed(["a"] * 8, "--json", "--timeout", 1, pause=0.2)
    assert done.code == 0 and done.json["outputs"][0]["data"] == ["a"] * 8


def test_with_json_a_cut_stream_isnt_sent_again():
    connections = []
    done = streamed(["a"], "--json", ending=b"", connections=connections)
    assert done.code == 3 and "cut its answer short" in done.err and len(connections) == 1
