"""geventhttpclient, which is under tritonclient.http."""

from __future__ import annotations

import sys
from weakref import WeakKeyDictionary

from . import calls, tls
from .calls import ObservedCall

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .patching import Finish, Patcher


def observe(patcher: Patcher, module: Any) -> None:
    reading: WeakKeyDictionary[Any, ObservedCall] = WeakKeyDictionary()

    def on_request(client: Any, method: str, request_uri: str, body: Any = b"", headers: Any = None) -> Finish | None:
        url = calls.url_of(client.ssl, client.host, client.port, request_uri)
        call = calls.http_call(patcher.hook, method, url, [*client.default_headers.items(), *(headers or {}).items()])
        if call is None:
            return None
        call.request.add(body)
        call.details["direct"] = not client.use_proxy
        if client.ssl:
            call.details["tls"] = _tls_of(client._connection_pool)
        call.announce()

        def finish(response: Any, error: BaseException | None) -> None:
            if error is not None:
                call.fail(error)
                return
            call.begin(response.status_code, response.items(), more_to_come=not response.message_complete)
            unread = response._body_buffer
            if response.message_complete:
                call.answer.add(unread)
                call.end()
            else:
                reading[response] = call
                call.before_leaving = lambda: call.answer.add(unread)

        return finish

    def on_read(response: Any, *arguments: Any, **keywords: Any) -> Finish | None:
        call = reading.get(response)
        if call is None:
            return None

        def finish(data: Any, error: BaseException | None) -> None:
            if error is not None:
                call.fail(error)
                return
            if call.wants_answer or call.status != 200:
                call.answer.add(data)
            if response.message_complete and not response._body_buffer:
                del reading[response]
                call.end()

        return finish

    patcher.observe(module.HTTPClient, "request", on_request)
    for name in ("read", "readline"):
        patcher.observe(sys.modules["geventhttpclient.response"].HTTPSocketResponse, name, on_read)


def _tls_of(pool: Any) -> dict[str, Any]:
    options = getattr(pool, "ssl_options", None) or {}
    named = tls.files(cacert=options.get("ca_certs"), cert=options.get("certfile"), key=options.get("keyfile"))
    return {**named, **tls.settings_of(getattr(pool, "ssl_context", None))}
