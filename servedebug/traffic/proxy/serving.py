"""Start the two halves of the proxy, and stop them on a signal."""

import asyncio
import re
import signal
from contextlib import suppress

from servedebug.core.errors import ServerError, UsageError
from servedebug.core.options import Options
from servedebug.core.text import plural
from servedebug.render.tally import statuses_text
from servedebug.target import discovery
from servedebug.target.naming import name_target
from servedebug.traffic.diagnosing import Setup, refuse_unusable
from servedebug.traffic.exchanges import Screen
from servedebug.traffic.proxy.worker import Assignment, work
from servedebug.traffic.proxy.worker_queue import WorkerQueue
from servedebug.transport.link import Link

_LOOPBACK = re.compile(r"localhost|127(\.[0-9]+){3}|::1")


def _upstream(options: Options) -> Link:
    link = name_target(options).link
    if link is None:
        raise UsageError("the proxy needs a server to forward to. Pass --url.")
    if link.address.assumed:
        with suppress(ServerError):  # it may start later
            return discovery.connect(link.address, link.settings._replace(timeout=2), None, True).link
    return link


def _listening_address(text: str, link: Link) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not (port.isdecimal() and int(port[:6]) < 65536):
        raise UsageError(f"--listen takes HOST:PORT or PORT, not {text!r}.")
    host = host.strip("[]") or "127.0.0.1"
    if int(port) == link.address.endpoint[1] and (host == link.address.host or _LOOPBACK.fullmatch(link.address.host)):
        raise UsageError("--listen and --url are the same port, so the proxy would forward to itself. Pick another.")
    return host, int(port)


def serve(options: Options, listen: str, save: str | None, save_all: bool, screen: type[Screen], json: bool) -> None:
    link = _upstream(options)
    host, port = _listening_address(listen, link)
    for_signatures = options._replace(url=None, token=None, headers=dict(link.settings.headers))
    setup = Setup(for_signatures, link.address.keys, save, save_all)
    refuse_unusable(setup)  # here, and not in the other process
    terminal = screen(json)
    backlog = WorkerQueue(work, Assignment(setup, screen, json), terminal)
    try:
        asyncio.run(_forward(link, backlog, host, port, terminal))
    finally:
        backlog.finish()
    if backlog.skipped:  # the summary counts only what was diagnosed
        terminal.say(f"of all traffic, {statuses_text(backlog.statuses)}")
    terminal.say(f"{plural(backlog.forwarded, 'request')} forwarded, {plural(backlog.skipped, 'check')} skipped")


async def _forward(link: Link, backlog: WorkerQueue, host: str, port: int, terminal: Screen) -> None:
    if link.address.grpc:
        from servedebug.traffic.proxy.grpc import start
    else:
        from servedebug.traffic.proxy.http import start

    protocol = "grpc" if link.address.grpc else "http"
    try:
        bound, stop = await start(link, backlog, host, port)
    except OSError as error:
        raise UsageError(f"can't listen on {host}:{port}: {error.strerror}. Pick another --listen.") from None
    # The child inherits this, so that an early Ctrl-C can't interrupt its imports.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    backlog.start()
    stopping, loop = asyncio.Event(), asyncio.get_running_loop()
    for number in (signal.SIGINT, signal.SIGTERM):
        try:
            loop.add_signal_handler(number, stopping.set)
        except NotImplementedError:  # Windows
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(stopping.set))
    terminal.say(f"listening on {protocol}://{host}:{bound}, forwarding to {link.address}. Ctrl-C prints a summary.")
    if not _LOOPBACK.fullmatch(host):
        terminal.say("warning: other machines can reach this address, and through it the server.")
    await stopping.wait()
    await stop()
