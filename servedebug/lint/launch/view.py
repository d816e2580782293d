"""The files as the server would see them: each path in its flags, followed through the mounts to a folder here."""

import os
import posixpath
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from servedebug.core.findings import Effect, Finding
from servedebug.core.text import quote, suggest
from servedebug.lint.folders import ModelVerdict, contents, subfolders
from servedebug.lint.launch.launch import BESIDE, HERE, Launch, LaunchWord, Mount, shown, unknown_in
from servedebug.lint.stand_ins import StandInFolders, at_known_places

_MOST_LEVELS_UP = 6  # from a script to its project's root
_IN_EVERY_IMAGE = ("/tmp", "/var/tmp", "/dev/shm", "/home", "/media", "/mnt", "/srv")
_ABOUT_ABSENT_FILES = ("missing-model-file", "missing-file", "no-version", "placeholder", "step-unavailable")


class Spot(NamedTuple):
    """Where a path of the server's leads."""

    path: str  # as the server has it
    local: str | None = None  # the file or folder here, which may be absent. None where nothing is mounted
    mount: Mount | None = None
    unchecked: str | None = None  # why we can't see it, as a clause

    @property
    def exists(self) -> bool:
        return self.local is not None and os.path.exists(self.local)


def _is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith((folder.rstrip("/") + "/", folder + os.sep))


def _hangs_on(unknown: str) -> str:
    return f"it hangs on {shown(unknown)}, whose value we can't tell from the file"


def _short(path: str) -> str:
    """From the current folder, where it lies below that."""
    return os.path.relpath(path) if _is_within(path, os.getcwd()) else path


def _folders_above(file: str) -> list[str]:
    """From the file's own folder up to its project's root. Without a sign of a root, only its own."""
    folders = [os.path.dirname(os.path.abspath(file))]
    while len(folders) < _MOST_LEVELS_UP:
        if os.path.exists(os.path.join(folders[-1], ".git")) or folders[-1] == os.getcwd():
            return folders
        folders.append(os.path.dirname(folders[-1]))
    return folders[:1]


def _beyond(above: list[str]) -> list[str]:
    """Without a sign of a root, a script's folder may still be a project's `scripts` or `bin`."""
    is_root = os.path.exists(os.path.join(above[-1], ".git")) or above[-1] == os.getcwd()
    return [] if is_root else [os.path.dirname(above[-1])]


class View(StandInFolders):
    """A context manager, which removes the links that stand in for a folder that several mounts make together."""

    def __init__(self, launch: Launch, scanned: bool, no_weights: bool, paths: Sequence[str]) -> None:
        """`paths` are those in the server's flags, which show what folder the command is meant to be run in."""
        super().__init__()
        self.launch, self.scanned = launch, scanned
        self.is_checkout = scanned or no_weights  # so what is absent may be made or fetched later
        self.mounts = launch.container.mounts if launch.container else []
        self.unseen: list[Spot] = []  # mounts inside a folder that was put together, whose sources we can't see
        self._followed: list[str] = []
        self._reported: set[Mount] = set()
        above = _folders_above(launch.source.path)
        self.root = above[-1]
        likely = [launch.folder] if launch.folder else [folder for folder in above if folder == os.getcwd()]
        candidates = list(dict.fromkeys([*likely, *above, *_beyond(above), os.getcwd()]))
        self.here = max(candidates, key=lambda folder: self._found_from(folder, paths))

    def _found_from(self, folder: str, paths: Sequence[str]) -> int:
        self.here = folder
        spots = [*map(self._through_one_mount, paths), *map(self.source_of, self.mounts)]
        return sum(spot.exists for spot in spots)

    def source_of(self, mount: Mount) -> Spot:
        if mount.is_volume:
            return Spot(mount.target, None, mount, f"it lies in the volume {shown(mount.source.text)}")
        return self._on_the_host(mount.source.text)._replace(path=mount.target, mount=mount)

    def _on_the_host(self, written: str) -> Spot:
        if unknown := unknown_in(written):
            return Spot(written, unchecked=_hangs_on(unknown))
        if self.launch.is_remote:
            return Spot(written, unchecked="the command runs on another machine, or in a container")
        path = os.path.normpath(os.path.expanduser(self._filled(written)))
        is_ours = written.startswith((HERE, BESIDE)) or _is_within(path, self.root)
        if not is_ours and (self.scanned or not os.path.isabs(path) or not (os.path.isfile(path) or contents(path))):
            return Spot(written, unchecked=f"{shown(written)} may be a path of another machine")
        return Spot(written, _short(path))

    def _filled(self, path: str) -> str:
        return path.replace(HERE, self.here).replace(BESIDE, os.path.dirname(os.path.abspath(self.launch.source.path)))

    def _absolute(self, path: str) -> str:
        start = self.launch.directory or "$WORKDIR"
        return posixpath.normpath(self._filled(posixpath.join(start, path)))

    def _target(self, mount: Mount) -> str:
        return posixpath.normpath(self._filled(mount.target))

    def _through_one_mount(self, written: str) -> Spot:
        if re.match(r"\w+://", written):
            return Spot(written, unchecked="it lies in a bucket, which the server reads itself")
        if self.launch.container is None:
            start = "" if written.startswith(("$", "~/")) else self.launch.directory or ""
            return self._on_the_host(posixpath.join(start, written))._replace(path=written)
        path = written if written.startswith("$") else self._absolute(written)
        covering = [mount for mount in self.mounts if _is_within(path, self._target(mount))]
        if not covering:
            return Spot(path.removeprefix("$WORKDIR/"), unchecked=self._why_unmounted_may_exist(path))
        mount = max(covering, key=lambda each: len(each.target))
        source, below = self.source_of(mount), path[len(self._target(mount)) :].lstrip("/")
        if unknown := unknown_in(below):
            return Spot(path, unchecked=_hangs_on(unknown))
        if source.local is None:
            return source._replace(path=path)
        return Spot(path, os.path.normpath(os.path.join(source.local, below)), mount)

    def _why_unmounted_may_exist(self, path: str) -> str | None:
        container = self.launch.container
        assert container is not None
        if path.startswith("$WORKDIR"):
            return "it is relative, and we can't see the image's working folder"
        unknown = unknown_in(path) or next(filter(None, (unknown_in(mount.target) for mount in self.mounts)), None)
        if unknown:
            return _hangs_on(unknown)
        if container.other_mounts:
            return f"it may be mounted by {container.other_mounts}"
        if self.launch.tag is None:
            return f"no mount leads there, so it is up to your own image {shown(container.image.text)}"
        if path in _IN_EVERY_IMAGE:
            return "no mount leads there, so it is the image's own folder"
        return None

    def follow(self, written: str) -> Spot:
        """A folder that has mounts inside it is put together from links."""
        spot = self._through_one_mount(written)
        self._followed.append(spot.path)
        inner = [mount for mount in self.mounts if self._target(mount).startswith(spot.path.rstrip("/") + "/")]
        if not inner or (spot.unchecked and spot.mount):
            return spot
        try:
            return Spot(spot.path, self._put_together(spot, inner), spot.mount)
        except (OSError, ValueError):
            return Spot(spot.path, unchecked="several mounts make it together, and we can't link them here")

    def _put_together(self, spot: Spot, inner: list[Mount]) -> str:
        folder = self.new_path(posixpath.basename(spot.path) or "root")
        self._fill(folder, spot.path, spot.local, inner)
        return folder

    def _fill(self, folder: str, path: str, local: str | None, inner: list[Mount]) -> None:
        """Make `folder` hold what `local` holds, with the mounts below `path` laid over that."""
        self.make_folder(folder, local if local and os.path.isdir(local) else path)
        covered = {self._target(mount)[len(path) :].strip("/").partition("/")[0] for mount in inner}
        for name in set(contents(local) if local else ()) - covered:
            self.make_link(os.path.join(folder, name), os.path.join(local or "", name))
        for name in sorted(covered):
            child = posixpath.join(path, name)
            spot = self._through_one_mount(child)
            deeper = [mount for mount in inner if self._target(mount).startswith(child + "/")]
            if spot.unchecked and (spot.mount or not deeper):
                self.unseen.append(spot)
            elif deeper or not spot.exists:
                self._fill(os.path.join(folder, name), child, spot.local, deeper)
            else:
                self.make_link(os.path.join(folder, name), spot.local or "")

    def settled(self, verdict: ModelVerdict, path: str, sees_all: bool = True) -> ModelVerdict:
        """The verdict on the model at the server's `path`, as far as the launch lets it stand."""
        is_partly_unseen = any(_is_within(spot.path, path) for spot in self.unseen)
        step = self.launch.inner_step or self.launch.earlier_step

        def weighed(finding: Finding) -> Finding:
            may_be_made = (step or self.scanned) and finding.code in _ABOUT_ABSENT_FILES
            may_be_elsewhere = finding.code == "step-unavailable" and (self.unseen or not sees_all)
            if finding.severity == "error" and (may_be_made or may_be_elsewhere or is_partly_unseen):
                return replace(finding, effect=Effect.RISKY)
            return finding

        echoes = {weighed(finding): folder for finding, folder in verdict.echoes.items()}
        return at_known_places(verdict._replace(findings=list(map(weighed, verdict.findings)), echoes=echoes))

    def finding(self, code: str, effect: Effect, at: LaunchWord, message: str, help: str) -> Finding:
        return self.launch.source.finding(code, effect, at, message, help)

    def unchecked(self, spot: Spot, at: LaunchWord, what: str) -> Finding:
        help = "Lint that folder itself, on a machine that has it."
        source = spot.mount.source.text if spot.mount and spot.mount.is_volume else None
        if source and os.path.isdir(os.path.join(self.here, source)):
            help = f"A name alone is a volume, and never the folder {source} here. For that, write ./{source}."
        message = f"{what} {shown(spot.path)} wasn't checked: {spot.unchecked}"
        return self.finding("launch-unchecked", Effect.UNKNOWN, at, message, help)

    def lacking(self, at: LaunchWord, message: str, help: str, is_fatal: bool = True) -> Finding:
        """A file or folder isn't there. That is certain only if nothing is done before the server starts."""
        step = self.launch.inner_step or self.launch.earlier_step
        variable = self.launch.source.variable_behind(at.text)
        if step:
            help = f"{help} Nothing is needed if {step} makes it."
        elif variable:
            help = f"{help} This is only the default, so nothing is needed if ${variable} is set to another."
        elif self.is_checkout:
            help = f"{help} Nothing is needed if it is made before this runs."
        is_certain = is_fatal and not (step or variable or self.is_checkout)
        return self.finding("launch-mount", Effect.REFUSED if is_certain else Effect.RISKY, at, message, help)

    def absent_source(self, mount: Mount | None) -> str | None:
        source = self.source_of(mount) if mount else None
        return source.local if source and not source.exists else None

    def mount_fault(self, mount: Mount, consequence: str, is_fatal: bool = True) -> Finding:
        """For a mount whose source is absent."""
        source = self.absent_source(mount) or ""
        self._reported.add(mount)
        fate = "Docker refuses to start" if mount.must_exist else f"Docker mounts an empty folder{consequence}"
        message = f"there is no {quote(source, 120)} to mount at {shown(mount.target)}, so {fate}"
        return self.lacking(mount.source, message, self._nearest_to(source), is_fatal or mount.must_exist)

    def with_mount_faults(self, findings: list[Finding]) -> list[Finding]:
        """The findings of reading the command, then these, then the absent sources that they leave out."""
        findings = [*self.launch.findings, *findings]
        for mount in self.mounts:
            source = self.absent_source(mount)
            matters = mount.must_exist or any(_is_within(self._target(mount), path) for path in self._followed)
            if source and matters and mount not in self._reported:
                findings.append(self.mount_fault(mount, "", is_fatal=False))
        return findings

    def absence(self, spot: Spot, at: LaunchWord, what: str, consequence: str, is_fatal: bool = True) -> Finding:
        """Why the server finds nothing at a spot. `consequence` starts with ", and"."""
        if spot.mount and self.absent_source(spot.mount):
            return self.mount_fault(spot.mount, consequence, is_fatal)
        if spot.local is not None:
            leads = f" leads to {quote(spot.local, 120)}, which" if spot.mount else ""
            message = f"{what} {shown(spot.path)}{leads} doesn't exist{consequence}"
            return self.lacking(at, message, self._level_advice(spot) or self._nearest_to(spot.local), is_fatal)
        if inside := self._in_the_container(spot.path):
            message = f"{what} is given as a path on the host, which the container doesn't have{consequence}"
            return self.lacking(at, message, f"Write the path that it is mounted at: {inside}.", is_fatal)
        targets = ", ".join(mount.target for mount in self.mounts[:6])
        help = f"Mount it there. The container's mounts are at {targets}." if targets else "Mount it there, with -v."
        return self.lacking(at, f"nothing is mounted at {what} {shown(spot.path)}{consequence}", help, is_fatal)

    def _in_the_container(self, path: str) -> str | None:
        """Where the container has a folder that is named by its path on the host."""
        start = self.launch.directory or "/"
        relative = posixpath.relpath(path, start) if _is_within(path, start) else path
        for host in (path, os.path.join(self.here, relative)):
            for mount in self.mounts:
                source = self.source_of(mount).local
                if source and os.path.exists(host) and _is_within(host, os.path.abspath(source)):
                    return posixpath.normpath(f"{mount.target}/{os.path.relpath(host, source)}")
        return None

    def _level_advice(self, spot: Spot) -> str | None:
        """`-v models:/mnt` with the path /mnt/models takes the mounted folder for its parent."""
        source = self.source_of(spot.mount).local if spot.mount else None
        if not (source and spot.mount and spot.local):
            return None
        first, _, rest = os.path.relpath(spot.local, source).partition(os.sep)
        if first == os.path.basename(os.path.abspath(source)) and os.path.exists(os.path.join(source, rest)):
            meant = posixpath.join(spot.mount.target, rest).rstrip("/")
            return f"The mount is a level off: {spot.mount.target} is {source} itself, so write {meant}."
        return None

    def _nearest_to(self, local: str) -> str:
        parent, name = os.path.split(local)
        names = contents(parent or os.curdir) if "." in name else subfolders(parent or os.curdir)
        meant, help = suggest(name, names[:200], "folder")
        if meant:
            return help
        if self.here != os.getcwd() and not self.launch.folder:
            return f"Correct the path, or make it. We took it that this is run in {_short(self.here)}."
        return "Correct the path, or make it."
