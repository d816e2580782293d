import sys
from itertools import islice
from typing import Any

import click

from servedebug.cli.options import FILE, output_options, pass_terminal, payload_options, ranking_options, target_options
from servedebug.cli.terminal import Terminal
from servedebug.core.errors import Exit, UsageError


def _batch_size(context: click.Context, parameter: click.Parameter, text: str | None) -> int | str | None:
    if text in (None, "auto"):
        return text
    if not (text and text.isdecimal() and len(text) < 12 and int(text)):
        raise click.BadParameter("give auto, or a number of rows.")
    return int(text)


@click.command("send", short_help="Check a request, send it, and decode the answer.")
@click.argument("path", metavar="PAYLOAD", type=FILE, required=False)
@target_options
@payload_options
@click.option("--force", is_flag=True, help="Send it even with errors. A wrong shape can crash a real server.")
@click.option("--fix", is_flag=True, help="Make the safe repairs first.")
@click.option("--unsafe", is_flag=True, help="Make the unsafe repairs too.")
@click.option(
    "--batch-size", callback=_batch_size, metavar="N|auto", help="Split the request by rows, and join the answers."
)
@click.option(
    "--retries",
    type=click.IntRange(0),
    default=5,
    metavar="N",
    help="How often to retry a failed connection, 429, 502 or 503. [default: 5]",
)
@click.option("--raw", is_flag=True, help="Print the response's body as it came.")
@ranking_options
@output_options("csv")
@pass_terminal
def command(terminal: Terminal, /, path: str | None, **arguments: Any) -> int:
    """Check PAYLOAD, send it, and decode the answer or explain the error.

    A request with errors isn't sent without --force. -o takes .npz and .npy.
    """
    from servedebug.api.ranking import Ranking, rank
    from servedebug.api.sending import Sending, send_payload
    from servedebug.cli.decode import print_result, result_format
    from servedebug.cli.fix import say_applied
    from servedebug.cli.requests import Requests
    from servedebug.render.report import finding_text, report_text, target_text

    def progress(done: int, total: int) -> None:
        sys.stderr.write(f"\r{done:,} of {total:,} rows" + "\n" * (done == total))
        sys.stderr.flush()

    format_ = result_format(terminal, arguments)
    ranking = Ranking.of(*(arguments.pop(name) for name in ("output", "top", "labels", "softmax", "skip_index")))
    how = Sending(*(arguments.pop(name) for name in Sending._fields[:-1]))._replace(
        progress=progress if sys.stderr.isatty() else None
    )
    requests = Requests(arguments, picks_among_several=False)
    payloads, code = requests.read(path), Exit.OK
    if format_ in ("npy", "npz"):
        payloads = iter(first := list(islice(payloads, 2)))
        if len(first) > 1:
            raise UsageError(f"{path} holds several requests, and a NumPy file one answer. Use --format json.")
    for payload in payloads:
        report, result, applied, reply = send_payload(requests.checker, payload, how)
        say_applied(terminal, applied)
        if result.status is None and not report.ok:
            terminal.say(
                f"{report_text(report)}\n\nNot sent. --fix repairs what it safely can, and --force sends it as it is."
            )
            if terminal.json:
                terminal.document(result.to_dict())
            code = Exit.WRONG
            continue
        if not terminal.json:
            for finding in result.findings:
                terminal.say(f"{finding_text(finding, report.location)}\n")
            over_grpc = (report.source or "").startswith("grpc")
            status = ("OK" if result.ok else "with an error") if over_grpc else result.status
            terminal.say(f"{report.title} answered {status} ({target_text(report)})")
        if how.raw and reply:
            terminal.body(reply.body)
            code = max(code, Exit.OK if result.ok else Exit.WRONG)
        else:
            used = {name: getattr(report, name) for name in ("source", "server", "model", "version", "signature")}
            try:
                rank(result, ranking)
            except UsageError as error:  # the request has run and may not be repeatable, so its answer is kept
                failure = {"ok": False, "error": {"code": error.code, "message": str(error)}}
                print_result(terminal, result, format_, applied=applied, **used, **failure)
                terminal.say(f"error: {error} The answer is printed as it came.")
                return Exit.USAGE
            code = max(code, Exit(print_result(terminal, result, format_, applied=applied, **used)))
    return code
