"""Give findings their line and column in the user's file."""

import re
from dataclasses import replace

from servedebug.core.binary import as_bytes
from servedebug.core.catalogue import Stage
from servedebug.core.findings import Finding, Place
from servedebug.core.payload import Payload
from servedebug.core.request import Request
from servedebug.formats.json.document import place_at


def located(finding: Finding, request: Request, payload: Payload, encoded: bool) -> Finding:
    """`encoded`: we wrote the bytes, so no place in them means anything to the user."""
    if finding.stage is Stage.SYNTAX and finding.tensor is None and finding.path:
        owner = next((tensor.key for tensor in request.tensors if tensor.owns(finding.path)), None)
        finding = replace(finding, tensor=owner)
    if encoded or request.grpc:
        return replace(finding, path=None)

    # A saved request holds its body as a string, so places count from the body's own start.
    start = (1, 1) if payload.form == "saved" else payload.start
    if start is None or request.binary or request.source is None:
        return finding
    place = request.source.place(finding)
    if place is None:
        return finding
    if payload.with_line_ends is not None and payload.located_in != "the result":
        place = _among_line_ends(place, payload.with_line_ends)
    first_line, first_column = start
    column = place.column + first_column - 1 if place.line == 1 else place.column
    return replace(finding, line=place.line + first_line - 1, column=column, excerpt=place.excerpt)


def _among_line_ends(place: Place, written: bytes) -> Place:
    """`curl -d @FILE` sends the file as one line. This finds a column of that line in the file itself."""
    characters_before = place.column - 1
    for line in re.finditer(rb"[^\r\n\0]+", written):
        text = line.group().decode(errors="surrogateescape")
        if characters_before < len(text):
            return place_at(written, line.start() + len(as_bytes(text[:characters_before])))
        characters_before -= len(text)
    return place_at(written, len(written.rstrip()))
