"""What TF Serving would load, from a base path or from a config file, as a launch gives them."""

import os
import posixpath
from dataclasses import replace

from servedebug.core.findings import Effect, Finding
from servedebug.core.text import listing, quote
from servedebug.lint.folders import TFSERVING, ModelVerdict, contents, subfolders
from servedebug.lint.launch.launch import Launch, LaunchWord, shown
from servedebug.lint.launch.tfserving_flags import TfServingFlags
from servedebug.lint.launch.view import Spot, View
from servedebug.lint.settings import LintSettings
from servedebug.lint.stand_ins import known_as
from servedebug.lint.tfserving.batching import check_batching_file
from servedebug.lint.tfserving.folders import model_file, version_folders
from servedebug.lint.tfserving.linting import check_base
from servedebug.lint.tfserving.model_config import ModelConfigFile, ModelEntry, read_model_config

_FILES = ("model_config_file", "batching_parameters_file", "monitoring_config_file", "platform_config_file")
_NEVER_OPENS = ", and TF Serving waits for it without opening its ports"
_LABELS_FLAG = "allow_version_labels_for_unavailable_models"


def lint(launch: Launch, settings: LintSettings, scanned: bool) -> list[ModelVerdict]:
    flags = TfServingFlags(launch)
    if flags.text("version").lower() in ("true", "1") or any(word.text == "--help" for word in launch.arguments or ()):
        return []
    paths = [flags.text(flag) for flag in ("model_base_path", *_FILES) if flags.text(flag)]
    with View(launch, scanned, settings.no_weights, paths) as view:
        start = _Start(view, flags, settings)
        verdicts = start.verdicts()
        return [launch.verdict(view.with_mount_faults([*flags.findings, *start.findings])), *verdicts]


class _Start:
    def __init__(self, view: View, flags: TfServingFlags, settings: LintSettings) -> None:
        self.view, self.flags, self.settings = view, flags, settings
        self.findings: list[Finding] = []
        self.of_files: list[ModelVerdict] = []

    def verdicts(self) -> list[ModelVerdict]:
        files = {flag: self._file(flag) for flag in _FILES}
        self._check_batching(files["batching_parameters_file"])
        verdicts = []
        if files["model_config_file"]:
            has_other_platforms = bool(self.flags.text("platform_config_file")) or not self.flags.is_whole
            verdicts = self._from_config(files["model_config_file"], has_other_platforms)
        elif not self.flags.text("model_config_file"):
            verdicts = self._from_base_path()
        self.findings += [
            self.view.unchecked(spot, self.view.launch.start, "the mount at") for spot in self.view.unseen
        ]
        return [*self.of_files, *verdicts]

    def _file(self, flag: str) -> str | None:
        """The file here that a flag names."""
        if not self.flags.text(flag):
            return None
        at = self.flags.values[flag]
        spot = self.view.follow(at.text)
        if spot.unchecked:
            self.findings.append(self.view.unchecked(spot, at, f"--{flag}"))
        elif not spot.exists:
            self.findings.append(self.view.absence(spot, at, f"--{flag}", ", and TF Serving doesn't start"))
        elif os.path.isdir(spot.local or ""):
            folder = quote(known_as(spot.local or ""), 120)
            message = f"--{flag} {shown(spot.path)} is the folder {folder}, so TF Serving doesn't start"
            help = "Name the file. Where a mounted file was absent, Docker has made a folder in its place."
            self.findings.append(self.view.finding("launch-mount", Effect.REFUSED, at, message, help))
        else:
            return spot.local
        return None

    def _check_batching(self, file: str | None) -> None:
        if not self.flags.text("batching_parameters_file"):
            return
        if self.flags.is_off("enable_batching"):
            at = self.flags.values["batching_parameters_file"]
            message = "TF Serving refuses --batching_parameters_file without --enable_batching"
            self.findings.append(
                self.view.finding("launch-flag", Effect.REFUSED, at, message, "Add --enable_batching.")
            )
        if file and not self.flags.text("platform_config_file"):
            self.of_files.append(ModelVerdict(file, None, check_batching_file(file), TFSERVING, "batching file"))

    def _from_base_path(self) -> list[ModelVerdict]:
        launch, at = self.view.launch, self.flags.values.get("model_base_path")
        if at is None or not at.text:
            if self.flags.is_whole:
                message = "TF Serving has no model to load, and exits"
                help = "Add --model_base_path=PATH, or --model_config_file=PATH."
                effect = Effect.RISKY if self.view.scanned or self.view.launch.source.is_prose else Effect.REFUSED
                self.findings.append(self.view.finding("launch-flag", effect, launch.start, message, help))
            return []
        if not (at.text.startswith("/") or "://" in at.text or at.unknown):
            message = f"TF Serving refuses --model_base_path {shown(at.text)}, as it isn't an absolute path"
            help = "Write it from the root, as the server sees it. For a folder here, start it with $(pwd)/."
            self.findings.append(self.view.finding("launch-flag", Effect.REFUSED, at, message, help))
            return []
        name = self.flags.text("model_name", "default")
        spot = self.view.follow(at.text)
        if not self.flags.is_whole and not spot.exists:
            spot = spot._replace(unchecked=spot.unchecked or "a flag that we can't see may replace it")
        if spot.unchecked:
            self.findings.append(self.view.unchecked(spot, at, "the base path"))
        elif spot.exists:
            return [self._model(name, spot, at, None)]
        elif launch.container and not self.view.mounts:
            message = f"nothing is mounted, so TF Serving waits for a model at {shown(spot.path)} and opens no port"
            help = "Mount the model there, unless this container is only a base to copy one into."
            self.findings.append(self.view.lacking(at, message, help, is_fatal=False))
        else:
            self.findings.append(self._absent_base(spot, at))
        return []

    def _absent_base(self, spot: Spot, at: LaunchWord) -> Finding:
        """The official image makes the base path of MODEL_BASE_PATH and MODEL_NAME."""
        launch = self.view.launch
        bases = [word for word in launch.arguments or () if word.text.startswith("--model_base_path=")]
        is_from_the_image = launch.tag is not None and launch.container is not None and len(bases) == 1
        if not is_from_the_image or (launch.container and launch.container.entrypoint is not None):
            return self.view.absence(spot, at, "--model_base_path", _NEVER_OPENS)
        parent = self.view.follow(posixpath.dirname(spot.path))
        others = [name for name in subfolders(parent.local or "") if not name.isdecimal()] if parent.exists else []
        if parent.exists and version_folders(parent.local or ""):
            message = (
                f"the model's versions are in {shown(parent.path)}, a level above MODEL_NAME's folder{_NEVER_OPENS}"
            )
            return self.view.lacking(at, message, f"Mount it at {spot.path}.")
        if not others or self.view.absent_source(spot.mount):
            return self.view.absence(spot, at, "MODEL_NAME's folder", _NEVER_OPENS)
        message = f"MODEL_NAME makes the base path {shown(spot.path)}, which isn't in the container{_NEVER_OPENS}"
        help = f"{posixpath.dirname(spot.path)} has {listing(others)}. Set MODEL_NAME to the folder's name."
        return self.view.lacking(at, message, help)

    def _from_config(self, file: str, has_other_platforms: bool) -> list[ModelVerdict]:
        config = read_model_config(file, has_other_platforms)
        self.of_files.append(ModelVerdict(file, None, config.findings, TFSERVING, "model config"))
        at, verdicts = self.flags.values["model_config_file"], []
        labelled = [entry.name for entry in config.entries if entry.labels]
        if labelled and self.flags.is_off(_LABELS_FLAG):
            message = f"{listing(labelled)} has version labels, which TF Serving refuses until that version is loaded"
            self.findings.append(
                self.view.finding("launch-flag", Effect.REFUSED, at, message, f"Add --{_LABELS_FLAG}.")
            )
        for entry in config.entries:
            if not (entry.base_path.startswith("/") or "://" in entry.base_path):
                continue  # the file's own check reports it
            spot = self.view.follow(entry.base_path)
            if spot.unchecked:
                self.findings.append(_moved(self.view.unchecked(spot, at, "the base_path"), config, entry))
            elif spot.exists:
                verdicts.append(self._model(entry.name, spot, at, entry))
            else:
                fault = self.view.absence(spot, at, "the base_path", _NEVER_OPENS)
                self.findings.append(fault if self.view.absent_source(spot.mount) else _moved(fault, config, entry))
        return verdicts

    def _model(self, name: str, spot: Spot, at: LaunchWord, entry: ModelEntry | None) -> ModelVerdict:
        folder = spot.local or ""
        if fault := self._level_fault(spot, at):
            return ModelVerdict(known_as(folder), name, [fault], TFSERVING)
        findings = check_base(folder, self.settings, entry.policy if entry else None)
        return self.view.settled(
            ModelVerdict(folder, name, list(map(self._under_flags, findings)), TFSERVING), spot.path
        )

    def _under_flags(self, finding: Finding) -> Finding:
        """A SavedModel is checked as the default flags load it, so a fault that other flags avoid isn't certain."""
        has_other_tags = self.flags.text("saved_model_tags", "serve") != "serve"
        loads_otherwise = bool(self.flags.text("platform_config_file") or self.flags.text("prefer_tflite_model"))
        skips_warm_up = self.flags.text("enable_model_warmup", "true").lower() not in ("true", "1")
        is_avoided = (
            loads_otherwise
            or (has_other_tags and finding.code == "no-serving-signature")
            or (skips_warm_up and "assets.extra" in (finding.file or ""))
        )
        return replace(finding, effect=Effect.RISKY) if is_avoided and finding.severity == "error" else finding

    def _level_fault(self, spot: Spot, at: LaunchWord) -> Finding | None:
        """A base path holds the numbered folders: it is neither one of them, nor the folder above."""
        folder = spot.local or ""
        if version_folders(folder) or any(unseen.path.startswith(spot.path + "/") for unseen in self.view.unseen):
            return None
        start, label = f"the base path {shown(spot.path)} has no version folder", known_as(folder)
        if not contents(folder):
            return self.view.lacking(at, f"{start}{_NEVER_OPENS}", f"Export the model to {os.path.join(label, '1')}.")
        below = [name for name in subfolders(folder) if version_folders(os.path.join(folder, name))]
        is_mounted_here = spot.mount is not None and spot.mount.target == spot.path
        if below:
            problem = f"{quote(label, 120)} is a level above the model"
            help = f"Use {known_as(os.path.join(folder, below[0]))}."
        elif model_file(folder) and is_mounted_here:
            problem, help = f"{quote(label, 120)} is the SavedModel itself", f"Mount it at {spot.path}/1."
        elif model_file(folder) and os.path.basename(folder).isdecimal():
            problem, help = f"{quote(label, 120)} is one version", "Name the folder above it."
        else:
            return None
        effect = Effect.RISKY if self.view.launch.inner_step else Effect.REFUSED
        return self.view.finding("launch-mount", effect, at, f"{start}: {problem}", help)


def _moved(finding: Finding, config: ModelConfigFile, entry: ModelEntry) -> Finding:
    """The finding, at the entry's base_path in the config file."""
    return config.finding(finding.effect, finding.code, entry.block.at("base_path"), finding.message, finding.help)
