"""The services of a compose file that start a model server."""

import os
import re
import shlex
from collections.abc import Iterator

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from servedebug.core import limits
from servedebug.core.errors import unreadable
from servedebug.core.findings import Effect
from servedebug.core.text import one_line
from servedebug.formats.files import read_text
from servedebug.lint.launch import docker
from servedebug.lint.launch.launch import HERE, Container, Launch, LaunchFile, LaunchWord, Mount, shown
from servedebug.lint.launch.scripts import launches_in_container

_DEFAULT_NAME = re.compile(r"((?:docker-)?compose)\.(ya?ml)")
_VARIABLE = re.compile(r"\$\$|\$(?P<plain>\w+)|\$\{(?P<name>\w+)(?:(?P<sign>:?[-?])(?P<default>[^${}]*))?\}")
_SETTING = re.compile(r"""^(?:export )?(\w+) *= *(?:"([^"\n]*)"|'([^'\n]*)'|(.*?))(?:[ \t]+#.*)?[ \t]*$""", re.M)
_DEEPEST_MERGE = 20

Fields = dict[str, Node]


def launches_in_compose(source: LaunchFile, text: str) -> list[Launch]:
    top = _fields(_parsed(text, source.path))
    reader = _Reader(source, top)
    services = _fields(top["services"]) if "services" in top else top  # the format's first version had no such key
    limits.CALLS.enforce(len(services), f"the number of services in {source.path}")
    containers = {name: reader.container_of(name, _fields(node)) for name, node in services.items()}
    launches = []
    for name, container in containers.items():
        if container is None:
            continue
        service = _fields(services[name])
        for launch in launches_in_container(source, container.image, container):
            launch.folder, launch.changed_by = reader.folder, reader.changer_of(name, service)
            launch.earlier_step = _preparer_of(container, service, containers)
            launches.append(launch)
    return launches


def _preparer_of(container: Container, service: Fields, containers: dict[str, Container | None]) -> str | None:
    """The service that may make this one's files: it runs to its end first, or starts first and shares a folder."""
    needs = service.get("depends_on")
    for name in _fields(needs) or [str(node.value) for node in _items(needs)]:
        condition = _fields(_fields(needs).get(name)).get("condition")
        is_job = condition is not None and condition.value == "service_completed_successfully"
        other = containers.get(name)
        if is_job or (other and _share_a_folder(container, other)):
            return f"the service {shown(name)}"
    return None


def _share_a_folder(first: Container, second: Container) -> bool:
    ours, theirs = ([os.path.normpath(mount.source.text) + os.sep for mount in each.mounts] for each in (first, second))
    return any(one.startswith(other) or other.startswith(one) for one in ours for other in theirs)


def _parsed(text: str, path: str) -> Node | None:
    """The safe loader's nodes, which know their lines. No object is built, so aliases are never expanded."""
    try:
        return next(iter(yaml.compose_all(text, yaml.SafeLoader)), None)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{path}:{mark.line + 1}" if mark else path
        problem = one_line(getattr(error, "problem", None) or str(error), 100)
        raise unreadable(f"{place} isn't valid YAML ({problem}). Correct that.") from None


def _fields(node: Node | None) -> Fields:
    """A mapping's values by key, with those that `<<` merges in."""
    fields: Fields = {}
    waiting = [node]
    seen: set[int] = set()
    while waiting and len(seen) < _DEEPEST_MERGE:
        mapping = waiting.pop(0)
        if not isinstance(mapping, MappingNode) or id(mapping) in seen:
            continue
        seen.add(id(mapping))
        for key, value in mapping.value:
            if key.value == "<<":
                waiting += _items(value)
            elif isinstance(key, ScalarNode):
                fields.setdefault(key.value, value)
    return fields


def _items(node: Node | None) -> list[Node]:
    if isinstance(node, SequenceNode):
        return list(node.value)
    return [node] if node else []


class _Reader:
    def __init__(self, source: LaunchFile, top: Fields) -> None:
        self.source, self.top = source, top
        self.folder = os.path.dirname(os.path.abspath(source.path))
        self.variables = self._settings_beside()
        self.override = self._override_beside()

    def _settings_beside(self) -> dict[str, str]:
        """$PWD is the caller's folder, which may be another than the file's."""
        file = os.path.join(self.folder, ".env")
        settings = _SETTING.findall(read_text(file)) if os.path.isfile(file) else []
        return {"PWD": HERE} | {name: "".join(values) for name, *values in settings}

    def _override_beside(self) -> str | None:
        """Compose merges this file in unasked."""
        default = _DEFAULT_NAME.fullmatch(os.path.basename(self.source.path))
        names = [f"{default[1]}.override.{suffix}" for suffix in ("yaml", "yml")] if default else []
        paths = (os.path.join(os.path.dirname(self.source.path), name) for name in names)
        return next(filter(os.path.isfile, paths), None)

    def container_of(self, name: str, service: Fields) -> Container | None:
        anchor = service.get("image") or service.get("build") or service.get("command")
        if anchor is None:
            return None
        image = self._token(anchor) if "image" in service else self._token(anchor).holding(name)
        container = Container(image, is_built="build" in service, other_variables="env_file" in service)
        container.command = self._words(service.get("command"), container)
        if "entrypoint" in service:
            container.entrypoint = self._words(service["entrypoint"], container)
        if "working_dir" in service:
            container.workdir = self._token(service["working_dir"]).text
        container.environment = dict(self._environment(service.get("environment")))
        for volume in _items(service.get("volumes")):
            self._add_volume(container, volume)
        for key in ("volumes_from", "extends", "configs"):
            if key in service:
                container.other_mounts = key
        container.other_variables |= "extends" in service
        return container

    def changer_of(self, name: str, service: Fields) -> str | None:
        """The other file that has a say in the service's command or mounts."""
        if "extends" in service:
            return "the service that it extends"
        if self.override is None:
            return None
        top = _fields(_parsed(read_text(self.override), self.override))
        changed = _fields(_fields(top.get("services")).get(name))
        keys = ("image", "build", "command", "entrypoint", "volumes", "environment", "env_file", "working_dir")
        return self.override if any(key in changed for key in keys) else None

    def _filled(self, found: re.Match[str]) -> str:
        if found[0] == "$$":
            return "$"
        value = self.variables.get(found["plain"] or found["name"])
        if found["sign"] in ("-", ":-") and (value is None or (not value and found["sign"] == ":-")):
            self.source.defaults[found["name"]] = found["default"]
            return found["default"]
        return found[0] if value is None else value

    def _token(self, node: Node) -> LaunchWord:
        text = node.value if isinstance(node, ScalarNode) and not node.tag.endswith(":null") else ""
        filled = _VARIABLE.sub(self._filled, text)
        limits.LAUNCH_FILE.enforce(len(filled), f"a value in {self.source.path}")
        start, end = node.start_mark, node.end_mark
        return LaunchWord(
            filled, start.line + 1, start.column + 1, end.column - start.column if end.line == start.line else None
        )

    def _words(self, node: Node | None, container: Container) -> list[LaunchWord]:
        """A string is split into words, and no shell runs it."""
        if not isinstance(node, ScalarNode):
            return [self._token(item) for item in _items(node)]
        whole = self._token(node)
        try:
            words = shlex.split(whole.text)
        except ValueError:
            return [whole]
        if "\\" in whole.text and any(re.fullmatch(r"\s+(--\S+)?", word) for word in words):
            message = "no shell reads this command, so each backslash at a line's end puts white space into a word"
            help = "Remove the backslashes. The server may refuse or ignore such a word."
            container.faults.append(self.source.finding("launch-flag", Effect.RISKY, whole, message, help))
        tokens = [whole]
        for word in filter(None, map(str.strip, words)):
            tokens.append(self.source.find(word, tokens[-1]))
        return tokens[1:]

    def _environment(self, node: Node | None) -> Iterator[tuple[str, LaunchWord]]:
        """A name without a value takes the caller's."""
        for name, value in _fields(node).items():
            token = self._token(value)
            yield name, token.holding(token.text or self.variables.get(name, f"${name}"))
        for token in map(self._token, _items(node) if isinstance(node, SequenceNode) else ()):
            name, _, text = token.text.partition("=")
            yield name, token.holding(text or self.variables.get(name, f"${name}"))

    def _add_volume(self, container: Container, node: Node) -> None:
        if isinstance(node, MappingNode):
            fields = {key: self._token(value) for key, value in _fields(node).items()}
            at = self._token(node)
            host, target = fields.get("source", at), fields.get("target", at).text
            is_bind = fields.get("type", at).text == "bind"
        else:
            token = self._token(node)
            parts = docker.volume_fields(token.text)
            if len(parts) < 2:
                container.other_mounts = token.unknown or container.other_mounts
                return
            host, target, is_bind = token.holding(parts[0]), parts[1], docker.is_path(parts[0])
        if is_bind:
            container.mounts.append(docker.bind(host, target, self.folder))
        elif host.text and self._is_undefined(host.text):
            message = f"Compose takes {shown(host.text)} for a volume's name, and the file declares no such volume"
            docker.refuse(container, self.source, host, message, f"For a folder, write ./{host.text}.")
        else:
            container.mounts.append(Mount(host, docker.clean_target(target), is_volume=True))

    def _is_undefined(self, volume: str) -> bool:
        """A file with another name may be one of several that are given together."""
        stands_alone = _DEFAULT_NAME.fullmatch(os.path.basename(self.source.path)) and not self.override
        declares_all = "services" in self.top and "include" not in self.top
        return bool(stands_alone) and declares_all and volume not in _fields(self.top.get("volumes"))
