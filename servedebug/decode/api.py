"""`decode`: a response as named tensors."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from servedebug.core import dtypes
from servedebug.core.advice import option
from servedebug.core.binary import as_bytes
from servedebug.core.errors import UsageError
from servedebug.core.model import Model, Signature
from servedebug.core.options import Options, Spec, TargetKeywords, options_from
from servedebug.core.output import Output
from servedebug.core.result import Result
from servedebug.core.wire import Reply
from servedebug.decode.broken_text import note_broken_characters
from servedebug.decode.files.formats import format_for
from servedebug.decode.mismatches import answer_mismatches
from servedebug.decode.ranking import Ranking, label_from_disk, rank
from servedebug.decode.replies import failure
from servedebug.decode.saved import decode_saved
from servedebug.formats.files import read_bytes, suffix_of
from servedebug.formats.http.responses import bare_output, unwrap
from servedebug.formats.images.drawing import PicturePath, drawing
from servedebug.formats.writing import will_write
from servedebug.servers.registry import SERVERS, Server

if TYPE_CHECKING:
    from typing_extensions import Unpack

_IS_TEXT = re.compile(r'\A\s*(?:[{\[]|data:|HTTP/|array\(|\w+: ?")|\n')  # and not a path


def decode(
    response: Any,
    *,
    model: Spec | None = None,
    output: str | Sequence[str] = (),
    top: int | None = None,
    labels: str | os.PathLike[str] | Sequence[str] | None = None,
    softmax: bool = False,
    skip_index: int | Sequence[int] = (),
    dtype: str | None = None,
    shape: Sequence[int] | None = None,
    encoding: str | None = None,
    big_endian: bool = False,
    charset: str | None = None,
    out: str | os.PathLike[str] | None = None,
    format: str | None = None,
    picture: PicturePath = None,
    **keywords: Unpack[TargetKeywords],
) -> Result:
    """Decode a path, a body, a requests or httpx response, a gRPC message, or a tritonclient result or exception.

    `out` names a file for every value of the answer, which is written only if the answer is no failure.
    `picture` names a PNG of the outputs.
    """
    options = options_from(keywords, model=model)
    written = [] if out is None else [os.fspath(out)]
    saved_as = format_for(written[0], format) if written else None
    with will_write(*written), drawing(picture) as draw:
        ranking = Ranking.of(output, top, labels, softmax, skip_index, charset, saved_as)
        if isinstance(response, BaseException):
            from servedebug.explain.sources import text_of

            return failure(text_of(response))
        if dtype or shape is not None or encoding:
            result = Result([_bare(unwrap(_reply_of(response, options)).body, dtype, shape, encoding, big_endian)])
        else:
            result = _decoded(response, options, ranking)
        rank(draw(result), ranking)
        if out is not None and result.ok:
            result.save(out, format)
    return result


def _decoded(response: Any, options: Options, ranking: Ranking) -> Result:
    server, model, signature = _target(options)
    suffix = suffix_of(os.fsdecode(response).removesuffix(".gz")) if _is_path(response) else ""
    result = decode_saved(_reply_of(response, options), server, signature, suffix)
    note_broken_characters(result.outputs)
    if result.error is None:
        result.findings += answer_mismatches(result.outputs, signature, model)
    label_from_disk(result, signature, ranking)
    return result


def _bare(
    data: bytes, dtype: str | None, shape: Sequence[int] | None, encoding: str | None, big_endian: bool
) -> Output:
    name = dtypes.from_spelling(dtype or "")
    if name not in dtypes.SIZES or name is None:
        raise UsageError(f"bare bytes need {option('--dtype')}, with one of {', '.join(dtypes.SIZES)}.")
    return bare_output(data, name, None if shape is None else tuple(shape), encoding, big_endian)


def _target(options: Options) -> tuple[Server | None, Model | None, Signature | None]:
    """Decoding needs no server, so one is asked only if a model is named."""
    if options.model is None and options.spec is None and options.url is None:
        return SERVERS.get(options.server or ""), None, None
    from servedebug.target.resolver import Resolver

    target = Resolver(options).resolve()
    model = target.require_model()
    return target.server, model, model.signature(target.route.signature)


def _is_path(response: Any) -> bool:
    return isinstance(response, os.PathLike) or (isinstance(response, str) and not _IS_TEXT.search(response))


def _reply_of(response: Any, options: Options) -> Reply:
    if _is_path(response):
        return Reply(read_bytes(os.fsdecode(response)), options.headers or {})
    if isinstance(response, (bytearray, memoryview)):
        response = bytes(response)
    if isinstance(response, (str, bytes)):
        return Reply(as_bytes(response), options.headers or {})
    if hasattr(response, "status_code"):
        return _http_reply(response)
    from servedebug.formats.json.literal import to_body

    inner = response.get_response() if hasattr(response, "get_response") else response
    if hasattr(inner, "SerializeToString"):
        name = type(inner).__name__.removesuffix("Response")
        return Reply(
            inner.SerializeToString(), rpc={"Classification": "Classify", "Regression": "Regress"}.get(name, name)
        )
    if not isinstance(inner, (dict, list)):
        raise UsageError(
            f"a {type(response).__name__} is no response. Pass a path, bytes, or a client's response object."
        )
    try:
        return Reply(to_body(inner) + bytes(getattr(response, "_buffer", b"")))
    except (TypeError, ValueError, RecursionError) as error:
        raise UsageError(f"that isn't a response's JSON ({str(error)[:80]}). Pass response.json(), or bytes.") from None


def _http_reply(response: Any) -> Reply:
    """Of requests or httpx."""
    try:
        return Reply(bytes(response.content), dict(response.headers), int(response.status_code))
    except (AttributeError, TypeError, RuntimeError):
        raise UsageError("that response's body was streamed, so it isn't there. Read it, and pass its bytes.") from None
