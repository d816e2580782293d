"""/invocations. SageMaker's TensorFlow container rewrites simpler bodies into TF Serving's before it passes them on."""

import csv
import io
import re

from servedebug.core.findings import Effect
from servedebug.core.model import Model
from servedebug.core.request import Request
from servedebug.core.wire import CONTENT_TYPE, JSON_HEADERS, Route, Wire
from servedebug.formats.http.multipart import media_type
from servedebug.formats.json.literal import to_body
from servedebug.servers.behind import hosted, plain
from servedebug.servers.behind.plain import TF_SERVING
from servedebug.servers.editing import Editor

_CSV = "text/csv"
# The container compares the whole header with these.
_TAKEN = (None, "application/json", "application/jsonlines", "application/jsons", _CSV)
_HAS_ENVELOPE = re.compile(rb'"(instances|inputs|examples)"\s*:')
_SEVERAL_DOCUMENTS = re.compile(rb"[}\]]\s*[\[{]")
_MLFLOWS = re.compile(rb'\s*\{\s*"(dataframe_split|dataframe_records)"\s*:')


class Adapter(hosted.Adapter):
    vendor = "sagemaker"

    def parse(self, wire: Wire, model: Model | None, route: Route) -> Request:
        if self.backend is None and _SEVERAL_DOCUMENTS.search(wire.body) and b"\n" in wire.body.strip():
            return super().parse(_rewritten(wire), model, route)
        if self.backend is not TF_SERVING:
            return super().parse(wire, model, route)
        is_json = plain.looks_like_json(wire.body)
        if _MLFLOWS.match(wire.body) or not (is_json or wire.header(CONTENT_TYPE) in _TAKEN):
            return self.parse_any(wire)  # for another server, or for the model's own inference.py

        passed_on = _rewritten(wire)
        request = TF_SERVING.requests.parse(passed_on, model, route)
        request.binary |= passed_on is not wire  # its lines and columns aren't the user's
        if wire.header(CONTENT_TYPE) not in _TAKEN:
            consequence = "which SageMaker's TensorFlow container refuses with 415, unless inference.py reads it"
            plain.report_content_type(request, wire, Effect.RISKY, consequence)
        return request

    def editor(self, wire: Wire, request: Request) -> Editor:
        """A repair is made to the body as TF Serving gets it, which the container takes too."""
        return super().editor(_rewritten(wire) if self.backend is TF_SERVING else wire, request)


def _rewritten(wire: Wire) -> Wire:
    """The body that reaches TF Serving."""
    body = wire.body.strip()
    if media_type(wire) == _CSV:
        instances = _csv_instances(body)
    elif not body or _HAS_ENVELOPE.search(body):
        return wire
    elif _SEVERAL_DOCUMENTS.search(body):
        instances = b"[" + b",".join(line for line in body.splitlines() if line.strip()) + b"]"
    elif re.match(rb"\[\s*\[", body):
        instances = body
    else:  # anything but a list of lists is one instance
        instances = b"[" + body + b"]"
    return wire._replace(body=b'{"instances": ' + instances + b"}", headers=JSON_HEADERS)


def _csv_instances(body: bytes) -> bytes:
    """A line an instance, with no header. The first cell decides whether the cells are numbers or text."""
    if re.match(rb'["0-9.Ee+-]', body):
        lines = [line for line in body.splitlines() if line.strip()]
        return b"[" + b",".join(b"[" + line + b"]" if b"," in line else line for line in lines) + b"]"
    try:
        rows = [row for row in csv.reader(io.StringIO(body.decode(errors="replace"), newline="")) if row]
    except csv.Error:
        rows = [[body.decode(errors="replace")]]
    return to_body([row if len(row) > 1 else row[0] for row in rows])
