"""Two slips in an ensemble's maps: a key and its value exchanged, and two wires crossed."""

from collections.abc import Mapping

from servedebug.core.text import bare, quote
from servedebug.formats.proto.text_blocks import Block
from servedebug.lint.triton.subject import SIDES, Subject
from servedebug.lint.triton.wiring import MapEntry, links, step_label, steps_of

_CODE = "ensemble-wiring"
_MOST_WIRES = 64  # of one step, as each pair is compared


def turn_exchanged_links(subject: Subject, parts: Mapping[str, Subject]) -> None:
    """Reports each entry that is written the wrong way round, and turns it, so that no later rule meets it again."""
    for step in steps_of(subject):
        part = parts.get(step["model_name"])
        if part is None or not part.readable or part.completes_unseen:
            continue
        for side in SIDES:
            for link in _exchanged(subject, step, part, side):
                message = f"the key and the value are exchanged in an {side}_map of {step_label(step)}"
                help = (
                    f"Write key: {quote(link.shared)} value: {quote(link.own)}. "
                    "The key is the step's own name for the tensor, and the value the ensemble's."
                )
                subject.refuse(_CODE, link.entry.at("key"), message, help, link.shared)
                entry = link.entry.values
                entry["key"], entry["value"] = entry["value"], entry["key"]


def _exchanged(subject: Subject, step: Block, part: Subject, side: str) -> list[MapEntry]:
    own = {tensor["name"] for tensor in part.config[side]}
    mapped = [link for link in links(step, side) if not link.entry.unknown]
    unmapped = own - {link.own for link in mapped}
    suspects = [link for link in mapped if link.own and link.own not in own and link.shared in unmapped]
    if not suspects:
        return []
    # The key must be a name that the other end of the wire uses, even if that end is exchanged too.
    far_side = "output" if side == "input" else "input"
    far_links = [link for other in steps_of(subject) if other is not step for link in links(other, far_side)]
    far_names = {name for link in far_links for name in (link.own, link.shared)}
    far_names |= {tensor["name"] for tensor in subject.config[side]}
    return [link for link in suspects if link.own in far_names]


def check_crossed_wires(subject: Subject) -> None:
    """Two inputs of a step, or two outputs of the ensemble, each get the tensor that has the other's name."""
    steps = steps_of(subject)
    origins = {tensor["name"]: tensor["name"] for tensor in subject.config["input"]}
    origins |= {link.shared: link.own for step in steps for link in links(step, "output")}
    outputs = {tensor["name"] for tensor in subject.config["output"]}
    for step in steps:
        fed = [(link, link.own, origins.get(link.shared, link.shared)) for link in links(step, "input")]
        _warn_of_pairs(subject, f"the inputs of {step_label(step)}", fed)
        given = [(link, link.shared, link.own) for link in links(step, "output") if link.shared in outputs]
        _warn_of_pairs(subject, f"the outputs from {step_label(step)}", given)


def _warn_of_pairs(subject: Subject, whose: str, wires: list[tuple[MapEntry, str, str]]) -> None:
    """Each wire is its entry, the name at its end, and the name at its start."""
    wires = [wire for wire in wires[:_MOST_WIRES] if bare(wire[1]) != bare(wire[2])]
    for index, (link, end, start) in enumerate(wires):
        for _, other_end, other_start in wires[index + 1 :]:
            if (bare(start), bare(other_start)) == (bare(other_end), bare(end)) and not _is_generic(end):
                message = (
                    f"two wires are crossed in {whose}: "
                    f"{quote(start)} goes into {quote(end)}, and {quote(other_start)} into {quote(other_end)}"
                )
                help = "Exchange the two values here, or in the output_map that writes them."
                subject.warn(_CODE, link.entry.at("value"), message, help, end)


def _is_generic(name: str) -> bool:
    """A name such as INPUT0 or b tells a position and no meaning, and positions are exchanged on purpose."""
    stem = bare(name).rstrip("0123456789")
    return len(stem) < 2 or stem in ("input", "output", "in", "out", "arg", "args")
