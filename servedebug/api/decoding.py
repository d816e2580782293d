"""`decode`: a response as named tensors."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from servedebug.api.options import Options, Spec, Target
from servedebug.api.ranking import Ranking, rank
from servedebug.core import dtypes
from servedebug.core.answer import Answer, Output
from servedebug.core.binary import as_bytes
from servedebug.core.errors import RequestError, UsageError, unreadable
from servedebug.core.findings import Finding
from servedebug.core.model import Signature
from servedebug.core.text import one_line, quote
from servedebug.core.values import Array
from servedebug.core.wire import Reply
from servedebug.readers.files import read_bytes
from servedebug.readers.responses import bare_output, unwrap
from servedebug.servers import PROTOCOLS, server_for
from servedebug.servers.base import MALFORMED, Server
from servedebug.servers.patterns import Cause

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclass(repr=False)
class Result:
    """A decoded response. `result["name"]` is an output's array, and raises RequestError if the request failed."""

    outputs: list[Output] = field(default_factory=list)
    error: str | None = None
    causes: list[Cause] = field(default_factory=list)
    status: int | None = None
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return self.error is None

    def raise_for_errors(self) -> None:
        if not self.ok:
            raise RequestError(str(self))

    def __getitem__(self, name: str) -> Array:
        self.raise_for_errors()
        return {output.name: output.data for output in self.outputs}[name]

    def __iter__(self) -> Iterator[str]:
        return (output.name for output in self.outputs)

    def to_dict(self) -> dict[str, Any]:
        document = {
            "schema": 1,
            "ok": self.ok,
            "outputs": [output.to_dict() for output in self.outputs],
            "notes": self.notes,
        }
        document |= {"status": self.status, "findings": [finding.to_dict() for finding in self.findings]}
        if self.error is not None:
            document["error"] = {
                "code": self.causes[0].code if self.causes else "request-failed",
                "message": self.error,
            }
            document |= {"recognized": bool(self.causes), "causes": [cause._asdict() for cause in self.causes]}
        return document

    def __repr__(self) -> str:
        from servedebug.render.results import result_text
        from servedebug.render.safety import plain_text

        return plain_text(result_text(self))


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
    **target: Unpack[Target],
) -> Result:
    """Decode a path, a body, a `requests.Response`, a gRPC response message, or a tritonclient result or exception."""
    options, ranking = Options(model, **target), Ranking.of(output, top, labels, softmax, skip_index)
    if isinstance(response, BaseException):
        from servedebug.api.explaining import text_of

        return failure(text_of(response))
    if dtype or shape is not None or encoding:
        result = Result([_bare(unwrap(_reply_of(response, options)).body, dtype, shape, encoding, big_endian)])
        return rank(result, ranking)
    server, signature = _signature(options)
    return rank(decode_reply(_reply_of(response, options), server, signature), ranking)


def _bare(
    data: bytes, dtype: str | None, shape: Sequence[int] | None, encoding: str | None, big_endian: bool
) -> Output:
    name = dtypes.from_spelling(dtype or "")
    if name not in dtypes.SIZES or name is None:
        raise UsageError(f"bare bytes need --dtype, with one of {', '.join(dtypes.SIZES)}.")
    return bare_output(data, name, None if shape is None else tuple(shape), encoding, big_endian)


def _signature(options: Options) -> tuple[Server | None, Signature | None]:
    """Decoding needs no server, so one is asked only if a model is named."""
    if options.model is None and options.spec is None and options.url is None:
        return server_for(options.server) if options.server in PROTOCOLS and options.server else None, None
    from servedebug.api.describing import require_model
    from servedebug.api.session import Session

    target = Session(options).resolve()
    return target.server, require_model(target).signature(target.route.signature)


def _reply_of(response: Any, options: Options) -> Reply:
    if isinstance(response, os.PathLike) or (
        isinstance(response, str) and not re.match(r"\s*([{\[]|data:|HTTP/)", response)
    ):
        return Reply(read_bytes(str(os.fspath(response))), options.headers or {})
    if isinstance(response, (str, bytes)):
        return Reply(as_bytes(response), options.headers or {})
    if hasattr(response, "status_code"):
        return Reply(response.content, dict(response.headers), response.status_code)
    from servedebug.readers.literal_json import to_body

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
    return Reply(to_body(inner) + bytes(getattr(response, "_buffer", b"")))


def failure(message: str, status: int | None = None) -> Result:
    from servedebug.api.explaining import causes_of

    causes = causes_of(message) or (
        causes_of(f"<Response [{status}]>") if status not in (None, 200, 400, 422, 500) else []
    )
    return Result(error=one_line(message, 2000) or f"status {status}, with an empty body", causes=causes, status=status)


def decode_reply(reply: Reply, server: Server | None, signature: Signature | None) -> Result:
    from servedebug.api.explaining import causes_of, error_in

    reply = unwrap(reply)
    by_schema = bool(signature and signature.body_schema is not None and reply.status == 200)  # may return any JSON
    error = None if by_schema or (reply.rpc and reply.status == 200) else error_in(reply.body)
    if error or (reply.status or 200) >= 300:
        return failure(error or reply.body[:100_000].decode(errors="replace"), reply.status)
    answer = _answer(reply, server, signature)
    if answer is None:
        text = reply.body[:100_000].decode(errors="replace")
        if (causes := causes_of(text)) and causes[0].code != "success":
            return failure(text, reply.status)
        _refuse_broken_json(reply.body)
        what = "empty" if not text.strip() else f"in no server's format: it starts with {quote(text, 30)}"
        hint = (
            "That is how requests prints a success; save response.content."
            if causes
            else "For bare tensor bytes, pass --dtype and --shape."
        )
        raise unreadable(f"the response is {what}. {hint}")
    result = failure(answer.error, reply.status) if answer.error else Result(status=reply.status)
    result.outputs, result.notes = answer.outputs, list(answer.notes)
    return result


def _refuse_broken_json(body: bytes) -> None:
    try:
        if body.lstrip().startswith(b"{"):
            json.JSONDecoder().raw_decode(body.decode(errors="replace").lstrip())
    except json.JSONDecodeError as error:
        raise unreadable(
            f"the response is cut short or edited: its JSON breaks at line {error.lineno}, column {error.colno}. "
            "Save the whole of it, unchanged."
        ) from None
    except (ValueError, RecursionError):
        return  # valid, and too large a number or too deep to be a response


def _answer(reply: Reply, server: Server | None, signature: Signature | None) -> Answer | None:
    servers = [server] if server and (reply.status or server.single_model) else [server_for(kind) for kind in PROTOCOLS]
    attempts = [reply, reply._replace(rpc="?")] if not reply.rpc and reply.body[:1] in (b"\n", b"\x12") else [reply]
    try:
        return next(filter(None, (each.decode(attempt, signature) for attempt in attempts for each in servers)), None)
    except MALFORMED as error:
        raise unreadable(
            f"the response doesn't hold what it declares ({one_line(str(error), 80)}). Save the whole of it, unchanged."
        ) from None
