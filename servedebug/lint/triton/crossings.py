"""Two slips in an ensemble's maps: a key and its value exchanged, and two wires crossed."""

from collections.abc import Mapping

from servedebug.core.model import EnsembleStep
from servedebug.core.text import quote
from servedebug.diagnosis.crossed_wires import crossings
from servedebug.formats.proto.text_blocks import Block
from servedebug.lint.triton.subject import SIDES, Subject
from servedebug.lint.triton.wiring import MapEntry, links, step_label, steps_of

_CODE = "ensemble-wiring"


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
    wiring = [EnsembleStep(step["model_name"], None, _map(step, "input"), _map(step, "output")) for step in steps]
    for crossing in crossings(wiring, {tensor["name"] for tensor in subject.config["output"]}):
        entry = next(link.entry for link in links(steps[crossing.place], crossing.side) if link.own == crossing.key)
        help = "Exchange the two values here, or in the output_map that writes them."
        subject.warn(_CODE, entry.at("value"), crossing.message, help, crossing.end)


def _map(step: Block, side: str) -> dict[str, str]:
    return {link.own: link.shared for link in links(step, side)}
