from __future__ import annotations

from itertools import groupby
from typing import TYPE_CHECKING, Any

import click

from servedebug.cli.help import Command
from servedebug.cli.options import FILE, output_options, pass_terminal, start, target_options
from servedebug.cli.payloads import payload_options
from servedebug.cli.terminal import Terminal
from servedebug.core.errors import Exit, UsageError
from servedebug.formats.writing import write_atomically

if TYPE_CHECKING:
    from servedebug.check.case import Case
    from servedebug.check.repair.prepared import Mended, Prepared
    from servedebug.core.payload import Payload


@click.command(
    "fix",
    cls=Command,
    short_help="Print the repaired request.",
    examples=(
        "servedebug fix request.json -m iris -o fixed.json",
        "servedebug fix request.json --spec models/iris --unsafe --diff",
    ),
)
@click.argument("paths", metavar="PAYLOAD...", type=FILE, nargs=-1)
@target_options
@payload_options
@click.option(
    "--unsafe",
    is_flag=True,
    help="Also make repairs that lose, invent or guess: pad, truncate, round, fill, drop, transpose.",
)
@click.option(
    "--in-place", is_flag=True, help="Replace the file, atomically, if the result passes. For JSON bodies only."
)
@click.option("--diff", "as_diff", is_flag=True, help="Print the changes, and not the result.")
@output_options()
@pass_terminal
def command(
    terminal: Terminal, /, paths: tuple[str, ...], unsafe: bool, in_place: bool, as_diff: bool, **arguments: Any
) -> int:
    """Print PAYLOAD repaired. What changed, and what remains, goes to standard error.

    It exits 0 only if the result passes `check`.
    """
    from servedebug.check.repair.api import fix_each

    if in_place and (arguments["out"] or not paths or "-" in paths):
        raise UsageError("--in-place needs a file, and no -o.")
    start(terminal, arguments)
    passed = True
    results = fix_each(*dict.fromkeys(paths), unsafe=unsafe, **arguments)
    for _, of_one_file in groupby(results, key=lambda result: result.report.payload):
        calls: list[Mended] = []  # those of a script, which is printed once, with the repairs of them all
        for result in of_one_file:
            payload, case = result.origin.before.payload, result.origin.case
            if in_place:
                _replace(terminal, payload, case, result)
            summarise(terminal, result, unsafe)
            passed = passed and result.ok
            if terminal.json:
                terminal.document(result.to_dict())
            elif payload.pasted:
                calls.append(result.origin)
            elif as_diff:
                _print_diff(terminal, payload.label, payload.wire.body if payload.wire else b"", result.body)
            elif not in_place:
                _print_request(terminal, case, result)
        if calls:
            _print_script(terminal, calls, as_diff)
    return Exit.OK if passed else Exit.WRONG


def say_applied(terminal: Terminal, applied: list[dict[str, Any]], where: str = "") -> None:
    from servedebug.render.safety import inert, paint

    for entry in applied:
        label = paint("good", "fixed") if entry["fix"] == "safe" else paint("warning", "fixed (unsafe)")
        terminal.say(f"{where}{label}: {inert(entry['message'])}")


def summarise(terminal: Terminal, result: Prepared, unsafe: bool) -> None:
    from servedebug.render.report import finding_text, headline
    from servedebug.render.safety import inert

    report = result.report
    say_applied(terminal, result.applied, f"#{report.index} " if report.one_of_many else "")
    for change in result.changed_outside:
        terminal.say(f"outside the body: {inert(change)}")
    if report.one_of_many and report.ok and not any(finding.severity == "warning" for finding in report.findings):
        return
    for finding in report.findings:
        terminal.say(f"\n{finding_text(finding, report.location)}\n")
    terminal.say(("now " if result.applied else "") + headline(report))
    if (
        not unsafe
        and not report.ok
        and any(finding.fix == "unsafe" and finding.severity == "error" for finding in report.findings)
    ):
        terminal.say("--unsafe makes further repairs, which lose, invent or guess.")


def _print_request(terminal: Terminal, case: Case, result: Prepared) -> None:
    payload = case.payload
    if case.wire is None:
        return
    if result.report.one_of_many:
        if len(result.headers) > 1:
            raise UsageError(f"request #{payload.index} needs binary data, which a line can't hold. Pass --json.")
        terminal.body(result.body.replace(b"\n", b" ") + b"\n")
    else:
        print_body(terminal, result, ours=payload.wire is None)


def _print_script(terminal: Terminal, calls: list[Mended], as_diff: bool) -> None:
    from servedebug.core.binary import as_bytes
    from servedebug.inputs.credentials import StandIns
    from servedebug.inputs.rewriting import Repaired, rewritten_script
    from servedebug.render.safety import inert

    requests = [Repaired(call.before.payload, call.before.target.path, call.case.wire) for call in calls]
    stand_ins = StandIns()
    fixed = as_bytes(rewritten_script(requests, stand_ins))
    for sentence in stand_ins.listed():
        terminal.say(f"credential: {inert(sentence)}")
    if not as_diff:
        terminal.body(fixed)
        return
    unrepaired = rewritten_script([request._replace(wire=None) for request in requests], StandIns(as_marks=True))
    _print_diff(terminal, requests[0].payload.label, as_bytes(unrepaired), fixed)


def print_body(terminal: Terminal, result: Prepared, ours: bool) -> None:
    """A body that we wrote ends in a line break, unless its length counts."""
    is_json = result.headers == {"Content-Type": "application/json"}
    if ours and not is_json:
        for name, value in result.headers.items():
            terminal.say(f"send -H '{name}: {value}'")
    terminal.body(result.body + b"\n" if ours and is_json else result.body)


def _replace(terminal: Terminal, payload: Payload, case: Case, result: Prepared) -> None:
    request = case.request
    if (
        payload.form != "json"
        or request is None
        or request.binary
        or (payload.wire and payload.wire.body.startswith(b"\x1f\x8b"))
    ):
        raise UsageError(
            f"--in-place is for JSON bodies, and {payload.label} isn't one, or wouldn't stay one. Use -o FILE."
        )
    if not result.ok:
        terminal.say(f"{payload.label} is unchanged, as errors remain.")
    elif payload.wire and result.body != payload.wire.body:
        write_atomically(payload.label, result.body)


def _print_diff(terminal: Terminal, label: str, old: bytes, new: bytes) -> None:
    from servedebug.formats.files import decode_text
    from servedebug.render.unified_diff import diff_text

    if text := diff_text(decode_text(old).splitlines(), decode_text(new).splitlines(), label):
        terminal.verbatim(text)
