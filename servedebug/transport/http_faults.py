"""Name the cause of an HTTP exchange that failed."""

import re
import socket
from http.client import BadStatusLine, HTTPException  # requests passes these on

from servedebug.core.advice import option, switch
from servedebug.core.errors import ServedebugError, ServerError, UsageError
from servedebug.core.limits import METADATA
from servedebug.core.text import one_line
from servedebug.transport import failures, http
from servedebug.transport.address import Address
from servedebug.transport.settings import Settings

_HTTP2_SETTINGS_FRAME = re.compile(r"\x00\x00.\x04", re.S)


def diagnose(error: Exception, address: Address, settings: Settings) -> ServedebugError:
    chain = _chain(error)
    text = " ".join(map(repr, chain))
    found = (
        _never_connected(chain, address, settings)
        or _tls_fault(chain[-1], text, address)
        or _bad_answer(chain, text, address, settings)
    )
    if found:
        return found
    reason = one_line(getattr(chain[-1], "strerror", None) or type(chain[-1]).__name__, 80)
    return ServerError(f"can't reach {address} ({reason}). Check {option('--url')} and the network.")


def _chain(error: BaseException | None) -> list[BaseException]:
    """The exception and those behind it. requests and urllib3 keep them in `args` and `reason`."""
    found: list[BaseException] = []
    while error is not None and error not in found:
        found.append(error)
        parts = (*error.args, getattr(error, "reason", None))
        nested = next((part for part in parts if isinstance(part, BaseException)), None)
        error = nested or error.__cause__ or error.__context__
    return found


def _never_connected(chain: list[BaseException], address: Address, settings: Settings) -> ServerError | None:
    if any(type(link).__name__ == "ProxyError" for link in chain):
        message = f"the proxy for {address} can't be reached. Check HTTP_PROXY and HTTPS_PROXY, or set NO_PROXY."
        return ServerError(message, "proxy")
    if isinstance(chain[-1], ConnectionRefusedError):
        return failures.not_listening(address)
    if isinstance(chain[-1], socket.gaierror):
        return failures.unknown_host(address)
    if isinstance(chain[-1], TimeoutError):
        return failures.timed_out(address, settings.timeout)
    return None


def _tls_fault(root: BaseException, text: str, address: Address) -> ServedebugError | None:
    if "CERTIFICATE_VERIFY_FAILED" in text or "CertificateError" in text:
        reason = getattr(root, "verify_message", "it doesn't match the host")
        message = (
            f"the certificate of {address} isn't trusted ({reason}). "
            f"Pass {option('--cacert')}, or {switch('--insecure')}."
        )
        return ServerError(message, "tls")
    if re.search("WRONG_VERSION_NUMBER|RECORD_LAYER_FAILURE|PACKET_LENGTH_TOO_LONG", text):
        return _has_no_tls(address)
    if re.search("CERTIFICATE_REQUIRED|BAD_CERTIFICATE|UNKNOWN_CA|HANDSHAKE_FAILURE", text):
        return ServerError(
            f"{address} wants a client certificate that it trusts. Pass {option('--cert')} and {option('--key')}.",
            "tls",
        )
    if re.search("PEM lib|NO_CERTIFICATE|KEY_VALUES_MISMATCH", text):
        return UsageError(
            f"a certificate or key can't be loaded. Pass PEM files, with the key that belongs to {option('--cert')}."
        )
    return None


def _has_no_tls(address: Address) -> ServerError:
    return ServerError(f"{address} doesn't speak TLS. Use http://{address.authority}{address.prefix}.", "tls")


def _bad_answer(chain: list[BaseException], text: str, address: Address, settings: Settings) -> ServerError | None:
    status_lines = [str(link.args[0]) for link in chain if isinstance(link, BadStatusLine)]
    if any(_HTTP2_SETTINGS_FRAME.match(line) for line in status_lines):
        scheme = "grpcs" if address.secure else "grpc"
        return ServerError(f"{address} is a gRPC port, not HTTP. Use {scheme}://{address.authority}.", "grpc-port")
    if re.search("IncompleteRead|InvalidChunkLength|ended prematurely", text):
        return ServerError(f"{address} cut its answer short. Look in the server's log for a crash.", "connection-lost")
    dropped = any(isinstance(link, ConnectionError) for link in chain) or "EOF" in text
    if (dropped or status_lines) and not address.secure and speaks_tls(address, settings.timeout):
        return ServerError(f"{address} expects TLS. Use https://{address.authority}{address.prefix}.", "tls")
    if dropped and address.secure and speaks_http(address._replace(scheme="http"), settings):
        return _has_no_tls(address)
    if dropped:
        hint = " It may want a client certificate." if address.secure else ""
        message = f"{address} closed the connection without answering.{hint} Check the port and the server's log."
        return ServerError(message, "connection-lost")
    if any(isinstance(link, (HTTPException, ValueError)) for link in chain):
        return ServerError(f"{address} doesn't answer in HTTP. Check the port.", "not-a-model-server")
    return None


def speaks_tls(address: Address, timeout: float) -> bool:
    import ssl

    try:
        ssl.get_server_certificate(address.endpoint, timeout=min(timeout, 1))
    except ssl.SSLError as error:
        return "ALERT" in str(error).upper()
    except OSError:
        return False
    return True


def speaks_http(address: Address, settings: Settings) -> bool:
    """Asked without the caller's headers, which may hold credentials."""
    bare = settings._replace(headers={}, timeout=min(settings.timeout, 1))
    try:
        http.exchange(address, bare, http.HttpCall("GET", "/", None, METADATA))
    except (ServerError, http.Failed):
        return False
    return True
