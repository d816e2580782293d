"""The rules for an ensemble's own config: its tensors must lead from its inputs to its outputs."""

from collections import deque
from collections.abc import Collection
from typing import NamedTuple

from servedebug.core.findings import Effect
from servedebug.core.step_order import running_order
from servedebug.core.text import listing, quote
from servedebug.formats.proto.text_blocks import Block
from servedebug.lint.triton.subject import Subject, meant_among

_CODE = "ensemble-wiring"
_PARTS = {
    "model_name": 'model_name: "..."',
    "input_map": 'input_map { key: "ITS_INPUT" value: "THE_ENSEMBLES_TENSOR" }',
    "output_map": 'output_map { key: "ITS_OUTPUT" value: "THE_ENSEMBLES_TENSOR" }',
}


class MapEntry(NamedTuple):
    """One entry of a step's input_map or output_map."""

    own: str  # the step's name for the tensor
    shared: str  # the ensemble's
    entry: Block


def steps_of(subject: Subject) -> list[Block]:
    return list(subject.config["ensemble_scheduling"]["step"])


def links(step: Block, side: str) -> list[MapEntry]:
    return [MapEntry(own, entry["value"], entry) for own, entry in step.entries(f"{side}_map").items()]


def step_label(step: Block) -> str:
    return f"the step {quote(step['model_name'])}" if step["model_name"] else "a step"


def steps_in_order(subject: Subject) -> list[Block]:
    """The steps that can run, each after those that feed it."""
    steps = steps_of(subject)
    reads = [[link.shared for link in links(step, "input")] for step in steps]
    writes = [[link.shared for link in links(step, "output")] for step in steps]
    given = [tensor["name"] for tensor in subject.config["input"]]
    return [steps[place] for place in running_order(given, reads, writes)]


def check_wiring(subject: Subject) -> None:
    config, steps = subject.config, steps_of(subject)
    for field in ("instance_group", "optimization", "model_warmup"):
        if field in config:
            help = f"Remove {field}; it belongs in the configs of the steps."
            subject.refuse("config-scheduling", config.at(field), f"an ensemble can't have {field}", help)
    if config["ensemble_scheduling"].unknown & {"step"} or any(_has_unknown_links(step) for step in steps):
        return
    if not steps:
        subject.refuse(_CODE, config.at("ensemble_scheduling"), "the ensemble has no step", "Add step [ { ... } ].")
        return
    for step in steps:
        _check_parts(subject, step)
    _Flow(subject, steps).check()


def _has_unknown_links(step: Block) -> bool:
    entries = [*step.entries("input_map").values(), *step.entries("output_map").values()]
    return bool(step.unknown & {"input_map", "output_map"}) or any(entry.unknown for entry in entries)


def _check_parts(subject: Subject, step: Block) -> None:
    for field, line in _PARTS.items():
        if not step[field] and field not in step.unknown:
            subject.refuse(_CODE, step.start, f"{step_label(step)} has no {field}", f"Add {line}.")
    for field in ("input_map", "output_map"):
        kept = step.entries(field)
        for entry, _ in step.values.get(field, ()):
            if kept[entry["key"]] is not entry:
                message = f"{quote(entry['key'])} is a key of this {field} twice, and Triton keeps only the last"
                subject.warn(_CODE, entry.at("key"), message, "Map each of the step's tensors once.", entry["key"])


class _Flow:
    def __init__(self, subject: Subject, steps: list[Block]) -> None:
        self.subject, self.steps = subject, steps
        self.inputs = {tensor["name"]: tensor for tensor in subject.config["input"]}
        self.outputs = {tensor["name"]: tensor for tensor in subject.config["output"]}
        self.readers: dict[str, list[Block]] = {}
        for step in steps:
            for link in links(step, "input"):
                self.readers.setdefault(link.shared, []).append(step)
        self.written: dict[str, tuple[Block, MapEntry]] = {}
        self.loose: list[str] = []  # tensors that nothing takes: each a fault, and often a misspelt name's other end

    def check(self) -> None:
        self._find_writers()
        self.loose = [name for name in self.inputs | self.written if self._is_loose(name)]
        all_fed = self._check_sources()
        for name in self.loose:
            self._refuse_loose(name)
        if all_fed:
            self._check_cycles()

    def _find_writers(self) -> None:
        for step in self.steps:
            for link in links(step, "output"):
                if link.shared in self.written:
                    first = step_label(self.written[link.shared][0])
                    message = f"{quote(link.shared)} is written twice, by {first} and by {step_label(step)}"
                    help = "Give each output a value of its own."
                    self.subject.refuse(_CODE, link.entry.at("value"), message, help, link.shared)
                self.written.setdefault(link.shared, (step, link))

    def _is_loose(self, name: str) -> bool:
        if name in self.readers:
            return False
        return name not in self.written or name not in self.outputs

    def _has_source(self, name: str) -> bool:
        return name in self.inputs or name in self.written

    def _available_to(self, step: Block) -> list[str]:
        """The tensors that a step can read without a cycle: not its own outputs, nor what is made from them."""
        later = {link.shared for link in links(step, "output")}
        queue = deque(later)
        while queue:
            for reader in self.readers.get(queue.popleft(), ()):
                made = {link.shared for link in links(reader, "output")} - later
                later |= made
                queue.extend(made)
        return [name for name in self.inputs | self.written if name in self.inputs or name not in later]

    def _meant_for(self, name: str, candidates: Collection[str]) -> str | None:
        meant = meant_among(name, [each for each in self.loose if each in candidates])
        if meant:
            self.loose.remove(meant)
        return meant

    def _check_sources(self) -> bool:
        """Whether every tensor that is taken is also given."""
        all_fed = all(step["input_map"] for step in self.steps)
        for step in self.steps:
            for link in links(step, "input"):
                if self._has_source(link.shared):
                    continue
                all_fed = False
                if not self.subject.has_room(Effect.REFUSED):
                    continue
                message = f"{step_label(step)} reads {quote(link.shared)}, which no input is and no step writes"
                candidates = self._available_to(step)
                help = f"Write one of {listing(candidates)} as the value."
                if meant := self._meant_for(link.own if self._has_source(link.own) else link.shared, candidates):
                    help = (
                        f"Write value: {quote(meant)}. The key is the step's own input, and the value the ensemble's."
                    )
                self.subject.refuse(_CODE, link.entry.at("value"), message, help, link.shared)
        for name, tensor in self.outputs.items():
            if self._has_source(name):
                continue
            help = f"Add output_map {{ key: ... value: {quote(name)} }} to the step that makes it, or remove it."
            if meant := self._meant_for(name, self.written):
                help = f"Write name: {quote(meant)}, or change that value in the output_map to {quote(name)}."
            self.subject.refuse(_CODE, tensor.at("name"), f"no step writes the output {quote(name)}", help, name)
        return all_fed

    def _refuse_loose(self, name: str) -> None:
        if name not in self.written:
            help = f"Add input_map {{ key: ... value: {quote(name)} }} to the step that takes it, or remove the input."
            self.subject.refuse(
                _CODE, self.inputs[name].at("name"), f"no step reads the input {quote(name)}", help, name
            )
            return
        step, link = self.written[name]
        message = f"{step_label(step)} writes {quote(name)}, which no step reads and which is no output"
        help = "Remove this output_map, as a step's output needn't be mapped; or make it an output of the ensemble."
        self.subject.refuse(_CODE, link.entry.at("value"), message, help, name)

    def _check_cycles(self) -> None:
        runnable = set(map(id, steps_in_order(self.subject)))
        stuck = [
            name for name, (step, _) in self.written.items() if id(step) not in runnable and name not in self.inputs
        ]
        if stuck:
            message = f"the steps wait for each other in a cycle, so {listing(stuck)} can never be written"
            help = "Let each step read only the inputs, and what steps before it write."
            self.subject.refuse(_CODE, self.written[stuck[0]][0].start, message, help, stuck[0])
