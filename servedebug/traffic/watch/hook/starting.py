"""Put the hook into a process, and take it out again."""

from __future__ import annotations

import atexit
import os
import sys

from .patching import Hook, ImportWatcher, Patcher

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .patching import Send

FOLDER_VARIABLE, SERVERS_VARIABLE = "SERVEDEBUG_WATCH", "SERVEDEBUG_WATCH_SERVERS"
SOCKET_NAME = "socket"

# Each module of a library, the file and function of ours that observes it, and what is missed if that fails.
_LIBRARIES = {
    "http.client": ("http_client", "observe", "calls through requests and urllib"),
    "urllib3.connectionpool": ("http_client", "observe_urllib3", "calls through requests that fail to connect"),
    "geventhttpclient.client": ("gevent_client", "observe", "calls through tritonclient.http"),
    "httpx": ("httpx_client", "observe", "calls through httpx"),
    "httpx2": ("httpx_client", "observe", "calls through httpx2"),
    "aiohttp": ("aiohttp_client", "observe", "calls through aiohttp"),
    "grpc": ("grpc_client", "observe_credentials", "gRPC's certificates"),
    "grpc._plugin_wrapping": ("grpc_client", "observe_call_credentials", "gRPC's call credentials"),
    "grpc._channel": ("grpc_client", "observe_blocking", "gRPC calls"),
    "grpc.aio": ("grpc_client", "observe_aio", "calls through grpc.aio"),
    "tritonclient.http": ("triton_client", "observe", "the lines of tritonclient's inputs and outputs"),
    "tritonclient.grpc": ("triton_client", "observe", "the lines of tritonclient's inputs and outputs"),
    "ssl": ("tls", "observe", "the client's certificates"),
    "subprocess": ("children", "observe", "which child processes go unwatched"),
    "threading": ("sites", "observe_threads", "the lines of calls in threads"),
    "asyncio": ("sites", "observe_tasks", "the lines of calls in tasks"),
    "concurrent.futures.thread": ("sites", "observe_pool", "the lines of calls in a pool of threads"),
}


class Installed:
    def __init__(self, send: Send, servers: list[str]) -> None:
        self.hook = Hook(send, servers)
        self._watcher: Any = ImportWatcher(_LIBRARIES, self._observe)
        sys.meta_path.insert(0, self._watcher)
        for name in _LIBRARIES:
            if sys.modules.get(name) is not None:
                self._observe(sys.modules[name])

    def _observe(self, module: Any) -> None:
        file, function, what = _LIBRARIES[module.__name__]
        patcher = Patcher(self.hook, what)
        patcher.safely(lambda: getattr(_own_module(file), function)(patcher, module))

    def end_calls(self) -> None:
        """Hand over what is known of the answers that the client hasn't read to their end."""
        calls = sys.modules.get(f"{__package__}.calls")
        if calls is not None:
            Patcher(self.hook, "unread answers").safely(calls.end_all, self.hook)

    def report_exception(self, error: BaseException) -> None:
        self.end_calls()
        Patcher(self.hook, "the exception").safely(lambda: _own_module("exceptions").report(self.hook, error))

    def remove(self) -> None:
        self.end_calls()
        self.hook.undo()
        if self._watcher in sys.meta_path:
            sys.meta_path.remove(self._watcher)


def _own_module(name: str) -> Any:
    return __import__(f"{__package__}.{name}", fromlist=["*"])


def start_in_client() -> None:
    from .outbox import Outbox

    outbox = Outbox(os.path.join(os.environ[FOLDER_VARIABLE], SOCKET_NAME))
    installed = Installed(outbox.send, os.environ.get(SERVERS_VARIABLE, "").split())
    atexit.register(installed.end_calls)

    def on_audit_event(name: str, arguments: tuple[Any, ...]) -> None:
        # Unlike sys.excepthook, this still works when the client sets its own, and no library can tell.
        if name == "sys.excepthook":
            installed.report_exception(arguments[2])

    sys.addaudithook(on_audit_event)
