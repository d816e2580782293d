"""The options of `docker run`: its image, mounts and variables, and the mounts that Docker refuses."""

import posixpath
import re

from servedebug.core.findings import Effect
from servedebug.lint.launch.images import OFFICIAL
from servedebug.lint.launch.launch import Container, LaunchFile, LaunchWord, Mount, shown, unknown_in

_SHORT_SWITCHES = "ditPq"
_SWITCHES = (
    *("detach", "interactive", "tty", "publish-all", "quiet", "rm", "init", "privileged", "read-only", "sig-proxy"),
    *("no-healthcheck", "oom-kill-disable", "use-api-socket", "help", "disable-content-trust", "replace"),
)
_LONG_NAMES = {"v": "volume", "e": "env", "w": "workdir"}
# Options that people put after the image's name, where the server gets them.
OPTIONS = re.compile(
    r"-[a-z]{1,3}(?:\d.*)?|--(?:rm|name|gpus|shm-size|net|network|ipc|mount|volume|env|ulimit)(?:=.*)?"
)
_MOUNT_KEYS = re.compile(
    r"type|source|src|target|dst|destination|readonly|ro|consistency|(?:bind|volume|tmpfs|image)-[a-z-]+"
)
_VOLUME_NAME = re.compile(r"[a-zA-Z0-9][a-zA-Z0-9_.-]*")
# A colon after a drive's letter, or inside ${NAME:-default} or <a:b>, separates nothing.
_FIELD = re.compile(r"(?:^[A-Za-z]:(?=[\\/].*:)|\$\{[^}]*\}|<[^>]*>|[^:])+")


def container_of(words: list[LaunchWord], source: LaunchFile, directory: str, engine: str) -> Container | None:
    """`words` follow `run`, and `directory` is where the command is typed. None without an image."""
    options, rest, unseen = _split(words)
    if not rest:
        return None
    container = Container(rest[0], command=rest[1:], other_mounts=unseen, other_variables=bool(unseen))
    for name, value in options:
        if name == "volume":
            _add_volume(container, source, value, directory, must_exist=engine == "podman")
        elif name == "mount":
            _add_mount(container, source, value, directory, is_docker="docker" in engine)
        elif name == "tmpfs":
            container.mounts.append(Mount(value.holding(name), clean_target(value.text.split(":")[0]), is_volume=True))
        elif name == "env":
            variable, has_value, text = value.text.partition("=")
            container.environment[variable] = value.holding(text if has_value else f"${variable}")
        elif name == "env-file":
            container.other_variables = True
        elif name == "volumes-from":
            container.other_mounts = "--volumes-from"
        elif name == "workdir":
            container.workdir = value.text
        elif name == "entrypoint":
            container.entrypoint = [value] if value.text else []
    return container


def _split(words: list[LaunchWord]) -> tuple[list[tuple[str, LaunchWord]], list[LaunchWord], str | None]:
    """The options with their values, the words from the image on, and a variable that may hold more options."""
    options: list[tuple[str, LaunchWord]] = []
    unseen, place = None, 0
    while place < len(words):
        word, place = words[place], place + 1
        if not word.text.startswith("-"):
            if not (word.unknown and _options_go_on(word, words[place:])):
                return options, words[place - 1 :], unseen
            unseen = word.unknown
            continue
        name, value = _name_and_value(word.text)
        if value is not None:
            options.append((name, word.holding(value)))
        elif name and name not in _SWITCHES and place < len(words):
            options.append((name, words[place]))
            place += 1
    return options, [], unseen


def _name_and_value(option: str) -> tuple[str, str | None]:
    """The value is None unless the same word holds it. Short switches alone, as in -it, have no name."""
    if option.startswith("--"):
        name, has_value, value = option[2:].partition("=")
        return name, value if has_value else None
    rest = option[1:].lstrip(_SHORT_SWITCHES)
    return _LONG_NAMES.get(rest[:1], rest[:1]), rest[1:].removeprefix("=") or None


def _options_go_on(variable: LaunchWord, later: list[LaunchWord]) -> bool:
    """Whether an unknown word, such as $GPU_FLAGS, stands before the image and not for it."""
    if not later or OFFICIAL.fullmatch(variable.text):
        return False
    is_image_later = any(OFFICIAL.fullmatch(word.text) for word in later)
    return is_image_later or bool(OPTIONS.fullmatch(later[0].text)) or later[0].text.startswith(("-v", "-p"))


def volume_fields(text: str) -> list[str]:
    return _FIELD.findall(text)


def is_path(source: str) -> bool:
    """Any other source is a volume's name."""
    return bool(re.match(r"[/.~\\]|[A-Za-z]:", source) or unknown_in(source))


def bind(source: LaunchWord, target: str, directory: str, must_exist: bool = False) -> Mount:
    path = source.text
    if not re.match(r"[A-Za-z]:", path):
        path = re.sub("^//+", "/", path.replace("\\", "/"))  # Git Bash is given /$(pwd)
        if not path.startswith(("~", "$", "<", "%")):
            path = posixpath.join(directory, path)
    return Mount(source.holding(path), clean_target(target), must_exist=must_exist)


def clean_target(target: str) -> str:
    return posixpath.normpath(re.sub("^//+", "/", target))


def refuse(container: Container, source: LaunchFile, at: LaunchWord, message: str, help: str) -> None:
    container.faults.append(source.finding("launch-mount", Effect.REFUSED, at, message, help))
    container.other_mounts = "a mount that Docker refuses"


def _has_absolute_target(container: Container, source: LaunchFile, at: LaunchWord, target: str) -> bool:
    if target.startswith("/") or unknown_in(target):
        return True
    message = f"Docker refuses the mount's target {shown(target)}, as it isn't an absolute path"
    refuse(container, source, at, message, "Write the folder here first, and then the container's, from its root.")
    return False


def _add_volume(container: Container, source: LaunchFile, value: LaunchWord, directory: str, must_exist: bool) -> None:
    fields = volume_fields(value.text)
    if len(fields) < 2:
        if value.unknown:
            container.other_mounts = value.unknown
        return
    host, target = fields[:2]
    if not _has_absolute_target(container, source, value, target):
        return
    if is_path(host):
        container.mounts.append(bind(value.holding(host), target, directory, must_exist))
    elif _VOLUME_NAME.fullmatch(host):
        container.mounts.append(Mount(value.holding(host), clean_target(target), is_volume=True))
    else:
        message = f"Docker takes {shown(host)} for a volume's name, and refuses the characters in it"
        refuse(container, source, value, message, f"For a folder, write {shown(f'$(pwd)/{host}:{target}')}.")


def _add_mount(container: Container, source: LaunchFile, value: LaunchWord, directory: str, is_docker: bool) -> None:
    fields = {key.lower(): text for key, _, text in (field.partition("=") for field in value.text.split(","))}
    strange = [key for key in fields if not _MOUNT_KEYS.fullmatch(key)]
    host = fields.get("source") or fields.get("src") or ""
    target = fields.get("target") or fields.get("dst") or fields.get("destination")
    if value.unknown and (strange or not target):
        container.other_mounts = value.unknown
    elif value.text.startswith(" "):
        help = "A backslash continues a command only at the very end of a line. Remove it, or break the line there."
        refuse(container, source, value, "Docker refuses this --mount, whose value starts with an escaped space", help)
    elif not target or (strange and is_docker):
        fault = f"has the unknown key {shown(strange[0])}" if strange and strange[0] else "has no target"
        help = "Write type=bind,source=FOLDER,target=PATH, with no space after a comma."
        refuse(container, source, value, f"Docker refuses this --mount, which {fault}", help)
    elif _has_absolute_target(container, source, value, target):
        _add_typed_mount(container, source, value.holding(host), fields, target, directory, is_docker)


def _add_typed_mount(
    container: Container,
    source: LaunchFile,
    host: LaunchWord,
    fields: dict[str, str],
    target: str,
    directory: str,
    is_docker: bool,
) -> None:
    kind = fields.get("type", "volume").lower()
    if kind == "volume" and host.text.startswith("/") and not host.unknown:
        message = "a --mount without type=bind is a volume, and Docker refuses a path as its name"
        refuse(container, source, host, message, "Add type=bind.")
    elif kind != "bind":
        container.mounts.append(Mount(host.holding(host.text or kind), clean_target(target), is_volume=True))
    elif is_path(host.text) or not is_docker:
        container.mounts.append(bind(host, target, directory, must_exist="bind-create-src" not in fields))
    else:
        message = f"Docker refuses the mount's source {shown(host.text)}, as it isn't an absolute path"
        refuse(container, source, host, message, f"Write source={shown(f'$(pwd)/{host.text}')}.")
