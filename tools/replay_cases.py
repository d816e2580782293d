"""Send recorded cases to a live server, and report what it answers differently.

python -m tools.replay_cases fixtures/triton/cases.jsonl http://HOST:PORT [--write NEW.jsonl]
"""

import argparse
import base64
import http.client
import json
import re
import sys
from pathlib import Path
from urllib.parse import urlsplit

_KEPT_HEADERS = ("Content-Type", "Content-Encoding", "Inference-Header-Content-Length")


def _bytes(case, name):
    return base64.b64decode(case[f"{name}_b64"]) if f"{name}_b64" in case else (case.get(name) or "").encode()


def _send(url, case):
    """http.client, as requests would tidy the paths that some cases get wrong on purpose."""
    parts = urlsplit(url)
    connect = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
    connection = connect(parts.netloc, timeout=30)
    try:
        connection.request("POST", parts.path.rstrip("/") + case["path"], _bytes(case, "body"), case.get("headers", {}))
        response = connection.getresponse()
        headers = {name: value for name in _KEPT_HEADERS if (value := response.getheader(name))}
        return response.status, headers, response.read()
    finally:
        connection.close()


def _gist(body):
    """Key order, and which input a message names, follow hash order; paths differ by machine."""
    text = re.sub(rb"\S*/models/\S*", b"", body)
    return sorted(re.findall(rb"[\w.+-]+", re.sub(rb"'[^']*'", b"", text) if b'"error"' in text else text))


def replay(cases, url):
    """Each case with the server's answer in place of the recorded one, and how they differ."""
    for case in cases:
        status, headers, body = _send(url, case)
        difference = None
        if status != case["status"]:
            difference = f"status {case['status']} is now {status}: {body[:200]!r}"
        elif _gist(body) != _gist(_bytes(case, "response")):
            difference = f"the response is now {body[:200]!r}"
        fresh = {key: value for key, value in case.items() if not key.startswith("response")}
        try:
            fresh["response"] = body.decode()
        except UnicodeDecodeError:
            fresh["response_b64"] = base64.b64encode(body).decode()
        yield fresh | {"status": status, "response_headers": headers}, difference


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path)
    parser.add_argument("url")
    parser.add_argument("--write", type=Path, help="write the cases with the new answers")
    options = parser.parse_args(arguments)
    with options.cases.open(encoding="utf-8") as lines:
        cases = [json.loads(line) for line in lines]
    try:
        results = list(replay(cases, options.url))
    except (OSError, http.client.HTTPException) as error:
        sys.exit(f"{options.url} gave no answer ({error}). Check that it is running.")
    differences = [f"{case['id']}: {difference}" for case, difference in results if difference]
    print(*differences, f"{len(differences)} of {len(cases)} cases differ", sep="\n")
    if options.write:
        options.write.write_text("".join(json.dumps(case) + "\n" for case, _ in results))
    return int(bool(differences))


if __name__ == "__main__":
    sys.exit(main())
