"""`lint`'s reports, for people and for GitHub."""

import os
from collections import Counter
from collections.abc import Sequence

from servedebug.core.findings import Finding
from servedebug.core.text import plural
from servedebug.lint.result import LintReport
from servedebug.render.report import annotation, finding_text
from servedebug.render.safety import inert, paint


def _verdict(report: LintReport) -> str:
    if report.model is None:
        return paint("error" if report.outcome == "fails" else "warning", "a fault of the repository itself")
    if report.outcome == "fails" and report.ok:
        return paint("warning", f"{report.title} won't load this model, but only for findings that are ignored")
    if report.outcome == "fails":
        return paint("error", f"{report.title} won't load this model")
    if report.outcome == "uncertain":
        return paint("warning", f"it is uncertain whether {report.title} will load this model")
    if not report.ok:
        return paint("error", f"{report.title} will load this model, and fail its requests")
    return paint("good", f"{report.title} will load this model")


def _finding_text(finding: Finding) -> str:
    text = finding_text(finding, finding.file or "")
    if finding.line is not None or finding.file is None:
        return text
    heading, _, rest = text.partition("\n")
    return "\n".join([heading, inert(f"  --> {finding.file}"), rest])


def _doubt_text(finding: Finding) -> str:
    place = f" ({os.path.basename(finding.file)}:{finding.line})" if finding.file and finding.line else ""
    return inert(f"{finding.message}{place}. {finding.help}")


def report_text(report: LintReport) -> str:
    if [(each.code, each.severity) for each in report.findings] == [
        ("load-unchecked", "note")
    ] and report.outcome == "uncertain":
        return (
            f"{paint('strong', inert(report.path))}: {paint('warning', 'uncertain')}: {_doubt_text(report.findings[0])}"
        )
    headline = f"{paint('strong', inert(report.path))}: {_verdict(report)}"
    return "\n\n".join([headline, *map(_finding_text, report.findings)])


def _summary(reports: Sequence[LintReport]) -> str:
    models = [report for report in reports if report.model is not None]
    outcomes = Counter(report.outcome for report in models)
    total = plural(len(models), "model")
    if outcomes["fails"]:
        text = paint("error", f"{outcomes['fails']} of {total} won't load")
    else:
        text = paint("good" if outcomes["loads"] else "warning", f"{outcomes['loads']} of {total} will load")
    if excused := sum(report.outcome == "fails" and report.ok for report in models):
        text += f" ({excused} only for findings that are ignored)"
    if outcomes["uncertain"]:
        text += f", and for {outcomes['uncertain']} it is uncertain"
    if unusable := sum(report.outcome == "loads" and not report.ok for report in models):
        text += paint("error", f"; {unusable} of those that load can't answer a request")
    return text


def lint_text(paths: Sequence[str], reports: Sequence[LintReport], quiet: bool = False, strict: bool = False) -> str:
    """Several models get a summary, and those without findings nothing more. `quiet` shows only those that fail."""
    shown = [report for report in reports if not (quiet and report.passes(strict))]
    if len(reports) == 1 or not shown:
        return "\n\n".join(map(report_text, shown))
    subject = paths[0] if len(paths) == 1 else plural(len(paths), "path")
    blocks = [f"{paint('strong', inert(subject))}: {_summary(reports)}"]
    blocks += [report_text(report) for report in shown if report.findings]
    return "\n\n".join(blocks)


def github_lines(report: LintReport) -> list[str]:
    return [
        annotation(
            finding.severity.replace("note", "notice"),
            f"{finding.message}\n{finding.help}",
            file=finding.file,
            line=finding.line,
            col=finding.column,
            title=finding.code,
        )
        for finding in report.findings
    ]
