"""What Triton would load from the repositories that a launch gives it."""

import os
import posixpath
import re
import shlex
from dataclasses import replace
from typing import NamedTuple

from servedebug.core.findings import Effect, Finding
from servedebug.core.text import listing, quote, suggest
from servedebug.lint.folders import ModelVerdict, subfolders
from servedebug.lint.launch.launch import Launch, LaunchWord, shown
from servedebug.lint.launch.triton_flags import TritonFlags
from servedebug.lint.launch.view import Spot, View
from servedebug.lint.settings import LintSettings
from servedebug.lint.stand_ins import known_as
from servedebug.lint.triton.inspection import Inspector
from servedebug.lint.triton.layout import is_model
from servedebug.lint.triton.linting import verdict_of
from servedebug.lint.triton.subject import CONFIG, Subject
from servedebug.servers.releases import Release, image_of

_COMPLETES_BY_DEFAULT: Release = (2, 24)
_DEEPEST_SEARCH = 3  # for the repository below a folder that was given for it
_WHAT = "--model-repository"

# A project's commands often start the same models, which are then inspected once.
Inspectors = dict[tuple[LintSettings, tuple[str, ...]], Inspector]


class Repository(NamedTuple):
    at: LaunchWord
    spot: Spot
    folder: str  # where its models can be read

    @property
    def label(self) -> str:
        return known_as(self.folder)


def lint(launch: Launch, settings: LintSettings, scanned: bool, inspectors: Inspectors) -> list[ModelVerdict]:
    settings = _with_image(launch, settings)
    flags = TritonFlags(launch, settings.release)
    if flags.every("help"):
        return []
    if settings.image and _may_add_backends(launch, flags):
        settings = replace(settings, image=settings.image._replace(backends=None))
    with View(launch, scanned, settings.no_weights, [token.text for token in flags.every("model-repository")]) as view:
        start = _Start(view, flags, settings, inspectors)
        verdicts = start.verdicts()
        return [launch.verdict(view.with_mount_faults([*flags.findings, *start.findings])), *verdicts]


def _with_image(launch: Launch, settings: LintSettings) -> LintSettings:
    """An official image's tag says more than --server-version, which is for all the commands in a project."""
    image = image_of(launch.tag) if launch.tag else None
    if image:
        return replace(settings, image=image, release=image.release)
    return settings


def _may_add_backends(launch: Launch, flags: TritonFlags) -> bool:
    targets = [mount.target for mount in launch.container.mounts] if launch.container else []
    is_mounted = any(re.fullmatch(r"/opt(?:/tritonserver(?:/backends.*)?)?", target) for target in targets)
    return is_mounted or bool(flags.every("backend-directory") or launch.inner_step) or not flags.is_whole


def _holds_models(folder: str) -> bool:
    return any(is_model(os.path.join(folder, name)) for name in subfolders(folder))


class _Start:
    def __init__(self, view: View, flags: TritonFlags, settings: LintSettings, inspectors: Inspectors) -> None:
        self.view, self.flags, self.settings, self.inspectors = view, flags, settings, inspectors
        self.findings: list[Finding] = []
        self.sees_all = flags.is_whole  # False if there may be a repository that we can't look into

    def verdicts(self) -> list[ModelVerdict]:
        repositories = self._repositories()
        is_explicit = self.flags.mode == "explicit" or (self.flags.mode is None and self.flags.every("load-model"))
        names = self.flags.every("load-model")
        if is_explicit and not any(name.text == "*" for name in names):
            wanted = self._named(names, repositories)
        else:
            repositories = [each for each in repositories if self._is_repository(each)]
            wanted = [(each, name) for each in repositories for name in self._models_in(each)]
        self.findings += [
            self.view.unchecked(spot, self.view.launch.start, "the mount at") for spot in self.view.unseen
        ]
        return self._inspect(wanted, repositories)

    def _repositories(self) -> list[Repository]:
        given = {token.text: token for token in self.flags.every("model-repository")}
        container = self.view.launch.container
        has_vertex_uri = container and ("AIP_STORAGE_URI" in container.environment or container.other_variables)
        if not given and self.flags.is_whole and not has_vertex_uri:
            effect = Effect.RISKY if self.view.scanned or self.view.launch.source.is_prose else Effect.REFUSED
            message, help = "Triton has no default repository, and exits without one", "Add --model-repository=PATH."
            self.findings.append(self.view.finding("launch-flag", effect, self.view.launch.start, message, help))
        repositories = []
        for at in given.values():
            spot = self.view.follow(at.text)
            if spot.local and os.path.isdir(spot.local) and at.text:
                repositories.append(Repository(at, spot, spot.local))
            else:
                self.sees_all = False
                self.findings.append(self._no_folder(spot, at))
        return repositories

    def _no_folder(self, spot: Spot, at: LaunchWord) -> Finding:
        if not at.text:
            message, help = "--model-repository is empty", "Write the path right after the =, with no space."
            return self.view.finding("launch-flag", Effect.REFUSED, at, message, help)
        if spot.unchecked:
            return self.view.unchecked(spot, at, _WHAT)
        if spot.exists:
            message = f"{_WHAT} {shown(spot.path)} is a file, so Triton exits"
            help = "Name the folder that has a folder for each model."
            return self.view.finding("launch-mount", Effect.REFUSED, at, message, help)
        if "," in at.text:
            message = f"Triton takes {shown(at.text)} for one path, which doesn't exist"
            return self.view.lacking(at, message, "Repeat --model-repository for each folder.")
        if spot.mount and spot.mount.target == spot.path:
            return self.view.absence(spot, at, _WHAT, ", and Triton serves nothing from it", self._needs_models_now)
        if not self.flags.is_on("exit-on-error", True):
            return self.view.absence(spot, at, _WHAT, ", and Triton never gets ready")
        return self.view.absence(spot, at, _WHAT, ", and Triton doesn't start")

    @property
    def _needs_models_now(self) -> bool:
        """Whether an empty repository leaves the server useless. It may have another, or be given models later."""
        is_alone = len(self.flags.every("model-repository")) == 1 and self.flags.is_whole
        names = [name.text for name in self.flags.every("load-model") if name.text != "*"]
        return is_alone and (self.flags.mode == "none" or bool(names))

    def _is_repository(self, repository: Repository) -> bool:
        """Reports a folder that is empty, or a level off."""
        at, spot, folder = repository
        is_off = is_model(folder) or not _holds_models(folder)
        if is_off and (advice := self._level_advice(repository)):
            message = f"{_WHAT} {shown(spot.path)} is {advice[0]}, so Triton takes the wrong folders for models"
            self.findings.append(self.view.finding("launch-mount", self._certainty, at, message, advice[1]))
            return False
        if not subfolders(folder) and not self.view.unseen:
            message = f"{_WHAT} {shown(spot.path)} has no model's folder in it, so Triton serves nothing from it"
            help = f"Put each model in {os.path.join(repository.label, 'MODEL', '1')}, or correct the path."
            self.findings.append(self.view.lacking(at, message, help, is_fatal=self._needs_models_now))
        return True

    @property
    def _certainty(self) -> Effect:
        return Effect.RISKY if self.view.launch.inner_step else Effect.REFUSED

    def _level_advice(self, repository: Repository) -> tuple[str, str] | None:
        """What the folder is, if it is one model's or lies above the repository; and the cure."""
        _, spot, folder = repository
        if is_model(folder):
            name = os.path.basename(os.path.abspath(repository.label))
            cure = "Name the folder above it."
            if spot.mount and spot.mount.target == spot.path:
                cure = f"Mount it at {posixpath.join(spot.path, name)}, or mount the folder above it."
            return f"the model's own folder {quote(repository.label, 120)}", cure
        level = [""]
        for _ in range(_DEEPEST_SEARCH):
            level = [f"{above}/{name}" for above in level for name in subfolders(folder + above) if name[0] != "."]
            for below in level:
                if not is_model(folder + below) and _holds_models(folder + below):
                    cure = f"Write --model-repository={spot.path.rstrip('/')}{below}."
                    meant = quote(known_as(folder + below), 120)
                    return f"{quote(repository.label, 120)}, which is above the repository {meant}", cure
        return None

    def _models_in(self, repository: Repository) -> list[str]:
        names = subfolders(repository.folder)
        if hidden := [name for name in names if name.startswith(".")]:
            exits = self.flags.is_on("exit-on-error", True) and self.flags.is_whole
            message = f"Triton takes every folder in {quote(repository.label, 120)} for a model, also {listing(hidden)}"
            help = "Move it out, or load the models by name with --model-control-mode=explicit."
            effect = self._certainty if exits else Effect.ALTERED
            message += ", and exits as that fails" if exits else ""
            self.findings.append(self.view.finding("launch-mount", effect, repository.at, message, help))
        return [name for name in names if name not in hidden]

    def _named(self, names: list[LaunchWord], repositories: list[Repository]) -> list[tuple[Repository, str]]:
        """In explicit mode no other model is read, so a broken neighbour does no harm."""
        if not names and repositories:
            message = "in explicit mode with no --load-model, Triton starts with no model loaded, so none was checked"
            help = f"Add --load-model=NAME, or run `servedebug lint {shlex.quote(repositories[0].label)}` to check all."
            self.findings.append(
                self.view.finding("launch-unchecked", Effect.UNKNOWN, repositories[0].at, message, help)
            )
        wanted = []
        for name in names:
            holders = [each for each in repositories if name.text in subfolders(each.folder)]
            wanted += [(each, name.text) for each in holders]
            if name.unknown:
                spot = Spot(name.text, unchecked="we can't tell its value from the file")
                self.findings.append(self.view.unchecked(spot, name, "--load-model"))
            elif not holders and repositories and self.sees_all and not self.view.unseen:
                self.findings.append(self._no_such_model(name, repositories))
        return wanted

    def _no_such_model(self, name: LaunchWord, repositories: list[Repository]) -> Finding:
        present = [model for each in repositories for model in subfolders(each.folder)]
        help = suggest(name.text, present[:200], "model")[1]
        if "," in name.text:
            help = "Repeat --load-model for each model."
        elif advice := self._level_advice(repositories[0]):
            help = f"{shown(repositories[0].spot.path)} is {advice[0]}. {advice[1]}"
        return self.view.lacking(name, f"no repository has the model {shown(name.text)}, so Triton exits", help)

    def _inspect(self, wanted: list[tuple[Repository, str]], repositories: list[Repository]) -> list[ModelVerdict]:
        """The models that are asked for, and the steps of the ensembles among them."""
        folders = tuple(each.folder for each in repositories)
        inspector = self.inspectors.setdefault((self.settings, folders), Inspector.of(self.settings, folders))
        verdicts, owners = [], dict[str, list[Repository]]()
        waiting = wanted[::-1]
        while waiting:
            repository, name = waiting.pop()
            if repository in owners.setdefault(name, []):
                continue
            owners[name].append(repository)
            subject = self._subject(inspector, os.path.normpath(os.path.join(repository.folder, name)))
            for step in inspector.parts(subject):
                waiting += [(each, step) for each in repositories if os.path.isdir(os.path.join(each.folder, step))]
            verdict = verdict_of(subject)
            verdict = verdict._replace(findings=[*verdict.findings, *self._without_completion(subject)])
            verdicts.append(self.view.settled(verdict, f"{repository.spot.path}/{name}", self.sees_all))
        self._refuse_repeats(owners)
        return verdicts

    def _subject(self, inspector: Inspector, folder: str) -> Subject:
        config = os.path.join(folder, "configs", self.flags.last("model-config-name") + ".pbtxt")
        return inspector.variant(folder, config=config) if os.path.isfile(config) else inspector.model(folder)

    def _without_completion(self, subject: Subject) -> list[Finding]:
        """The faults of a model that counts on Triton to fill in its config."""
        is_old = self.settings.release is not None and self.settings.release < _COMPLETES_BY_DEFAULT
        switch = self.flags.every("disable-auto-complete-config")
        if subject.fails or not (switch or self.flags.is_on("strict-model-config", is_old and self.flags.is_whole)):
            return []
        at = (switch or self.flags.every("strict-model-config") or [self.view.launch.start])[-1]
        cure = "leave out --disable-auto-complete-config" if switch else "pass --strict-model-config=false"
        if subject.text is None:
            message = f"the model has no {CONFIG}, and this command doesn't let Triton make one"
            return [self.view.finding("launch-flag", Effect.REFUSED, at, message, f"Write the config, or {cure}.")]
        lacking = [side for side in ("input", "output") if not re.search(rf"^[^#]*\b{side}\b", subject.text, re.M)]
        if lacking and subject.backend != "python":
            message = f"{CONFIG} lists no {lacking[0]}, and this command doesn't let Triton fill that in"
            return [self.view.finding("launch-flag", Effect.RISKY, at, message, f"List the tensors, or {cure}.")]
        return []

    def _refuse_repeats(self, owners: dict[str, list[Repository]]) -> None:
        repeated = [name for name, holders in owners.items() if len(holders) > 1]
        if repeated and not self.flags.is_on("model-namespacing", not self.flags.is_whole):
            first, second = owners[repeated[0]][:2]
            message = (
                f"{listing(repeated)} is in both {shown(first.at.text)} and {shown(second.at.text)}, so Triton exits"
            )
            help = "Rename one, or pass --model-namespacing=true."
            self.findings.append(self.view.finding("launch-mount", Effect.REFUSED, second.at, message, help))
