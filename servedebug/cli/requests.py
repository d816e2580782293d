"""What the commands that take a request share."""

from collections.abc import Iterator, Sequence
from typing import Any

from servedebug.api.checking import Checker, names_whole_url
from servedebug.api.examining import requests_in
from servedebug.api.options import Options
from servedebug.api.payloads import from_inputs, read_payloads, single
from servedebug.api.session import Session
from servedebug.cli.options import no_payload
from servedebug.readers.payload import Payload


class Requests:
    """Takes the payload and target options out of a command's arguments."""

    def __init__(self, arguments: dict[str, Any], run: bool = False, picks_among_several: bool = True) -> None:
        self._inputs: Sequence[str] = arguments.pop("inputs")
        self._format = arguments.pop("input_format")
        ignore, schema = arguments.pop("ignore"), arguments.pop("schema")
        self.checker = Checker(Session(Options(**arguments), picks_among_several), ignore, schema, run)

    def read(self, path: str | None) -> Iterator[Payload]:
        session = self.checker.session
        if path is None and not self._inputs:
            raise no_payload()
        payloads = read_payloads(path, self._format, names_whole_url(session.options)) if path is not None else None
        if self._inputs or payloads is None:
            payloads = iter([from_inputs(self._inputs, single(payloads) if payloads else None)])
        return (each for payload in payloads for each in requests_in(session, payload))
