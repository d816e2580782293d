"""The failures that HTTP and gRPC share, in one wording."""

import re

from servedebug.core.advice import header_option, option
from servedebug.core.errors import ServerError
from servedebug.core.limits import Limit
from servedebug.core.options import from_environment
from servedebug.core.text import one_line
from servedebug.core.wire import Reply
from servedebug.formats.http.error_body import error_in, words_in
from servedebug.transport.address import Address

UNAUTHORIZED = (401, 403, 407)
UNAVAILABLE = (429, 502, 503, 504)
# Over gRPC, a model's own error may have the code of an overload. These are the words of servers and gateways.
_OVERLOAD = re.compile(
    rb"no healthy upstream|upstream connect error|http2 header with status|maximum queue size|scheduling queue|"
    rb"Server (?:not ready|exiting|is stopping)|Request timeout expired|Concurrent RPC limit|overloaded|"
    rb"rate.?limit|too many requests|^(?:service )?(?:unavailable|busy)?$",
    re.I,
)
_HTTP_STATUS = {
    "OK": 200,
    "INVALID_ARGUMENT": 400,
    "FAILED_PRECONDITION": 400,
    "OUT_OF_RANGE": 400,
    "UNAUTHENTICATED": 401,
    "PERMISSION_DENIED": 403,
    "NOT_FOUND": 404,
    "RESOURCE_EXHAUSTED": 429,
    "UNIMPLEMENTED": 501,
    "UNAVAILABLE": 503,
    "DEADLINE_EXCEEDED": 504,
}
TOO_LARGE = re.compile(r"message larger than max \(\d+ vs\.? (?P<limit>\d+)\)")
_MAY_PASS = r"(?i)not ready|busy|try again|retry|later|loading|starting|warming|queue|capacity|temporar|maintenance"
MODELS_CONNECTION_ADVICE = "The server is up, and the model can't reach something that it calls. Check that service."
# How gRPC's own messages start. A model's error may quote any of them further on.
NEVER_CONNECTED = re.compile(r"failed to connect|DNS|name resol|errors? resolving|empty address list", re.I)
DROPPED = re.compile(
    r"(?:Socket closed|Connection reset by peer|Broken pipe|Cancelling all calls)$|"
    r"Stream removed|GOAWAY|recvmsg|sendmsg",
    re.I,
)
_MEANINGS = {
    429: "is overloaded, or limits the rate of requests",
    502: "is a gateway that got no answer from the model server",
    503: "is overloaded, or can't reach the model server",
    504: "is a gateway that gave up waiting for the model server",
}


class StreamBroken(ServerError):
    """A failure after a part of the answer was handed over, so the request must not be repeated."""


def http_status(code: str, details: str) -> int:
    """gRPC has one code for overload and for a message that is too large, and one for "down" and for "restricted"."""
    if code == "RESOURCE_EXHAUSTED" and TOO_LARGE.search(details):
        return 413
    if code == "UNAVAILABLE" and "is restricted" in details:
        return 403
    return _HTTP_STATUS.get(code, 500)


def both_ends(text: str, limit: int) -> str:
    """A long error on one line. A traceback says what happened at its end, so that is kept too."""
    line = " ".join(text.split())
    if len(line) <= limit:
        return line
    return f"{line[: limit // 2]}... ...{line[-(limit // 2) :]}"


def timed_out(address: Address, seconds: float) -> ServerError:
    help = f"Check the server, or raise {option('--timeout')}."
    return ServerError(f"{address} gave no full answer within {seconds:g} s", "timeout", help=help)


def not_listening(address: Address) -> ServerError:
    return ServerError(f"nothing is listening at {address}. Start the server, or correct {option('--url')}.")


def unknown_host(address: Address) -> ServerError:
    return ServerError(f"the host {address.host} isn't known. Check its spelling in {option('--url')}.", "unknown-host")


def over_limit(address: Address, limit: Limit) -> ServerError:
    return ServerError(limit.excess(f"the answer from {address}"), "over-limit")


def is_models_own(reply: Reply) -> bool:
    """Whether a status that could mean overload is the model's answer to this request."""
    if reply.status not in (429, 503) or _OVERLOAD.search(reply.body[:500]):
        return False
    if reply.header("grpc-status"):
        return True
    # Over HTTP anything in between may answer so, in any words. A model's error has Triton's form, and says something.
    words = error_in(reply.body) or ""
    return reply.status == 503 and len(words.split()) > 3 and not re.search(_MAY_PASS, words)


def is_about_the_models_connection(reply: Reply) -> bool:
    """Such words would be misread as saying that we couldn't reach the server."""
    return is_models_own(reply) and bool(re.search(rb"(?i)connect|resol|DNS", reply.body[:2000]))


def refusal(address: Address, reply: Reply, sent_credentials: bool, advice: str | None) -> ServerError:
    """Why a reply that isn't a model's answer is of no use. Whatever the server said is quoted."""
    status = reply.status or 0
    words = both_ends(words_in(reply.body), 400)
    if status in UNAUTHORIZED:
        return _unauthorized(address, status, words, sent_credentials)
    if status in UNAVAILABLE:
        return _unavailable(address, reply, words, advice)
    if status == 400 and re.search(r"HTTPS|SSL|TLS|certificate", words):
        if address.secure:
            return ServerError(
                f"{address} expects a client certificate. Pass {option('--cert')} and {option('--key')}.", "tls"
            )
        return ServerError(f"{address} expects TLS. Use https://{address.authority}.", "tls")
    if status == 404 and not reply.body.strip():
        return ServerError(
            f"{address} gave an empty 404, as a gateway does when no route matches. Check the path prefix and "
            f"{header_option('Host')}; if the gateway hides the metadata, pass {option('--spec')}.",
            "gateway",
        )
    return ServerError(
        f"{address} isn't a model server: it answered with {_kind_of(reply, words)}. "
        f"Check the port and path, or pass {option('--spec')}.",
        "not-a-model-server",
    )


def _unauthorized(address: Address, status: int, words: str, sent_credentials: bool) -> ServerError:
    problem = "refused the credentials" if sent_credentials else "wants credentials"
    help = f"Pass a valid {option('--token')}, or a cookie with {option('-H')}."
    if not sent_credentials and from_environment("TOKEN"):
        help = (
            "SERVEDEBUG_TOKEN wasn't sent, as it may be another server's. "
            f"Pass {option('--token')}, or for one of two servers, {option('--old-token')} or {option('--new-token')}."
        )
    if header := re.search(r"expecting header '([^']{1,100})'", words):
        help = f"Pass its value with {header_option(header[1])}."
    said = f': "{words}"' if words else ""
    return ServerError(f"{address} {problem} ({status}){said}. {help}", "unauthorized")


def _unavailable(address: Address, reply: Reply, words: str, advice: str | None) -> ServerError:
    status = reply.header("grpc-status") or reply.status
    if is_about_the_models_connection(reply):
        advice = MODELS_CONNECTION_ADVICE
    elif is_models_own(reply):
        advice = advice or "The connection is sound, and these are the model's or the server's own words."
    advice = advice or f"Try again, or pass {option('--wait')}."
    if words:  # they may be about something else than load, so they stand alone
        return ServerError(f'{address} answered {status}: "{words}"', "unavailable", help=advice)
    return ServerError(f"{address} {_MEANINGS[reply.status or 503]} ({status})", "unavailable", help=advice)


def _kind_of(reply: Reply, words: str) -> str:
    if reply.body.lstrip().startswith(b"<"):
        return "an HTML page"
    if reply.status == 200:
        return "something else"
    if words:
        return f'status {reply.status}, "{one_line(words, 120)}"'
    return f"status {reply.status}"
