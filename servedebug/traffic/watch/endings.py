"""Explain the exception that ended a client, which may have nothing to do with a model server."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from servedebug.core.advice import option
from servedebug.core.cause import Cause
from servedebug.core.findings import Finding
from servedebug.core.text import one_line, quote
from servedebug.render.causes import causes_text
from servedebug.render.safety import inert, paint
from servedebug.traffic.exchanges import Line
from servedebug.traffic.verdicts import CallVerdict
from servedebug.traffic.watch import wording
from servedebug.traffic.watch.events import Raised
from servedebug.traffic.watch.result import caller_document
from servedebug.transport.credentials import remember_environment, remember_quoted, scrub

_URL = re.compile(r"""(?:https?://|url: /)[^\s'"]*""")
_QUERY = re.compile(r"""((?:https?://|url: /)[^\s?]*)\?[^\s'"]+""")
_SERVERS_PATH = re.compile(
    r"/v[12]/(?:models?|health|repository)\b|/v2/?$|:predict|/invocations|/inference\.|/tensorflow\.serving\."
)
# These carry a server's words. Any other exception is the client's own, even if a model could raise the same.
_CARRIERS = re.compile(r"InferenceServerException|\w*RpcError|\w*Rendezvous|HTTP\w*Error|ClientResponseError")
_FROM_READING_AN_ANSWER = ("KeyError", "IndexError", "JSONDecodeError")


class Context(NamedTuple):
    """What came before the exception."""

    refusals: Sequence[CallVerdict]  # the latest ones
    calls: int
    absent: Finding | None  # the latest output that as_numpy() didn't find
    servers: Sequence[str]  # as host:port
    kind: str | None


class Ending(NamedTuple):
    exception: str
    causes: list[Cause]
    caller: Line | None
    text: str

    def to_dict(self) -> dict[str, Any]:
        causes = [cause._asdict() for cause in self.causes]
        document = {"schema": 1, "ok": False, "exception": self.exception, "causes": causes}
        return document | {"caller": caller_document(self.caller)}


def explained(raised: Raised, context: Context) -> Ending:
    remember_environment()
    for text in raised.texts:
        remember_quoted(text)
    if raised.caller:
        wording.remember_secrets_in(raised.caller.text)
    texts = [scrub(_QUERY.sub(r"\1", text)) for text in raised.texts]
    name, exception = texts[0].partition(":")[0], one_line(texts[0], 2000)
    place = f" at {wording.where(raised.caller)}" if raised.caller else ""
    subject = f"The client's {inert(name)}{place}"

    if _is_another_services(raised, context):
        text = f"{subject} is about another service, which isn't watched."
        if not (context.calls or context.servers):
            text += f" If that is the model server, name it with {option('--url')}."
        return Ending(name, [], raised.caller, text)
    if earlier := _follows_from(" ".join(" ".join(texts).split()), context):
        source, causes = earlier
        return Ending(exception, causes, raised.caller, f"{subject} follows from {inert(source)}.")

    causes = _causes_of(texts, raised.tensor, context.kind)
    if not raised.is_librarys:  # the connection was a database's, or a pipe
        causes = [cause for cause in causes if cause.code != "connection-failed"]
    lead = "the client raised" if raised.is_final else "set_data_from_numpy() raised"
    head = f"{paint('error', lead)} {inert(one_line(texts[0], 300))}"
    if raised.caller:
        head += "\n" + wording.source_text(raised.caller)
    blocks = [head]
    last_call = context.calls - 1
    latest = context.refusals[-1] if context.refusals else None
    if name in _FROM_READING_AN_ANSWER and latest and latest.refusal and latest.report.index == last_call:
        blocks.append(f"That may come from reading the answer to request #{last_call}, which failed.")
        causes = [*latest.refusal.causes, *causes]
    elif causes:
        blocks.append(causes_text(causes))
    else:
        blocks.append("This is no error of a model server or its client library that servedebug knows.")
    return Ending(exception, causes, raised.caller, "\n\n".join(blocks))


def _follows_from(exception: str, context: Context) -> tuple[str, list[Cause]] | None:
    """What has been explained already and led to the exception, and its causes."""
    for verdict in reversed(context.refusals):
        if verdict.refusal and _repeats(exception, verdict):
            return f"request #{verdict.report.index}", verdict.refusal.causes
    absent = context.absent
    if absent is None or "NoneType" not in exception:
        return None
    cause = Cause(absent.code, absent.cause, absent.message, absent.help, absent.tensor)
    return f"as_numpy({quote(absent.tensor)})", [replace(cause, file=absent.file, line=absent.line)]


def _repeats(exception: str, verdict: CallVerdict) -> bool:
    """Whether an exception's text only says again what became of a call."""
    exchange = verdict.exchange
    words = verdict.refusal.words if verdict.refusal else ""
    if len(words) > 10 and words[:60] in exception:
        return True
    path = (exchange.wire.path or "").partition("?")[0]
    if _URL.search(exception) and path not in exception:
        return False
    if exchange.failure:
        return one_line(exchange.failure).partition(": ")[2][:60] in exception
    return bool(re.search(rf"(?:HTTP\w*|Response)Error\b.*\b{exchange.reply.status}\b", exception))


def _is_another_services(raised: Raised, context: Context) -> bool:
    text = raised.texts[0]
    urls = [raised.url] if raised.url else []
    if not urls and re.match(r"\w*(?:HTTP|Connect|Response|Timeout|SSL|Proxy|Retry)\w*:", text):
        urls = _URL.findall(text)
    if not urls or any(map(_SERVERS_PATH.search, urls)):
        return False
    refused_paths = [(verdict.exchange.wire.path or "").partition("?")[0] for verdict in context.refusals]
    if any(path and urls[0].endswith(path) for path in refused_paths):
        return False
    return not any(server in urls[0] or f"port={server.rpartition(':')[2]})" in text for server in context.servers)


def _causes_of(texts: list[str], tensor: str | None, kind: str | None) -> list[Cause]:
    from servedebug.explain.causes import causes_of  # the tables of errors are large, and most clients end well

    for text in texts:
        causes = causes_of(text, kind)
        if not _CARRIERS.fullmatch(text.partition(":")[0]):
            causes = [cause for cause in causes if cause.writer not in ("backend", "model-code")]
        if causes and tensor:
            lead = f"in the InferInput {quote(tensor)}, "
            return [replace(cause, tensor=tensor, message=lead + cause.message) for cause in causes]
        if causes:
            return causes
    return []
