"""`lint`'s reports, for people and for GitHub."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from servedebug.core.findings import Finding
from servedebug.core.text import plural
from servedebug.lint.folders import is_excused
from servedebug.lint.result import LintReport
from servedebug.render.layout import labelled, table
from servedebug.render.report import finding_annotation, finding_text
from servedebug.render.safety import inert, paint

_MOST_PLACES = 5  # named for a finding that repeats
_Repeats = dict[tuple[str, str, str], list[LintReport]]


def _verdict(report: LintReport) -> str:
    if report.model is None:
        return _verdict_without_model(report)
    if report.outcome == "fails" and report.ok:
        return paint("warning", f"{report.title} won't load this model, but only for findings that are ignored")
    if report.outcome == "fails":
        return paint("error", f"{report.title} won't load this model")
    if report.outcome == "uncertain":
        return paint("warning", f"it is uncertain whether {report.title} will load this model")
    if not report.ok:
        return paint("error", f"{report.title} will load this model, and fail its requests")
    return paint("good", f"{report.title} will load this model")


def _verdict_without_model(report: LintReport) -> str:
    what = report.what or "repository"
    if report.outcome == "fails":
        return paint("error", f"{report.title} can't serve with this {what}")
    if report.outcome == "uncertain":
        return paint("warning", f"it is uncertain whether {report.title} can serve with this {what}")
    if any(finding.severity != "note" for finding in report.findings):
        return paint("warning", f"this {what} may not do in {report.title} what was meant")
    return paint("good", f"nothing in this {what} stops {report.title}")


def _finding_text(finding: Finding) -> str:
    text = finding_text(finding, finding.file or "")
    if finding.line is not None or finding.file is None:
        return text
    heading, _, rest = text.partition("\n")
    return "\n".join([heading, inert(f"  --> {finding.file}"), rest])


def _is_doubt(finding: Finding) -> bool:
    return (finding.code, finding.severity, finding.outcome) == ("load-unchecked", "note", "uncertain")


def _doubt_text(finding: Finding) -> str:
    place = f" ({os.path.basename(finding.file)}:{finding.line})" if finding.file and finding.line else ""
    return f"{paint('warning', 'uncertain')}: {inert(finding.message)}{inert(place)}. {inert(finding.help)}"


def _key(finding: Finding) -> tuple[str, str, str]:
    return finding.code, finding.severity, finding.message


def _other_places(finding: Finding, repeats: _Repeats) -> str:
    """Empty unless later reports have the finding too."""
    reports = repeats.get(_key(finding), [])[1:]
    places = ", ".join(report.path for report in reports[:_MOST_PLACES])
    if len(reports) > _MOST_PLACES:
        return f"{places} and {len(reports) - _MOST_PLACES} more"
    return places


def _block(report: LintReport, findings: list[Finding], repeats: _Repeats) -> str:
    """What is only uncertain takes one line."""
    texts = []
    for finding in findings:
        text = _doubt_text(finding) if _is_doubt(finding) else _finding_text(finding)
        if others := _other_places(finding, repeats):
            text += "\n" + labelled("also in", others)
        texts.append(text)
    path = paint("strong", inert(report.path))
    if report.outcome == "uncertain" and report.model and list(map(_is_doubt, findings)) == [True]:
        return f"{path}: {texts[0]}"
    return "\n\n".join([f"{path}: {_verdict(report)}", *texts])


def report_text(report: LintReport) -> str:
    return _block(report, report.findings, {})


def _without_echoes(reports: Sequence[LintReport]) -> list[LintReport]:
    """An ensemble needn't repeat what the report of its step says."""
    reported = {os.path.abspath(report.path) for report in reports if report.findings}

    def is_own(report: LintReport, finding: Finding) -> bool:
        return finding not in report.echoes or os.path.abspath(report.echoes[finding]) not in reported

    return [replace(report, findings=[each for each in report.findings if is_own(report, each)]) for report in reports]


def _said_once(reports: Sequence[LintReport]) -> tuple[list[list[Finding]], _Repeats]:
    """What to show with each report, and all the reports that have each finding.

    A finding that several models have is shown with the first. Excused weights are only in the table.
    """
    own = _without_echoes(reports)
    repeats: _Repeats = {}
    for report in own:
        for key in dict.fromkeys(map(_key, report.findings)):
            repeats.setdefault(key, []).append(report)
    firsts = [
        [each for each in report.findings if repeats[_key(each)][0] is report and not is_excused(each)]
        for report in own
    ]
    return firsts, repeats


def _blocks(reports: Sequence[LintReport]) -> list[str]:
    firsts, repeats = _said_once(reports)
    return [_block(report, findings, repeats) for report, findings in zip(reports, firsts) if findings]


def _summary(reports: Sequence[LintReport]) -> str:
    models = [report for report in reports if report.model is not None]
    outcomes = Counter(report.outcome for report in models)
    total = plural(len(models), "model")
    if not models:
        return f"{sum(not report.ok for report in reports)} of {len(reports)} with an error"
    if outcomes["fails"]:
        text = paint("error", f"{outcomes['fails']} of {total} won't load")
    elif outcomes["loads"]:
        text = paint("good", f"{outcomes['loads']} of {total} will load")
    else:
        text = paint("warning", f"nothing is known to stop {total}")
    if excused := sum(report.outcome == "fails" and report.ok for report in models):
        text += f" ({excused} only for findings that are ignored)"
    if outcomes["uncertain"]:
        text += f", and for {outcomes['uncertain']} it is uncertain"
    if unusable := sum(report.outcome == "loads" and not report.ok for report in models):
        text += paint("error", f"; {unusable} of those that load can't answer a request")
    if others := sum(report.model is None and not report.ok for report in reports):
        text += paint("error", f"; {plural(others, 'other part')} of the deployment with an error")
    return text


def _remark(report: LintReport, finding: Finding) -> str:
    if is_excused(finding):
        return "no weights"
    if finding in report.echoes:
        return f"step {os.path.basename(report.echoes[finding])}"
    return finding.code


def _row(report: LintReport, root: str) -> list[str]:
    outcome = "ok" if report.model is None and report.outcome == "loads" else report.outcome
    if not report.ok:
        outcome = paint("error", "fails" if report.outcome == "fails" else "can't answer")
    remarks = list(dict.fromkeys(_remark(report, finding) for finding in report.findings))
    name = report.path.removeprefix(root + os.sep)
    return [name, report.title, outcome, ", ".join(remarks if len(remarks) <= 2 else [*remarks[:2], "..."])]


def lint_text(paths: Sequence[str], reports: Sequence[LintReport], quiet: bool = False, strict: bool = False) -> str:
    """Several reports end with one table. `quiet` shows only those that fail."""
    shown = [report for report in reports if not (quiet and report.passes(strict))]
    if len(reports) == 1 or not shown:
        return "\n\n".join(map(report_text, shown))
    subject = os.path.normpath(paths[0]) if len(paths) == 1 else plural(len(paths), "path")
    rows = [_row(report, subject) for report in shown]
    if len({report.server for report in reports}) == 1:
        rows = [[name, "", *rest] for name, _, *rest in rows]
    summary = f"{paint('strong', inert(subject))}: {_summary(reports)}"
    overview = table(rows, ("path", "server", "outcome", "findings"), optional=["server"])
    return "\n\n".join([*_blocks(shown), summary, overview])


def _annotation(finding: Finding, repeats: _Repeats) -> str:
    if others := _other_places(finding, repeats):
        return finding_annotation(finding, finding.file, f"Also in: {others}")
    return finding_annotation(finding, finding.file)


def github_lines(reports: Sequence[LintReport]) -> list[str]:
    firsts, repeats = _said_once(reports)
    return [_annotation(finding, repeats) for findings in firsts for finding in findings]
