"""An inspected model as a Model: the signature that Triton would serve, and why it won't if it won't."""

import os
from dataclasses import replace

from servedebug.core.findings import Effect
from servedebug.core.model import Listing, Model, TensorSpec
from servedebug.core.text import quote, shorten
from servedebug.lint.folders import ABSENT_FROM_CHECKOUT, reason_text, stops_serving, visible_folders
from servedebug.lint.triton.inspection import Inspector, neighbour_with, parent_of
from servedebug.lint.triton.interface import Port
from servedebug.lint.triton.layout import is_model
from servedebug.lint.triton.subject import Subject
from servedebug.lint.triton.wiring import step_label, steps_of
from servedebug.servers.triton.ensemble import with_steps
from servedebug.servers.triton.signature import from_config


class Describer:
    def __init__(self, inspector: Inspector) -> None:
        self.inspector = inspector
        self._models: dict[int, Model | None] = {}  # None while it is being described, which ends a cycle

    def model(self, subject: Subject, config_alone: bool = False) -> Model:
        """With `config_alone`, the folder that the config happens to lie in is no concern."""
        self._models[id(subject)] = None
        model = _signature(subject)
        subjects = self.inspector.parts(subject) if subject.readable else {}
        parts = {name: part for name, each in subjects.items() if (part := self._part(each))}
        if model.steps:
            model = with_steps(model, parts)
        excused = _excused(subject, config_alone)
        faults = [each for each in subject.findings if each.code not in excused]
        absent = _absent_steps(subject, subjects)
        reasons = [reason_text(list(filter(stops_serving, faults)))]
        reasons += [problem for name, problem in absent.items() if _is_surely_absent(subject, name)]
        reasons += [
            f"the step {quote(name)} won't load: {shorten(part.load_failure, 1000)}"
            for name, part in parts.items()
            if part.load_failure
        ]
        problems = [*absent.values(), *(each.message for each in faults if each.severity != "note")]
        model = replace(model, load_failure="; ".join(filter(None, reasons)) or None, problems=tuple(problems))
        self._models[id(subject)] = model
        return model

    def _part(self, subject: Subject) -> Model | None:
        if id(subject) in self._models:
            return self._models[id(subject)]
        return self.model(subject)


def _excused(subject: Subject, config_alone: bool) -> set[str]:
    """The codes that stop `lint` alone: they say what a checkout or a template lacks, not what the model is."""
    codes = {"placeholder", "step-unavailable", *ABSENT_FROM_CHECKOUT}  # steps are weighed on their own
    if config_alone or any(finding.code in ABSENT_FROM_CHECKOUT for finding in subject.findings):
        codes |= {"missing-file", "version-policy"}
    if not subject.on_disk:
        codes.add("config-name")
    if config_alone:
        codes.add("wrong-layout")
    return codes


def _absent_steps(subject: Subject, found: dict[str, Subject]) -> dict[str, str]:
    """The problem with each, by its name."""
    if subject.folder is None or not subject.readable:
        return {}
    named = (step for step in steps_of(subject) if step["model_name"] and "model_name" not in step.unknown)
    absent = (step for step in named if step["model_name"] not in found)
    return {step["model_name"]: f"{step_label(step)} has no folder beside the ensemble's" for step in absent}


def _is_surely_absent(subject: Subject, name: str) -> bool:
    """An ensemble that was copied out on its own says nothing about its steps, which may also be next door."""
    is_in_repository = sum(map(is_model, visible_folders(parent_of(subject.path())))) > 1
    return bool(subject.on_disk) and is_in_repository and not neighbour_with(subject, name)


def _signature(subject: Subject) -> Model:
    config = subject.config
    document = config.to_dict() if subject.readable else {}
    if subject.batches is None:
        document["max_batch_size"] = 1  # a template's limit is nearly always filled with a number above 0
    for step, entry in zip(steps_of(subject), document.get("ensemble_scheduling", {}).get("step", ())):
        if "model_version" in step.unknown:
            entry["model_version"] = -1
    model = from_config(document)
    name = subject.name if subject.on_disk or "name" in config.unknown else model.name or subject.name
    model = replace(
        model,
        name=name or None,
        platform=model.platform or subject.backend or None,
        version=str(subject.served[-1]) if subject.served else None,
        versions=tuple(_listing(subject, name, number) for number in subject.on_disk),
        provisional=_provisional(subject),
    )
    if subject.batches is None:
        model = replace(model, max_batch_size=None)
    if not subject.readable or config["model_transaction_policy"].unknown:
        model = replace(model, decoupled=None)
    return _with_files(model, subject)


def _provisional(subject: Subject) -> str | None:
    if any(
        each.code in ("config-syntax", "config-field") and each.effect is Effect.REFUSED for each in subject.findings
    ):
        return "config.pbtxt doesn't parse, so this signature is what it seems to mean"
    return subject.provisional


def _listing(subject: Subject, name: str, number: int) -> Listing:
    return Listing(name, str(number), "on disk" if number in subject.served else "not served")


def _with_files(model: Model, subject: Subject) -> Model:
    """Adds what the files beside the config say: the graph, its names for tensors and sizes, and where labels are."""
    signature, interface = model.signatures[0], subject.interface
    inputs, outputs = signature.inputs, tuple(_with_label_path(spec, subject) for spec in signature.outputs)
    if interface:
        inputs = tuple(_with_port(spec, interface.inputs.get(spec.name)) for spec in inputs)
        outputs = tuple(_with_port(spec, interface.outputs.get(spec.name)) for spec in outputs)
    # Triton flattens ragged inputs and joins those of several requests, so the graph doesn't get what was sent.
    if interface and not any(tensor["allow_ragged_batch"] for tensor in subject.config["input"]):
        model = replace(model, file=interface.file, graph=interface.graph)
    if subject.backend == "python" and subject.folder and subject.served:
        model = replace(model, code_file=subject.path(str(subject.served[-1]), subject.filename or "model.py"))
    return replace(model, signatures=(signature._replace(inputs=inputs, outputs=outputs),))


def _with_label_path(spec: TensorSpec, subject: Subject) -> TensorSpec:
    if spec.label_file is None or subject.folder is None:
        return spec
    return spec._replace(label_file=os.path.abspath(subject.path(spec.label_file.lstrip("/"))))


def _with_port(spec: TensorSpec, port: Port | None) -> TensorSpec:
    if port is None:
        return spec
    spec = spec._replace(graph_name=port.graph_name)
    if not (port.size_names and spec.shape) or spec.reshape is not None or len(port.size_names) != len(spec.shape):
        return spec
    names = tuple(name if size == -1 else None for name, size in zip(port.size_names, spec.shape))
    return spec._replace(size_names=names if any(names) else None)
