from __future__ import annotations

import sys
from itertools import islice
from typing import TYPE_CHECKING, Any

import click

from servedebug.cli.help import Command
from servedebug.cli.options import FILE, output_options, pass_terminal, payload_options, ranking_options, target_options
from servedebug.cli.terminal import Terminal
from servedebug.core.errors import Exit, UsageError
from servedebug.transport.credentials import may_end_in_credential

if TYPE_CHECKING:
    from servedebug.decode.ranking import Ranking
    from servedebug.send.sending import Sending, Sent


def _batch_size(context: click.Context, parameter: click.Parameter, text: str | None) -> int | str | None:
    if text in (None, "auto"):
        return text
    if not (text and text.isdecimal() and len(text) < 12 and int(text)):
        raise click.BadParameter("give auto, or a number of rows.")
    return int(text)


@click.command(
    "send",
    cls=Command,
    short_help="Check a request, send it, and decode the answer.",
    examples=(
        "servedebug send request.json -m iris",
        "servedebug send cat.jpg -m resnet --normalize imagenet --top 5",
        "servedebug send -m llm --set text_input=Hello --set max_tokens=20",
        "servedebug send rows.csv -m iris --batch-size auto -o answers.csv",
    ),
)
@click.argument("paths", metavar="PAYLOAD...", type=FILE, nargs=-1)
@target_options
@payload_options
@click.option("--force", is_flag=True, help="Send it even with errors. A wrong shape can crash a real server.")
@click.option("--fix", is_flag=True, help="Make the safe repairs first.")
@click.option("--unsafe", is_flag=True, help="Make the unsafe repairs too.")
@click.option(
    "--batch-size", callback=_batch_size, metavar="N|auto", help="Split the request by rows, and join the answers."
)
@click.option(
    "--concurrency", type=click.IntRange(1), default=1, metavar="N", help="Keep N requests in flight. [default: 1]"
)
@click.option(
    "--retries",
    type=click.IntRange(0),
    metavar="N",
    help="How often to retry a failed connection, 429, 502 or 503. [default: 5; 1 if the request got no answer]",
)
@click.option("--raw", is_flag=True, help="Print the response's body as it came.")
@ranking_options
@output_options("csv")
@pass_terminal
def command(terminal: Terminal, /, paths: tuple[str, ...], **arguments: Any) -> int:
    """Check each PAYLOAD, send it, and decode the answer or explain the error.

    A request with errors isn't sent without --force. -o takes .npz and .npy.
    """
    from servedebug.check.pipeline import Pipeline
    from servedebug.cli.decode import result_format
    from servedebug.core.options import Options
    from servedebug.decode.ranking import Ranking
    from servedebug.send.exchange import Delivery
    from servedebug.send.labels import label
    from servedebug.send.sending import Sending, send_each

    format_ = result_format(terminal, arguments)
    terminal.keeps_everything = True  # a request that has run may not be repeatable
    ranking = Ranking.of(*(arguments.pop(name) for name in ("output", "top", "labels", "softmax", "skip_index")))
    live_text = _LiveText(terminal)
    shows_text = format_ == "text" and not ranking.names
    delivery = Delivery(arguments.pop("retries"), arguments.pop("raw"), terminal.say, live_text if shows_text else None)
    flags = {name: arguments.pop(name) for name in Sending._fields if name in arguments}
    how = Sending(**flags, delivery=delivery, progress=_show_progress if sys.stderr.isatty() else None)
    pipeline = Pipeline(Options(**arguments), picks_among_several=False)

    payloads = pipeline.payloads_in(*paths)
    if format_ in ("npy", "npz"):
        first = list(islice(payloads, 2))
        if len(first) > 1:
            raise UsageError("there are several requests, and a NumPy file holds one answer. Use --format json.")
        payloads = iter(first)

    code: int = Exit.OK
    try:
        for sent in send_each(pipeline, payloads, how):
            if live_text.finish():
                code = max(code, _print_after_text(terminal, sent))
                continue
            label(pipeline, sent, ranking)
            code = max(code, _print(terminal, sent, how, ranking, format_, named=len(paths) > 1))
            if code == Exit.USAGE:  # the same options would be wrong for the rest
                break
    finally:
        live_text.flush()  # a stream may break off
    return code


class _LiveText:
    """Prints a stream's text as it arrives, with nothing between the pieces."""

    def __init__(self, terminal: Terminal) -> None:
        self._terminal = terminal
        self._last = ""
        self._held = ""

    def __call__(self, text: str) -> None:
        """A credential may come in several pieces, so what could be the start of one waits for the next."""
        self._held += text
        if not may_end_in_credential(self._held):
            self.flush()

    def flush(self) -> None:
        text, self._held = self._held, ""
        if not text:
            return
        self._terminal.piece(text, after=self._last)
        self._last = (self._last + text)[-200:]

    def finish(self) -> bool:
        """End the line. Says whether any text was printed."""
        self.flush()
        last, self._last = self._last, ""
        if last and not last.endswith("\n"):
            self._terminal.line("")
        return bool(last)


def _print_after_text(terminal: Terminal, sent: Sent) -> int:
    """What a stream had beside the text that is printed already."""
    from dataclasses import replace

    from servedebug.cli.decode import print_result
    from servedebug.cli.fix import say_applied

    server, request = sent.case.target.server, sent.case.request
    assert server is not None and server.streams is not None and request is not None
    printed = server.streams.text_output(request)
    rest = replace(sent.result, outputs=[output for output in sent.result.outputs if output.name != printed])
    say_applied(terminal, rest.applied)
    _say_who_answered(terminal, sent, named=False)
    if not rest.outputs:
        rest.notes = []  # they tell of its rows
    return print_result(terminal, rest, "text") if rest.outputs or not rest.ok else Exit.OK


def _show_progress(done: int, total: int) -> None:
    end = "\n" if done == total else ""
    print(f"\r{done:,} of {total:,} rows", end=end, file=sys.stderr, flush=True)


def _print(terminal: Terminal, sent: Sent, how: Sending, ranking: Ranking, format_: str, named: bool) -> int:
    from servedebug.cli.decode import print_result
    from servedebug.cli.fix import say_applied
    from servedebug.decode.ranking import rank
    from servedebug.render.report import report_text

    report, result = sent.report, sent.result
    say_applied(terminal, result.applied)
    if result.status is None and not report.ok:
        terminal.say(f"{report_text(report)}\n\nNot sent. {_ways_to_send(how)}".strip())
        if terminal.json:
            terminal.document(result.to_dict())
        return Exit.WRONG

    if not terminal.json:
        _say_who_answered(terminal, sent, named)
    if how.delivery.raw and sent.reply:
        terminal.answer(sent.reply.body)
        return Exit.OK if result.ok else Exit.WRONG

    used = {name: getattr(report, name) for name in ("payload", "source", "server", "model", "version", "signature")}
    try:
        rank(result, ranking)
    except UsageError as error:  # the request has run and may not be repeatable, so its answer is kept
        print_result(terminal, result, format_, **used, ok=False, error={"code": error.code, "message": str(error)})
        terminal.say(f"error: {error} The answer is printed as it came.")
        return Exit.USAGE
    return print_result(terminal, result, format_, **used)


def _ways_to_send(how: Sending) -> str:
    """Only the flags that weren't passed."""
    if how.force:
        return ""
    if how.unsafe:
        return "--force sends it as it is."
    if how.fix:
        return "--unsafe also makes repairs that guess, and --force sends it as it is."
    return "--fix repairs what it safely can, and --force sends it as it is."


def _say_who_answered(terminal: Terminal, sent: Sent, named: bool) -> None:
    from servedebug.render.report import finding_text, target_text
    from servedebug.render.safety import inert

    report, result = sent.report, sent.result
    for finding in result.findings:
        terminal.say(f"{finding_text(finding, report.location)}\n")
    status = str(result.status)
    if sent.case.target.grpc:
        status = "OK" if result.ok else "with an error"
    lead = f"{inert(report.payload)}: " if named else ""
    terminal.say(f"{lead}{report.title} answered {status} ({target_text(report)})")
