"""Show a diagnosis with the client's own lines, and without the secrets in them."""

import json
import os
import re
from collections.abc import Iterator
from textwrap import dedent

from servedebug.core.catalogue import Stage
from servedebug.core.findings import Finding
from servedebug.core.secrets import HIDDEN, is_credential, is_secret_field
from servedebug.core.text import quote
from servedebug.render.excerpts import underlined
from servedebug.render.layout import labelled
from servedebug.render.report import finding_text, finding_title, inputs_table
from servedebug.render.safety import inert
from servedebug.servers.openinference.datatypes import SPELLINGS
from servedebug.traffic.exchanges import Exchange, Line
from servedebug.traffic.verdicts import CallVerdict
from servedebug.traffic.watch.rewording import tensor_lines
from servedebug.transport.credentials import remember, remember_quoted, scrub

_MOST_LINES_SHOWN = 4
_BODY_ARGUMENT = re.compile(r"\b(json|data|content|files|body)\s*=\s*(?:json\.dumps\()?(?:([A-Za-z_][\w.]*)\s*[,)])?")
# A literal after a name, as in token="...", "X-Key": "...", ("authorization", "...") or auth=("ann", "...").
_NAMED_LITERAL = re.compile(
    r"""(?<![\w-])(?=(?P<name>[A-Za-z_][\w-]{0,60})"""
    r"""(?:["']\]?\s*[:,=]|(?::\s*str)?\s*=(?:\s*\w*\(\s*["'][^"']*["']\s*,)?|\(\s*["'][^"']*["']\s*,)"""
    r"""\s*[bfr]?(?P<quote>["'])(?P<value>(?:(?!(?P=quote)).)+))"""
)
_DATA_NAMES = ("signature", "code")  # in a line of code these are seldom secrets


def where(line: Line) -> str:
    """As short as an editor can still open it."""
    file = line.file
    try:
        relative = os.path.relpath(file) if os.path.isabs(file) else file
    except (OSError, ValueError):
        relative = file
    return inert(f"{file if relative.startswith(os.pardir) else relative}:{line.line}")


def _secret_literals(code: str) -> Iterator[re.Match[str]]:
    for literal in _NAMED_LITERAL.finditer(code):
        is_template = re.search(r"\{|^\w+ $", literal["value"])  # as in f"Bearer {token}", or "Bearer " + token
        if is_credential(literal["name"]) and literal["name"] not in _DATA_NAMES and not is_template:
            yield literal


def remember_secrets_in(code: str) -> None:
    """A line may hold a credential for any service, which no request of ours has shown."""
    remember_quoted(code)
    for literal in _secret_literals(code):
        if is_secret_field(literal["name"], literal["value"]):
            remember(literal["name"], literal["value"])


def without_secrets(code: str) -> str:
    remember_secrets_in(code)
    parts, done = [], 0
    for literal in _secret_literals(code):
        start, end = literal.span("value")
        if start >= done:
            parts += [code[done:start], HIDDEN]
            done = end
    return scrub("".join([*parts, code[done:]]))


def source_text(line: Line, severity: str = "error", mark: str | None = None, label: str = "") -> str:
    """The place and the statement. `mark` is underlined, if it stands there."""
    shown = [f"  --> {where(line)}"]
    statement = dedent(without_secrets(line.text)).splitlines()
    for number, text in enumerate(statement[:_MOST_LINES_SHOWN], line.line):
        if mark and mark in text:
            shown += underlined((text, text.index(mark)), number, severity, label, len(mark))
            mark = None
        else:
            shown.append(underlined((text, 0), number, severity, "")[0])
    if len(statement) > _MOST_LINES_SHOWN:
        shown.append("     | ...")
    return "\n".join(shown)


def literal_in(line: Line, text: str | None) -> str | None:
    """A string as the line spells it."""
    return next((each for each in (f'"{text}"', f"'{text}'") if text and each in line.text), None)


def _mark_for(finding: Finding, line: Line) -> str | None:
    if finding.code in ("unknown-input", "unknown-output"):
        return literal_in(line, finding.actual)
    if finding.code == "wrong-dtype":
        return literal_in(line, SPELLINGS.get(finding.actual or ""))
    if finding.code == "wrong-shape" and (shape := re.search(r"\[[^\]]*\]|[\w.]+\.shape", line.text)):
        return shape[0]
    return None


def _label_for(finding: Finding) -> str:
    """What the marked word should be, as the code would spell it."""
    if finding.code == "wrong-dtype" and finding.expected in SPELLINGS:
        return f'expected "{SPELLINGS[finding.expected]}"'
    if finding.code == "wrong-shape":
        return f"expected {finding.expected}" if finding.expected else ""
    return f"expected {quote(finding.expected)}" if finding.expected else "not in the model"


def _in_argument(finding: Finding, exchange: Exchange) -> str | None:
    """Where in the client's own data the fault is."""
    if exchange.wire.rpc == "Predict" and finding.code == "unknown-output":
        return "in the request's output_filter"
    if exchange.wire.rpc == "Predict" and finding.tensor:
        return f"in the request's inputs[{quote(finding.tensor)}]"
    if finding.path is None or exchange.wire.rpc or exchange.tensor_lines:
        return None
    keys = "".join(f"[{json.dumps(key or 0, ensure_ascii=False)}]" for key in finding.path)
    argument = _BODY_ARGUMENT.search(exchange.caller.text) if exchange.caller else None
    subject = f"the {argument[1]}= argument" if argument else "the body"
    variable = (argument and argument[2]) or ""
    return f"in {subject}, at {variable}{keys}" if keys else f"in {subject}"


def _finding_text(finding: Finding, verdict: CallVerdict) -> str:
    exchange = verdict.exchange
    if finding.stage is Stage.SYNTAX and finding.path is None and not exchange.tensor_lines:
        return finding_text(finding, "body")  # the client made the text itself, and only the text shows the fault
    parts = [finding_title(finding)]
    if made := tensor_lines(finding, verdict).get("made"):
        parts.append(source_text(made, finding.severity, _mark_for(finding, made), _label_for(finding)))
    elif place := _in_argument(finding, exchange):
        parts.append(inert(f"  --> {place}"))
    return "\n".join([*parts, labelled("help", finding.help)])


def short_text(verdict: CallVerdict) -> str:
    caller = verdict.exchange.caller
    return f"{verdict.line()} at {where(caller)}" if caller else verdict.line()


def blocks_of(verdict: CallVerdict) -> list[str]:
    """The full diagnosis of a call."""
    caller, report = verdict.exchange.caller, verdict.report
    head = verdict.headline(report.payload)
    if caller:
        head += "\n" + source_text(caller)
    # The path matters only where it may be the fault, or nothing else says what was called.
    if report.model is None or any(finding.stage is Stage.ROUTE for finding in verdict.faults):
        head = f"{verdict.line()}\n{head}"
    blocks = [head]
    if report.rows and any(finding.tensor and finding.code != "answer-mismatch" for finding in verdict.faults):
        blocks.append(inputs_table(report))
    blocks += [_finding_text(finding, verdict) for finding in verdict.faults]
    return blocks + verdict.closing_blocks()
