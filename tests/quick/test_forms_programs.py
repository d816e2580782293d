"""A program, or a command that a notebook fills in, gets no verdict as if it were a request."""

import gzip

import pytest

import servedebug
from servedebug.core.options import Options
from servedebug.inputs.forms import from_bytes, read_payloads

URL = "localhost:8501/v1/models/dose:predict"


def read(text, name, form=None):
    return from_bytes(text.encode(), name, form, Options())[0]


@pytest.mark.parametrize(
    "text",
    [
        "import requests\nrow = [1, 2]\nrequests.post(URL, json={'instances': [row]})\n",
        "import requests\nrequests.post('http://a', json={'instances': [[1]]})\n",
        "import json\nbody = {'instances': []}\nfor row in rows:\n    body['instances'].append(row)\n",
        "#!/usr/bin/env python\ndef main():\n    body = {'instances': [1]}\n",
    ],
)
@pytest.mark.parametrize("form", ["py", None])
def test_a_python_program_is_refused_with_the_command_that_shows_its_requests(text, form):
    with pytest.raises(servedebug.UsageError, match=r"servedebug watch python 'my client'"):
        read(text, "my client", form)


def test_a_program_in_another_language_is_refused():
    with pytest.raises(servedebug.UsageError, match="servedebug proxy"):
        read("fetch(url, {body})", "client.js")


def test_data_with_imports_and_a_print_is_still_data():
    payload = read('"""Rows."""\nimport numpy as np\ndata = {"x": np.array([1])}\nprint(data)\n', "data.py", "py")
    assert payload.data.columns["x"].tolist() == [1]


@pytest.mark.parametrize(
    "body", ["{body}", "'{body}'", "{json.dumps(body)}", "{a + b}", """'{{"instances": {rows}}}'"""]
)
def test_a_body_that_the_notebook_fills_in_is_unknown(body):
    with pytest.raises(servedebug.UsageError, match="can't read the curl command"):
        read(f"!curl {URL} -d {body}", "cell.sh", "curl")


@pytest.mark.parametrize("body", ['{"inputs": {"x": [1]}}', '{{"inputs": {{"x": [1]}}}}'])
def test_json_in_a_notebook_is_read_as_ipython_passes_it_on(body):
    assert read(f"!curl {URL} -d '{body}'", "cell.sh", "curl").wire.body == b'{"inputs": {"x": [1]}}'


@pytest.mark.parametrize("name", ["requests.log.gz", "requests.jsonl.gz"])
def test_a_compressed_log_is_read_a_request_a_line(tmp_path, name):
    (tmp_path / name).write_bytes(gzip.compress(b'{"a": 1}\n{"a": 2}\n'))
    assert [each.wire.body for each in read_payloads(str(tmp_path / name), Options())] == [b'{"a": 1}', b'{"a": 2}']
