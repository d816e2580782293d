"""The requests of a pasted curl or grpcurl command, or of a script that holds some."""

import os
import re
from typing import NamedTuple

from servedebug.core import advice
from servedebug.core.errors import UsageError, unreadable
from servedebug.core.findings import Effect, Finding
from servedebug.core.payload import Curl, Payload
from servedebug.core.repairs import Rewrite, repair
from servedebug.core.text import listing, quote
from servedebug.core.wire import HEADER_LENGTH, Wire, describes_body
from servedebug.formats.shell.curl import Header, Transfer, fill, transfers_of
from servedebug.formats.shell.curl_options import OPERAND
from servedebug.formats.shell.script import Script, ShellCall, read_script
from servedebug.formats.shell.syntax import ShellError
from servedebug.inputs import messages
from servedebug.inputs.unknowns import is_inference, known_url, placeholders_in, unknown_in_body

# Our own client sets these for the connection that it makes.
_CONNECTION_HEADERS = ("content-length", "accept-encoding", "connection", "transfer-encoding", "expect")
_OTHER_ROUTE = ("resolve", "connect-to", "unix-socket", "abstract-unix-socket", "unix")
_PASTE_HELP = f"Correct that, or pass the body as a file, with {advice.option('--url')}."
_POWERSHELL_FAULTS = {
    "bare": "PowerShell before 7.3 drops the double quotes inside the body",
    "backslash": 'in PowerShell, \\" ends a string in double quotes, so curl gets only the start of the body',
}


class Pasted(NamedTuple):
    """Where a request stands in its text, for `fix` to change it there."""

    script: Script
    transfer: Transfer | None  # None for a call that can't be read


def read_shell(text: str, label: str) -> list[Payload]:
    script = read_script(text, os.path.dirname(label))
    if not script.calls:
        raise unreadable(f"{label} has no curl or grpcurl command that can be read. Paste the command alone.")
    payloads, passed_over = [], []
    for call in script.calls:
        try:
            found = [_payload(script, each, label) for each in transfers_of(call) if is_inference(each)]
        except ShellError as error:
            found = [_unread(script, call, label, error)]
        if not found:
            passed_over.append(script.line_of(call.start))
        payloads += found
    if not payloads:
        raise UsageError(
            f"{label} has no inference request: its calls send no body, or go to another API. "
            "Paste the call that sends the inputs.",
            "no-request",
        )
    if all(payload.wire is None for payload in payloads):
        fault = payloads[0].findings[0]
        raise unreadable(f"{label}:{fault.line}: {fault.message}. {fault.help}")
    for index, payload in enumerate(payloads):
        payload.index, payload.one_of_many = index, len(payloads) > 1
    payloads[0].findings += _about_the_text(script, passed_over)
    return payloads


def _unread(script: Script, call: ShellCall, label: str, error: ShellError) -> Payload:
    message = f"can't read the {call.program} command: {error}"
    help = _PASTE_HELP
    if "doesn't set" in message:
        help = "Set it above the command, or write its value in."
    finding = Finding("unchecked", Effect.BREAKS, message, help, line=script.line_of(call.start), column=1)
    return Payload(label, "curl", findings=[finding], start=None, pasted=Pasted(script, None))


def _about_the_text(script: Script, passed_over: list[int]) -> list[Finding]:
    findings = []
    if passed_over:
        message = f"the call on line {passed_over[0]} is no inference request, so it wasn't checked"
        findings.append(_note(message, "Nothing is needed.", "other-call", len(passed_over)))
    if script.slips:
        offset, slip = script.slips[0]
        message = f"line {script.line_of(offset)} {slip}, which was read as a slip of copying"
        findings.append(_note(message, "Correct it before a shell runs the command.", "copying", len(script.slips)))
    return findings


def _note(message: str, help: str, cause: str, count: int = 1) -> Finding:
    return Finding("converted", Effect.NOTE, message, help, cause=cause, count=count)


def _unchecked(message: str, help: str, cause: str) -> Finding:
    return Finding("unchecked", Effect.UNKNOWN, message, help, cause=cause)


def _payload(script: Script, transfer: Transfer, label: str) -> Payload:
    fill(transfer)
    payload = Payload(label, "curl", start=None, pasted=Pasted(script, transfer))
    _read_address(payload, transfer)
    headers = _known_headers(payload, transfer)
    _read_unknown_body(payload, transfer)
    if transfer.call.program == "grpcurl":
        payload.wire = _message(transfer)
    else:
        body_headers = {name: value for name, value in headers.items() if describes_body(name)}
        payload.wire = Wire(transfer.body, body_headers, method=transfer.method)
        _locate_body(payload, script, transfer)
        payload.findings += filter(None, [_windows_quoting(transfer), _wrong_length(transfer)])
    tls = {name: value for name in ("cacert", "cert", "key") if (value := transfer.last(name)) and "$" not in value}
    others = {name: value for name, value in headers.items() if not describes_body(name)}
    payload.curl = Curl(others, tls, bool(transfer.given("insecure")))
    return payload


def _read_address(payload: Payload, transfer: Transfer) -> None:
    address = known_url(transfer.url, transfer.address.unknown, host_counts=not transfer.given(*_OTHER_ROUTE))
    payload.url = address.url
    if address.unknown:
        message = f"the text doesn't say what {listing(address.unknown)} stands for, so that part of the URL isn't used"
        payload.findings.append(
            _note(
                message,
                f"{advice.option('--url')} and {advice.option('--model')} say where the request goes.",
                "unknown-address",
            )
        )
    for option in transfer.given(OPERAND):
        # Alone as a word, it may hold any number of options.
        if option.text in option.value.unknown and option.value is not transfer.address:
            message = f"{quote(option.text)} may add options to the command, and the text doesn't set it"
            if not transfer.has_body:
                raise ShellError(message)
            payload.findings.append(_unchecked(message, "Set it above the command.", "unset-variable"))


def _known_headers(payload: Payload, transfer: Transfer) -> dict[str, str]:
    headers, left_out = {}, []
    for header in transfer.headers:
        unknown = _unknown_in_header(header)
        if unknown and header.name.lower() == HEADER_LENGTH.lower():
            raise ShellError(f"its {HEADER_LENGTH} needs {quote(unknown[0])}, which the text doesn't set")
        if unknown and describes_body(header.name):
            message = f"the header {quote(header.name)} needs {quote(unknown[0])}, which the text doesn't set"
            payload.findings.append(
                _unchecked(message, f"Pass the header with {advice.option('-H')}.", "unset-variable")
            )
        elif unknown:
            left_out.append(header.name)
        elif header.value and header.name.lower() not in _CONNECTION_HEADERS:
            headers[header.name] = header.value
    if left_out:
        message = f"the text doesn't give the value of the header {listing(left_out)}, so servedebug leaves it out"
        payload.findings.append(
            _note(message, f"If the server needs it, pass it with {advice.option('-H')}.", "unknown-header")
        )
    if unknown_method := [name for option in transfer.given("request") for name in option.value.unknown]:
        raise ShellError(f"its method is {quote(unknown_method[0])}, which the text doesn't set")
    return headers


def _unknown_in_header(header: Header) -> list[str]:
    if header.option is None:
        return []
    return [*header.option.value.unknown, *placeholders_in(header.option.text)]


def _read_unknown_body(payload: Payload, transfer: Transfer) -> None:
    written = [piece.content.argument for piece in transfer.pieces if piece.content.argument]
    variables = [name for argument in written for name in argument.unknown]
    is_form = bool(transfer.given("form", "form-string"))
    if written and (unknown := unknown_in_body(transfer.body, variables, is_form)):
        message = f"a text in the body needs {listing(unknown)}, which the command doesn't set"
        payload.findings.append(_unchecked(message, "Set it above the command, or write it in.", "unset-variable"))
        payload.unsendable = f"{message}. Set it above the command, or write it in."
    local_files = [piece.content.path for piece in transfer.pieces if piece.content.path and piece.option.text != "@-"]
    if transfer.call.remote and local_files:
        message = f"curl runs in a container, and {listing(local_files)} was read here instead"
        payload.findings.append(_unchecked(message, "Check that the container has the same file.", "remote-file"))


def _message(transfer: Transfer) -> Wire:
    text = transfer.body.decode(errors="replace")
    rpc = re.split("[./]", transfer.method)[-1].replace("Stream", "")
    try:
        if transfer.last("format") == "text":
            return messages.from_text(text, rpc)
        return messages.from_grpcurl(text or "{}", rpc, lenient=bool(transfer.given("allow-unknown-fields")))
    except ValueError as error:
        raise ShellError(str(error)[:300].rstrip(".")) from None


def _locate_body(payload: Payload, script: Script, transfer: Transfer) -> None:
    """Findings point into the command, or into the body's own file."""
    if len(transfer.pieces) != 1 or transfer.given("form", "form-string", "data-urlencode", "get"):
        return
    content = transfer.pieces[0].content
    if content.data != transfer.body:
        payload.with_line_ends = content.data
    if content.path:
        payload.located_in, payload.start = content.path, (1, 1)
    elif content.argument and content.argument.text:
        argument = content.argument
        places = [argument.word, *(value.word for _, value in argument.expansions)]
        offset = max(script.text.find(argument.text, word.start, word.end) for word in places)
        if offset >= 0:
            payload.start = (script.line_of(offset), offset - script.text.rfind("\n", 0, offset))


def _windows_quoting(transfer: Transfer) -> Finding | None:
    word = transfer.pieces[0].option.value.word if transfer.pieces else None
    if word is None or word.quote_fault is None:
        return None
    help = 'Put the body in a file and send it with `curl.exe --data-binary "@FILE"`.'
    if word.style != "cmd":  # no quoting suits every PowerShell, so there is no repair
        message = _POWERSHELL_FAULTS[word.quote_fault]
        return Finding("invalid-json", Effect.RISKY, message, help, cause="windows-quoting")
    return Finding(
        "invalid-json",
        Effect.REFUSED,
        "the body is in single quotes, which cmd.exe sends as they are, dropping the double quotes inside",
        help,
        cause="windows-quoting",
        repair=repair("escaped the quotes of the body", Rewrite(), safe=True),
    )


def _wrong_length(transfer: Transfer) -> Finding | None:
    stated = transfer.header("Content-Length")
    if stated is None or not (stated.value or "").isdigit() or stated.value == str(len(transfer.body)):
        return None
    return Finding(
        "wrong-header",
        Effect.BREAKS,
        f"Content-Length says {quote(stated.value, 20)}, and the body has {len(transfer.body):,} bytes",
        "Leave the header out: curl works it out.",
        cause="content-length",
        repair=repair("left out Content-Length", Rewrite(), safe=True),
    )
