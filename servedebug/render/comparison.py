"""A comparison of answers, for people."""

from servedebug.compare.result import Comparison, OutputComparison, Search
from servedebug.core.text import plural, quote
from servedebug.render.layout import labelled
from servedebug.render.report import finding_text
from servedebug.render.safety import inert, paint


def comparison_text(comparison: Comparison) -> str:
    blocks = [_heading(comparison), *map(output_text, comparison.outputs)]
    if comparison.search:
        blocks.append(_search_text(comparison.search))
    blocks += [finding_text(finding, comparison.payload or "") for finding in comparison.findings]
    closing = [labelled("note", note, 0) for note in comparison.notes]
    if comparison.help:
        closing.append(labelled("help", comparison.help, 0))
    if closing:
        blocks.append("\n".join(closing))
    return "\n\n".join(blocks)


def _heading(comparison: Comparison) -> str:
    verdict = _verdict(comparison)
    if comparison.payload:
        verdict = f"{paint('strong', inert(comparison.payload))}: {verdict}"
    if comparison.b is None:
        return f"{verdict} ({inert(comparison.a)})"
    return f"{verdict}\n  A: {inert(comparison.a)}\n  B: {inert(comparison.b)}"


def _verdict(comparison: Comparison) -> str:
    sides, tensor = ("the inputs", "tensor") if comparison.of_inputs else ("the answers", "output")
    differing = sum(not output.ok for output in comparison.outputs)
    share = f"in {differing} of {plural(len(comparison.outputs), tensor)}"
    if comparison.ok:
        return paint("good", "the model agrees with itself" if comparison.b is None else f"{sides} agree")
    if comparison.step is not None:
        where = "before" if comparison.of_inputs else "at"
        return paint("error", f"the traces part {where} the step {inert(quote(comparison.step))}")
    if not differing:
        return paint("error", "an answer doesn't keep to its signature")
    if comparison.b is None:
        return paint("error", f"the model disagrees with itself {share}")
    return paint("error", f"{sides} differ {share}")


def output_text(output: OutputComparison) -> str:
    name = output.name
    if output.paired_with not in (None, name):
        name = f"{name} ({output.paired_with} in B)"
    if output.ok:
        mark = paint("good", "agrees")
    elif output.cause:
        mark = paint("error", f"differs[{output.cause}]")
    else:
        mark = paint("error", "differs")
    lines = [f"{paint('strong', inert(name))} {mark}: {inert(output.message)}"]
    lines += [f"  {inert(detail)}" for detail in output.details]
    lines += _code_lines(output.code)
    if output.help:
        lines.append(labelled("help", output.help))
    return "\n".join(lines)


def _code_lines(code: str | None) -> list[str]:
    return [f"    {inert(line)}" for line in (code or "").splitlines()]


def _search_text(search: Search) -> str:
    mark = paint("good", "reproduced") if search.changes else paint("warning", "not reproduced")
    if search.changes == ():
        mark = paint("good", "no cause to find")
    lines = [f"{mark}: {inert(search.message)}"]
    lines += _code_lines(search.code)
    if search.help:
        lines.append(labelled("help", search.help))
    return "\n".join(lines)
