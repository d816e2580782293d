"""The steps from a payload to a verdict, with what a command's payloads share."""

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from typing import Any

from servedebug.check.case import Case, report_of
from servedebug.check.judge import Extras, judge
from servedebug.check.report import Report
from servedebug.core.catalogue import ignored_codes
from servedebug.core.errors import NotConvertible, UsageError
from servedebug.core.findings import Effect, Finding, has_errors
from servedebug.core.options import Options, needs_run
from servedebug.core.payload import Data, Paths, Payload
from servedebug.core.pixels import PhotoOptions
from servedebug.core.progress import tracked
from servedebug.core.wire import Wire, describes_body, merged
from servedebug.inputs import forms
from servedebug.inputs.meaning import requests_in
from servedebug.servers.registry import MOST_FORGIVING
from servedebug.target.naming import names_whole_url
from servedebug.target.resolver import Resolver
from servedebug.target.target import Target


class Pipeline(AbstractContextManager["Pipeline"]):
    """Takes any number of payloads through one resolver, schema and running model."""

    def __init__(self, options: Options, picks_among_several: bool = True) -> None:
        self.options = options._replace(exact=names_whole_url(options))
        self.resolver = Resolver(options, picks_among_several)
        self.ignored = ignored_codes(options.ignore)
        self._resources = ExitStack()
        self._extras = Extras()
        if options.schema:
            from servedebug.formats.proto.merlin_schema import read_schema

            self._extras = self._extras._replace(schema=read_schema(os.fspath(options.schema)))
        if options.run:
            self._run_here(options, picks_among_several)
        elif options.python or options.pdb:
            raise needs_run()

    def _run_here(self, options: Options, picks_among_several: bool) -> None:
        """`check` runs a request while it judges it. For the other commands, a target's `local` answers it later."""
        from servedebug.running.host import Host
        from servedebug.running.local import LocalResolver

        host = self._resources.enter_context(Host(options.timeout, options.python, options.pdb))
        self.resolver = LocalResolver(options, picks_among_several, host)
        if options.only_checks:
            from servedebug.check.inside.run import review

            self._extras = self._extras._replace(run=review)

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def payloads_in(self, *paths: str | None) -> Iterator[Payload]:
        """The requests of some files; with none, those that the options alone make."""
        if self.options.set and not any(paths) and not self.options.inputs:
            yield self._of_settings()
            return
        for path in paths or (None,):
            for payload in forms.payloads_of(path, self.options):
                yield from requests_in(payload, self.resolver.resolve)

    def payloads_with_progress(self, path: str | None) -> Iterator[Payload]:
        return tracked(self.payloads_in(path), "requests", total=lambda: _lines_in(path))

    def payloads_of(self, value: Any, outputs: Sequence[Any] | None = None) -> Iterator[Payload]:
        """The requests of a command's Paths, or else a Python caller's one."""
        if isinstance(value, Paths):
            return self.payloads_in(*value.paths)
        return iter([self.payload_of(value, outputs)])

    def payload_of(self, value: Any, outputs: Sequence[Any] | None = None) -> Payload:
        """The one request that a Python caller passed."""
        if value is None and not (self.options.set or self.options.inputs):
            raise UsageError("there is no request. Pass a payload, or give the inputs with set={...}.", "no-request")
        if value is None:
            return forms.single(self.payloads_in())
        from servedebug.inputs import objects

        payload = objects.payload_of(value, outputs, self.options)
        if self.options.inputs:
            payload = forms.with_named_files(payload, self.options)
        return forms.single(requests_in(payload, self.resolver.resolve))

    def _of_settings(self) -> Payload:
        """Its columns only name the inputs, which helps to pick a model. The values wait for the signature."""
        names: dict[str | None, Any] = dict.fromkeys(self.options.set or ())
        return Payload("--set", "inputs", data=Data(names), start=None)

    def report(self, payload: Payload) -> Report:
        return report_of(self.case(payload), self.ignored)

    def case(self, payload: Payload) -> Case:
        """The payload, judged as it would reach the target's port."""
        return self.for_grpc(self.as_written(payload))

    def as_written(self, payload: Payload, readable: bool = False) -> Case:
        """The payload, judged in its own form. With `readable`, data is written as JSON."""
        target = self.resolver.resolve(payload)
        payload = self.with_photos_decoded(payload, target)
        if payload.data:
            from servedebug.check.amend import amended_data
            from servedebug.check.encode import encode

            payload = amended_data(payload, target, self.options)
            wire, conversions = encode(payload, target, readable)
            earlier = [*payload.findings, *conversions]
        else:
            wire, earlier = payload.wire and self._with_flagged_headers(payload.wire), payload.findings
        if wire is None:
            return Case(payload, target, list(earlier))

        if not self._reads_in_place(target):
            wire = wire._replace(body=bytes(wire.body))
        wire = wire._replace(path=target.path, to_grpc=target.grpc and not wire.rpc)
        encoded = payload.data is not None
        case = self.judge(payload, target, wire, earlier=earlier, encoded=encoded)
        if not (self.options.set or self.options.parameter):
            return case
        from servedebug.check.amend import amended_bytes

        if amended := amended_bytes(case, self.options):
            payload = replace(payload, located_in="the amended request", start=(1, 1))
            return self.judge(payload, target, amended, earlier=earlier, encoded=encoded)
        return case

    def _reads_in_place(self, target: Target) -> bool:
        """Whether a large body may stay in its file."""
        is_amended = self.options.set or self.options.parameter
        return (target.server or MOST_FORGIVING).reads_in_place and not (target.front or is_amended)

    def with_photos_decoded(self, payload: Payload, target: Target) -> Payload:
        asked = PhotoOptions(self.options.normalize, self.options.fit, self.options.bgr, self.options.background)
        if payload.data is None and asked == PhotoOptions():
            return payload
        from servedebug.check.encode import signature_for
        from servedebug.inputs import images

        return images.prepared(payload, signature_for(target, payload.data) if payload.data else None, asked)

    def judge(
        self, payload: Payload, target: Target, wire: Wire, *, earlier: Sequence[Finding] = (), encoded: bool = False
    ) -> Case:
        return judge(payload, target, wire, self._extras, earlier=earlier, encoded=encoded)

    def for_grpc(self, case: Case) -> Case:
        """JSON for a gRPC port is converted. With errors it stays as it is, so that they keep their places."""
        if not (case.wire and case.wire.to_grpc and case.target.model) or has_errors(case.findings):
            return case
        try:
            return self.converted(case)
        except NotConvertible as error:
            refusal = Finding(error.code, Effect.BREAKS, error.problem, error.help, tensor=error.tensor)
            return case._replace(findings=[*case.findings, refusal])

    def converted(self, case: Case) -> Case:
        """The case in the protocol that its port speaks, judged again. Raises NotConvertible."""
        from servedebug.check.encode import call_of, for_the_port

        assert case.request is not None
        wire = for_the_port(call_of(case.request), case.target)
        new = self.judge(case.payload, case.target, wire, encoded=True)
        known = {(finding.code, finding.tensor, finding.severity) for finding in case.findings}
        added = [finding for finding in new.findings if (finding.code, finding.tensor, finding.severity) not in known]
        return new._replace(findings=[*case.findings, *added])

    def _with_flagged_headers(self, wire: Wire) -> Wire:
        """-H may say how the user's own bytes are framed."""
        flagged = {name: value for name, value in (self.options.headers or {}).items() if describes_body(name)}
        return wire._replace(headers=merged(wire.headers, flagged)) if flagged else wire


def _lines_in(path: str | None) -> int | None:
    """None for what can be read only once, or is compressed."""
    if path is None or not os.path.isfile(path) or path.endswith(".gz"):
        return None
    with open(path, "rb") as file:
        return sum(1 for line in file if line.strip())
