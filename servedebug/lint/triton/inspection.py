"""Taking a model through Triton's checks, in the server's own order."""

import os
from collections.abc import Callable, Sequence

from servedebug.core.findings import Effect
from servedebug.core.progress import tracked
from servedebug.core.text import quote
from servedebug.formats.proto.text_blocks import Block
from servedebug.lint.folders import own_name, subfolders, visible_folders
from servedebug.lint.settings import LintSettings
from servedebug.lint.stand_ins import known_as
from servedebug.lint.triton import layout
from servedebug.lint.triton.backends import ENSEMBLE, settle_backend
from servedebug.lint.triton.config_file import parse_config, read_config
from servedebug.lint.triton.crossings import check_crossed_wires, turn_exchanged_links
from servedebug.lint.triton.model_files import check_model_file, files_are_made_elsewhere
from servedebug.lint.triton.parameters import check_parameters
from servedebug.lint.triton.scheduling import check_scheduling
from servedebug.lint.triton.sequences import check_sequences
from servedebug.lint.triton.steps import check_steps
from servedebug.lint.triton.subject import CONFIG, Subject, meant_among
from servedebug.lint.triton.tensors import check_tensors
from servedebug.lint.triton.warmup import check_warmup
from servedebug.lint.triton.wiring import check_wiring, step_label, steps_of
from servedebug.servers.releases import Release

_DEEPEST_NESTING = 50  # of ensembles in ensembles


def parent_of(folder: str) -> str:
    """As short as the path that the user gave."""
    return os.path.normpath(os.path.join(folder, os.pardir))


def neighbour_with(subject: Subject, name: str) -> str | None:
    """A repository beside the subject's own that has this model. One server can be given several."""
    beside = visible_folders(parent_of(parent_of(subject.path())))
    return next((other for other in beside if layout.is_model(os.path.join(other, os.path.basename(name)))), None)


class Inspector:
    """Inspects each model once, however many ensembles use it."""

    def __init__(self, release: Release | None = None, repositories: Sequence[str] = ()) -> None:
        self.release = release
        self.repositories = repositories  # where steps are sought, after the ensemble's own
        self.run_python: Callable[[Subject, str], None] | None = None  # see Subject
        self.settings = LintSettings(release)
        self.elsewhere: Sequence[str] = ()  # other repositories, which the server may or may not be given
        self._done: dict[str, Subject] = {}
        self._open: list[Subject] = []  # the ensembles whose steps are being inspected

    @classmethod
    def of(cls, settings: LintSettings, repositories: Sequence[str] = ()) -> "Inspector":
        inspector = cls(settings.release, repositories)
        inspector.settings, inspector.run_python = settings, settings.run_python
        return inspector

    def model(self, folder: str) -> Subject:
        key = os.path.abspath(folder)
        if key not in self._done:
            self._done[key] = self._read(folder)
            self._check(self._done[key], None)
        return self._done[key]

    def variant(
        self, folder: str, *, config: str | None = None, text: str | None = None, version: int | None = None
    ) -> Subject:
        """A model with another config file or text than its own, or completed for a version that may not be served."""
        subject = self._read(folder, config, text)
        self._check(subject, version)
        return subject

    def lone_config(self, label: str, text: str) -> Subject:
        """A config outside any model's folder."""
        subject = Subject("", None, label, self.release, self.settings.image)
        parse_config(subject, text)
        subject.name = subject.config["name"]
        self._check(subject, None)
        return subject

    def parts(self, subject: Subject) -> dict[str, Subject]:
        """The models of an ensemble's steps, as far as they can be found."""
        folders = {step["model_name"]: self._find(subject, step["model_name"]) for step in steps_of(subject)}
        return {name: self.model(folder) for name, folder in tracked(folders.items(), "steps") if folder}

    def _read(self, folder: str, config: str | None = None, text: str | None = None) -> Subject:
        subject = Subject(own_name(folder), folder, config or os.path.join(folder, CONFIG), self.release)
        subject.run_python = self.run_python
        subject.image, subject.no_weights = self.settings.image, self.settings.no_weights
        if text is None:
            read_config(subject)
        else:
            parse_config(subject, text)
        layout.find_versions(subject)
        return subject

    def _check(self, subject: Subject, wanted: int | None) -> None:
        if subject.readable:
            settle_backend(subject)
        if files_are_made_elsewhere(subject):
            subject.doubt(subject.config.at("model_repository_agents"), "a repository agent may change the files")
        elif subject.folder is not None:
            layout.check_name(subject)
            layout.check_versions(subject)
        check_parameters(subject)
        if not subject.readable:
            return
        check_scheduling(subject)
        check_sequences(subject)
        if subject.is_ensemble:
            self._check_ensemble(subject)
        elif subject.platform != ENSEMBLE:
            self._check_versions(subject, wanted)

    def _check_versions(self, subject: Subject, wanted: int | None) -> None:
        """Each version completes the config for itself. The subject keeps the last: the wanted, or the highest."""
        versions: list[int | None] = [number for number in subject.served if number != wanted]
        if wanted in subject.on_disk:
            versions = [*versions, wanted] if wanted in subject.served else [wanted]
        written = subject.config
        for version in versions or [None]:
            if len(versions) > 1:
                subject.config = written.copy()
            check_model_file(subject, version)
            check_tensors(subject)
            check_warmup(subject)

    def _check_ensemble(self, subject: Subject) -> None:
        check_tensors(subject)
        parts = self._usable_parts(subject)
        turn_exchanged_links(subject, parts)
        check_wiring(subject)
        check_crossed_wires(subject)
        if parts:
            check_steps(subject, parts)

    def _usable_parts(self, subject: Subject) -> dict[str, Subject]:
        """The models of the steps, with a finding for each that is absent or leads back to the ensemble."""
        if subject.folder is None:
            return {}
        if len(self._open) >= _DEEPEST_NESTING:
            subject.doubt(None, f"we don't follow ensembles nested more than {_DEEPEST_NESTING} deep")
            return {}
        self._open.append(subject)
        parts = self.parts(subject)
        for step in steps_of(subject):
            name = step["model_name"]
            if name in parts and any(parts[name] is each for each in self._open):
                self._refuse_circle(subject, step, parts.pop(name))
            elif name and not self._find(subject, name) and "model_name" not in step.unknown:
                self._refuse_absent(subject, step)
        self._open.pop()
        return parts

    def _roots(self, subject: Subject) -> list[str]:
        return [parent_of(subject.folder), *self.repositories] if subject.folder else []

    def _find(self, subject: Subject, name: str) -> str | None:
        if name in ("", os.curdir, os.pardir) or os.path.basename(name) != name:
            return None
        folders = (os.path.normpath(os.path.join(root, name)) for root in self._roots(subject))
        return next(filter(os.path.isdir, folders), None)

    def _refuse_circle(self, subject: Subject, step: Block, part: Subject) -> None:
        start = next(index for index, each in enumerate(self._open) if each is part)
        circle = " -> ".join(quote(each.name) for each in (*self._open[start:], part))
        message = f"ensembles contain each other in a cycle: {circle}"
        subject.refuse("ensemble-step", step.at("model_name"), message, "Name a model that doesn't lead back here.")

    def _refuse_absent(self, subject: Subject, step: Block) -> None:
        name = os.path.basename(step["model_name"])
        if other := next((each for each in self.elsewhere if layout.is_model(os.path.join(each, name))), None):
            message = (
                f"{step_label(step)} isn't beside the ensemble, so the server must also be given {known_as(other)}"
            )
            help = "If it is, name both repositories to check the step. Otherwise add that model."
            subject.report(Effect.RISKY, "step-unavailable", step.at("model_name"), message, help)
            return
        names = [name for root in self._roots(subject) for name in subfolders(root) if name != subject.name]
        help = "Add that model. If it is in another repository of the server, give `lint` both."
        if meant := meant_among(step["model_name"], names):
            help = f"Did you mean model_name: {quote(meant)}? If it is in another repository, give `lint` both."
        if other := neighbour_with(subject, step["model_name"]):
            other = known_as(other)
            help = f"If the server also gets the repository {other}, give `lint` both. Otherwise add that model."
        message = f"{step_label(step)} has no folder beside the ensemble's"
        subject.refuse("step-unavailable", step.at("model_name"), message, help)
