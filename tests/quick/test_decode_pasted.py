"""An answer among other text is read exactly, or refused."""

import json

import numpy as np
import pytest

import servedebug
from tests.support.cli import cli

ANSWER = {"predictions": [[0.125, -0.875], [10.5, 2.0]]}
LINE, LINES = json.dumps(ANSWER), json.dumps(ANSWER, indent=2)


def prefixed(prefix):
    return "".join(f"{prefix(number)}{line}\n" for number, line in enumerate(LINES.splitlines()))


CURL = f"* Connected\n> POST /v1/models/m:predict HTTP/1.1\n>\n< HTTP/1.1 200 OK\n< Content-Length: {len(LINE)}\n<\n"
METER = "\r100   123  100    50  100    73   5000   7300 --:--:-- --:--:-- --:--:-- 12300\n"
PASTED = {
    "label": f"Status: 200\nReply: {LINE}\ndone\n",
    "label above": f"Response:\n{LINES}\n",
    "comment": f"curl localhost:8501/v1/models/m:predict -d '{{\"instances\": [1]}}'\n# gives {LINE}\n",
    "comments": prefixed(lambda number: "# "),
    "log": f'2024-05-01 10:00:00 INFO sent {{"instances": [1]}}\n2024-05-01 10:00:01 INFO got {LINE} in 3 ms\n',
    "log of lines": prefixed(lambda number: f"2024-05-01T10:00:00.{number:03}Z "),
    "log in JSON": json.dumps({"level": "info", "message": f"got {LINE}"}) + '\n{"level": "info", "message": "done"}',
    "a field of a log": json.dumps({"severity": "INFO", "sent": {"instances": [1]}, "got": ANSWER}),
    "compose": prefixed(lambda number: "client-1  | "),
    "log of one record": f"[10:00:01] INFO answer: {LINES}\n",
    "python": f"result = {ANSWER!r}\n",
    "bytes": f"content: {LINE.encode()!r}\n",
    "colours": LINES.replace('"predictions"', '\x1b[34;1m"predictions"\x1b[0m'),
    "twice": f"got {LINE}\nagain {LINE}\n",
    "curl in a number": f"{CURL}{LINE[:21]}{{ [50 bytes data]\n{LINE[21:]}",
    "curl's meter": f"{CURL}{LINE[:21]}{METER}* Connection #0 to host localhost left intact\n{LINE[21:]}",
    "curl between lines": LINES.replace("\n", "\n* TLSv1.2 (IN), TLS header, Supplemental data (23):\n", 3),
}


@pytest.mark.parametrize("text", PASTED.values(), ids=PASTED)
@pytest.mark.parametrize("saved", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-16")])
def test_the_answer_is_found(text, saved):
    assert cli("decode", "--json", stdin=saved(text)).json["outputs"][0]["data"] == ANSWER["predictions"]


def test_curls_words_in_a_string_stay():
    texts = ["a * Connection b", "{ [5 bytes data]"]
    assert servedebug.decode(CURL + json.dumps({"predictions": texts}, indent=1))["predictions"].tolist() == texts


@pytest.mark.parametrize(
    "text",
    [
        f"old: {LINE}\nnew: {LINE.replace('2.0', '3.0')}\n",
        f"Reply: {LINE[:-4]}\n",
        'metadata: {"name": "m", "inputs": [], "outputs": [{"name": "y", "datatype": "FP32", "shape": [1]}]}',
        'name: "m"\nversions: "1"\nplatform: "onnx"\noutputs {\n name: "y"\n datatype: "FP32"\n shape: -1\n}\n',
        'name:"m" versions:"1" platform:"onnx" outputs:{name:"y" datatype:"FP32" shape:2}',
        'name: "m"\noutputs {\n name: "y"\n datatype: "FP32"\n shape: 0\n}\n',
        'outputs {\n name: "y"\n datatype: "FP32"\n shape: -1\n}\n',
        '{"name": "m", "max_batch_size": 0, "input": [], "output": [{"name": "y", "dims": [2]}]}',
        '{"model_version_status": [{"version": "1", "state": "AVAILABLE"}]}',
        '{"name": "triton", "version": "2.51.0", "extensions": ["classification"]}',
        '[{"name": "m", "version": "1", "state": "READY"}]',
        '{"model_spec": {"name": "m"}, "metadata": {"signature_def": {"signature_def": {}}}}',
    ],
)
def test_what_is_not_one_whole_answer_is_refused(text):
    done = cli("decode", stdin=text)
    assert (done.code, done.out) == (2, "")


@pytest.mark.parametrize("prefix", ["# ", "client-1  | "])
def test_a_printed_message_or_a_stream_behind_a_prefix(prefix):
    message = 'model_name: "m"\noutputs {\n name: "y"\n datatype: "INT32"\n shape: 2\n'
    message += " contents {\n  int_contents: [1, 2]\n }\n}"
    events = 'event: a\ndata: {"model_name": "m", "y": 1}\nevent: a\ndata: {"model_name": "m", "y": 2}'
    for text in (message, events):
        assert servedebug.decode("".join(f"{prefix}{line}\n" for line in text.splitlines()))["y"].tolist() == [1, 2]


def test_an_error_as_a_streams_only_event():
    assert servedebug.decode('HTTP/1.1 400 Bad Request\r\n\r\ndata: {"error": "boom"}\n\n').error == "boom"


def test_an_error_behind_a_label_is_a_failure():
    assert cli("decode", "--json", stdin='Reply: {"error": "boom"}').json["error"]["message"] == "boom"


def test_a_key_that_the_first_row_lacks_is_kept():
    result = servedebug.decode(
        {"predictions": [{"a": 1}, {"a": 2, "id": 2**60 + 1, "flag": "x"}, {"a": 3, "p": 0.5}], "why": [7]}
    )
    assert {name: result[name].tolist() for name in result} == {
        "a": [1, 2, 3],
        "flag": [None, "x", None],
        "id": [None, 2**60 + 1, None],
        "p": [None, None, 0.5],
        "why": [7],
    }


def binary(values, gap=b""):
    entry = {"name": "y", "datatype": "FP32", "shape": [values.size], "parameters": {"binary_data_size": values.nbytes}}
    return json.dumps({"model_name": "m", "outputs": [entry]}).encode() + gap, values.tobytes()


def test_a_binary_answer_never_gives_other_numbers():
    random = np.random.default_rng(0)
    rewritings = [
        lambda data: data.decode(errors="replace").encode(),
        lambda data: data.decode(errors="ignore").encode(),
        lambda data: data.decode("latin-1").encode(),
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b"\r\n") + b"\r\n",
        lambda data: data + b"\n",
    ]
    for _ in range(300):
        values = np.frombuffer(bytes(random.choice(list(b"\n \t\0?\x80\xcd3"), 8).tolist()), "<f4")
        for gap in (b"", b" ", b"   ", b"\n"):
            head, tail = binary(values, gap)
            exact = f"HTTP/1.1 200 OK\r\nInference-Header-Content-Length: {len(head)}\r\n\r\n".encode() + head + tail
            assert servedebug.decode(exact)["y"].tobytes() == tail
        head, tail = binary(values)
        for rewrite in rewritings:
            try:
                assert servedebug.decode(head + rewrite(tail))["y"].tobytes() == tail
            except servedebug.UsageError as error:
                assert "binary" in str(error)


@pytest.mark.parametrize("gap", [b"", b" ", b"   ", b"\n"])
def test_json_that_ends_in_spaces(gap):
    values = np.array([0.7, 0.2, 0.1, -0.9], "<f4")
    assert servedebug.decode(b"".join(binary(values, gap)))["y"].tolist() == values.tolist()


@pytest.mark.parametrize("labels", ["a\nb\nc\nd", "a\nb", '{"7": "a"}'])
def test_labels_that_dont_fit_are_refused(labels, write):
    done = cli("decode", "--labels", write("labels.txt", labels), stdin='{"predictions": [[0.1, 0.7, 0.2]]}')
    assert (done.code, done.out) == (2, "") and "for 3 scores" in done.err


def test_labels_go_to_the_scores_that_they_fit():
    answer = {"outputs": {"boxes": [[0.1, 0.2, 0.3, 0.4, 0.5]], "scores": [[0.1, 0.7, 0.2]]}}
    for labels, skipped in ((["none", "cat", "dog"], ()), (["cat", "dog"], 0)):
        boxes, scores = servedebug.decode(answer, labels=labels, skip_index=skipped, top=1).outputs
        assert (boxes.top[0][0].label, scores.top[0][0].label) == (None, "cat")


def test_a_table_of_answers_that_was_saved_again(write):
    path = write("answers.csv", "p[0],p[1]\r\n0.5,1.5\r\n\r\n".encode("utf-16"))
    assert servedebug.decode(path)["p"].tolist() == [[0.5, 1.5]]
    refused = cli("decode", write("excel.csv", "p[0];p[1]\n1;2\n"))
    assert refused.code == 2 and 'separated by ";"' in refused.err
    servedebug.decode({"outputs": {"a;b": [1]}}, out=path)
    assert list(servedebug.decode(path)) == ["a;b"]
