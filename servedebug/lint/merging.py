"""Verdicts into reports: one for each place, with all its doubts in one note."""

import os
from collections.abc import Collection, Iterable
from dataclasses import replace

from servedebug.core.advice import marked
from servedebug.core.findings import Effect, Finding, outcome_of
from servedebug.lint.folders import ModelVerdict
from servedebug.lint.result import LintReport, LintReports
from servedebug.servers.registry import SERVERS
from servedebug.transport.credentials import remember_quoted

_OUTCOMES = {"rejected": "fails", "accepted": "loads", "uncertain": "uncertain"}


def reports_of(verdicts: Iterable[ModelVerdict], ignored: Collection[str]) -> LintReports:
    """Several paths or commands may lead to one model."""
    places: dict[tuple[str, str, bool], ModelVerdict] = {}
    for verdict in verdicts:
        place = (os.path.abspath(verdict.path), verdict.server, verdict.model is None)
        places[place] = _joined(places[place], verdict) if place in places else verdict
    return LintReports(_report(_with_one_doubt(verdict), ignored) for verdict in places.values())


def _joined(first: ModelVerdict, second: ModelVerdict) -> ModelVerdict:
    known = {(each.message, each.line) for each in first.findings}
    new = [each for each in second.findings if (each.message, each.line) not in known]
    return first._replace(findings=first.findings + new, echoes={**first.echoes, **second.echoes})


def _with_one_doubt(verdict: ModelVerdict) -> ModelVerdict:
    """Python code comes first in the note, as there is a way to settle that."""
    doubts = [each for each in verdict.findings if each.code == "load-unchecked" and each.effect is Effect.UNKNOWN]
    if len(doubts) < 2:
        return verdict
    doubts.sort(key=lambda each: (each in verdict.echoes, not (each.file or "").endswith(".py")))
    note = replace(doubts[0], message="; ".join(dict.fromkeys(marked(each.message) for each in doubts)))
    echoes = dict(verdict.echoes)
    if doubts[0] in echoes:
        echoes[note] = echoes[doubts[0]]
    return verdict._replace(findings=[*(each for each in verdict.findings if each not in doubts), note], echoes=echoes)


def _report(verdict: ModelVerdict, ignored: Collection[str]) -> LintReport:
    shown = sorted((finding for finding in verdict.findings if finding.code not in ignored), key=_position)
    for finding in shown:
        remember_quoted(finding.message)  # it may quote a bucket's URL, with its key
    outcome, title = _OUTCOMES[outcome_of(verdict.findings)], SERVERS[verdict.server].title
    return LintReport(verdict.path, verdict.model, verdict.server, outcome, shown, title, verdict.what, verdict.echoes)


def _position(finding: Finding) -> tuple[bool, str, int, int]:
    return finding.severity == "note", finding.file or "", finding.line or 0, finding.column or 0
