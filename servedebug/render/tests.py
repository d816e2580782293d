"""The results of `test`, for people, for GitHub, and as JUnit's XML."""

import re
from collections import Counter
from collections.abc import Sequence
from xml.etree import ElementTree

from servedebug.core.advice import marked
from servedebug.core.text import plural
from servedebug.render.comparison import output_text
from servedebug.render.layout import labelled
from servedebug.render.report import annotation, finding_text
from servedebug.render.results import answer_text
from servedebug.render.safety import inert, paint, plain_text
from servedebug.verify.result import TestResult

_STYLES = {"passed": "good", "failed": "error", "uncertain": "warning", "created": "note", "changed": "warning"}
_NOT_IN_XML = re.compile("[\ufffe\uffff]")  # `plain_text` escapes the other characters that XML can't hold.


def test_line(test: TestResult) -> str:
    word = test.updated or test.outcome
    return f"{paint(_STYLES[word], word.ljust(len('uncertain')))}  {inert(test.name)}: {inert(test.message)}"


def _diagnosis(test: TestResult) -> list[str]:
    """A passed test has one only if --update replaced its answer."""
    if test.outcome == "passed" and test.updated != "changed":
        return []
    blocks = [finding_text(finding, finding.file or test.payload or "") for finding in test.findings]
    # A request that wasn't sent, or a model that ran here, has its causes among the findings.
    codes = {finding.code for finding in test.findings}
    if test.refusal is not None and not (
        test.refusal.causes and all(each.code in codes for each in test.refusal.causes)
    ):
        blocks.append(answer_text(test.refusal))
    if test.error is not None:
        blocks.append(f"{paint('error', 'error')}: {inert(marked(test.error))}")
    blocks += [output_text(output) for output in test.outputs if not output.ok]
    if test.help:
        blocks.append(labelled("help", test.help, 0))
    return blocks


def test_text(test: TestResult) -> str:
    return "\n\n".join([test_line(test), *_diagnosis(test)])


def closing_text(tests: Sequence[TestResult]) -> str:
    """What follows the line of each test: the diagnoses, and the counts. Tests with one diagnosis share it."""
    sharing: dict[str, list[TestResult]] = {}
    for test in tests:
        if blocks := _diagnosis(test):
            sharing.setdefault("\n\n".join(blocks), []).append(test)
    sections = []
    for diagnosis, (first, *others) in sharing.items():
        word = first.updated or first.outcome
        names = first.name + (f" and {plural(len(others), 'other test')}" if others else "")
        sections.append(f"--- {paint('strong', inert(names))}: {paint(_STYLES[word], word)}\n\n{diagnosis}")
    return "\n\n".join([*sections, summary(tests)])


def summary(tests: Sequence[TestResult]) -> str:
    counts: Counter[str] = Counter(test.updated or test.outcome for test in tests)
    parts = [paint(style, f"{counts[word]:,} {word}") for word, style in _STYLES.items() if counts[word]]
    return f"{plural(len(tests), 'test')}: {', '.join(parts)}."


def tests_text(tests: Sequence[TestResult]) -> str:
    return "\n".join(map(test_line, tests)) + f"\n\n{closing_text(tests)}"


def github_lines(test: TestResult) -> list[str]:
    if test.outcome == "passed":
        return []
    level = "error" if test.outcome == "failed" else "warning"
    text = "\n\n".join([f"{inert(test.name)}: {inert(test.message)}", *_diagnosis(test)])
    return [annotation(level, text, file=test.payload, title=f"servedebug test: {test.model}")]


def junit_xml(tests: Sequence[TestResult]) -> bytes:
    """JUnit has no word for uncertain, so such a test is skipped."""

    def text(words: str) -> str:
        return _NOT_IN_XML.sub("?", plain_text(words))

    counts = Counter(test.outcome for test in tests)
    totals = {"tests": len(tests), "failures": counts["failed"], "errors": 0, "skipped": counts["uncertain"]}
    attributes = {name: str(count) for name, count in totals.items()}
    attributes |= {"name": "servedebug", "time": f"{sum(test.seconds for test in tests):.3f}"}
    root = ElementTree.Element("testsuites", attributes)
    suite = ElementTree.SubElement(root, "testsuite", attributes)
    for test in tests:
        names = {"classname": text(inert(test.model)), "name": text(inert(test.name))}
        case = ElementTree.SubElement(suite, "testcase", names, time=f"{test.seconds:.3f}")
        if test.outcome != "passed":
            tag = "failure" if test.outcome == "failed" else "skipped"
            detail = ElementTree.SubElement(case, tag, message=text(inert(test.message)))
            detail.text = text("\n\n".join(_diagnosis(test)))
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True)) + b"\n"
