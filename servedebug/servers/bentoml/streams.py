"""The answer of a streaming API, whose chunks arrive joined and without any framing."""

import codecs
import json
from collections.abc import Callable
from typing import Any

from servedebug.core.binary import as_text
from servedebug.core.model import Signature
from servedebug.core.request import Request
from servedebug.formats.json.document import skip_space
from servedebug.servers.bentoml.signature import is_stream


def pieces_of(body: bytes, signature: Signature) -> list[Any] | None:
    """The objects or lists of a stream, `{...}{...}`. None for a stream of text, which is whole as it is."""
    text = as_text(body)
    output = signature.outputs[0]
    if not text or (output.dtype == "bytes" and output.shape == ()):
        return None
    decoder, pieces, position = json.JSONDecoder(), [], skip_space(text, 0)
    while position < len(text):
        if text[position] not in "[{":  # where one number ends and the next begins is lost
            return None
        try:
            piece, end = decoder.raw_decode(text, position)
        except (ValueError, RecursionError):
            return None
        pieces.append(piece)
        position = skip_space(text, end)
    return pieces


def text_output(request: Request) -> str | None:
    signature = request.signature
    if signature is None or not is_stream(signature):
        return None
    output = signature.outputs[0]
    return output.name if output.dtype == "bytes" and output.shape == () else None


def text_reader(request: Request) -> Callable[[bytes], str] | None:
    if text_output(request) is None:
        return None
    return codecs.getincrementaldecoder("utf-8")("replace").decode
