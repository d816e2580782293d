"""The launch commands of a script, a Makefile, a README or a pasted block. The text is parsed, never run."""

import os
import posixpath
import re
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import replace

from servedebug.core import limits
from servedebug.core.errors import UsageError
from servedebug.core.findings import Effect
from servedebug.formats.shell.script import LOCAL_WRAPPERS, REMOTE_WRAPPERS, ScriptReader
from servedebug.formats.shell.syntax import PLACEHOLDER, Parser, ShellError, Style, Word, WordPart
from servedebug.formats.shell.values import Argument, ShellVariables, Stream
from servedebug.lint.launch import docker, images
from servedebug.lint.launch.launch import BESIDE, HERE, Container, Launch, LaunchFile, LaunchWord, shown

MENTION = re.compile(r"(?:docker|podman|nerdctl) +(?:container +)?run\b|tritonserver|tensorflow_model_server")
_ENGINES = ("docker", "docker.exe", "nvidia-docker", "podman", "nerdctl")
_SHELLS = ("sh", "bash", "dash", "zsh")
_WRAPPERS = (*LOCAL_WRAPPERS, "eval", "mpirun", "numactl", "taskset", "stdbuf", "setsid", "tini", "dumb-init")
_ELSEWHERE = (*REMOTE_WRAPPERS, "ssh", "srun", "singularity", "apptainer")
# These leave a model's files as they are. Any other command before the server's may make them.
_HARMLESS = re.compile(
    r"(?:sudo )?(?:echo|printf|set|cd|pushd|popd|pwd|ls|sleep|exit"
    r"|trap|true|test|\[\[?|nvidia-smi|ulimit|kill|wait|shift|clear"
    r"|(?:python3? -m |uv )?pip3?|apt|apt-get|conda|(?:docker|podman) (?!run|cp|exec|compose)\w+)(?: |$)"
)
# A sentence may start with a server's name too, so a command needs a word like this.
_FLAG = re.compile(r"-+[A-Za-z]|\W*model\S+=")
_CURRENT_FOLDER = re.compile(r"\$\{?(?:PWD|pwd|CURDIR)\}?|\$\((?:pwd|PWD)\)|%cd%|%CD%")
_WITH_DEFAULT = re.compile(r"\$\{(?P<name>\w+):?-(?P<default>.+)\}")
_OTHER_DAEMON = re.compile(r"\b(?:DOCKER_(?:HOST|CONTEXT)=(?!\W*unix:)|docker context use|docker-machine env)")
_MOST_MOUNTS = 200
_SCRIPT_ITSELF = re.compile(r"\$\{?(?:0|BASH_SOURCE(?:\[0\])?)\}?")
_FROM_WINDOWS = re.compile(r"\^[ \t]*\n|%cd%|\b[A-Z]:\\|(?P<powershell>`[ \t]*\n|\$\{?pwd\}?\\)", re.I)

Placer = Callable[[Argument], LaunchWord]


class _Paths(ShellVariables):
    """Also works out the usual ways in which a script names its own folder."""

    def __init__(self, script: str | None, here: str) -> None:
        super().__init__(os.path.dirname(script or ""))
        self._script, self._here = script, here
        self.defaults: dict[str, str] = {}  # see Source
        self.clone: str | None = None  # a README clones its own project and enters it, which is where we already are

    @property
    def directory(self) -> str:
        entered = self.surroundings.directory
        first, _, below = entered.partition("/")
        return posixpath.join(self._here, below if first == self.clone else entered).rstrip("/") or "/"

    def value_of(self, part: WordPart, word: Word) -> Argument | None:
        if _CURRENT_FOLDER.fullmatch(part.text):
            # As an unknown value, a folder with a space in it stays one word.
            return Argument(self.directory, word, (self.directory,) if " " in self.directory else ())
        if self._script and _SCRIPT_ITSELF.fullmatch(part.text):
            return Argument(f"{BESIDE}/script", word)
        if (written := _WITH_DEFAULT.fullmatch(part.text)) and (value := self._set_or_default(**written.groupdict())):
            return value._replace(word=word)
        if part.default == "" and part.variable not in self.variables:  # ${NAME:-} leaves the value to the caller
            return None
        if part.pipelines and (path := self._path_printed_by(part)):
            return Argument(path, word)
        value = super().value_of(part, word)
        if value and "<" in value.text:  # a placeholder such as <your folder> stands for one word
            return value._replace(text=re.sub(PLACEHOLDER, lambda found: found[0].replace(" ", "_"), value.text))
        return value

    def _set_or_default(self, name: str, default: str) -> Argument | None:
        """For ${NAME:-default}, where the default may itself be a path such as $PWD/models."""
        if name in self.variables and self.variables[name].text:
            return self.variables[name]
        try:
            (pipeline,) = Parser(default, 0, len(default)).line()
            (word,) = pipeline.commands[0].words
        except (ShellError, ValueError):  # it isn't one word
            return None
        value = self.joined(word)
        self.defaults[name] = value.text
        return value

    def _path_printed_by(self, part: WordPart) -> str | None:
        directory, printed = self.directory, None
        for pipeline in part.pipelines or ():
            arguments = self.arguments(pipeline.commands[0].words)
            if len(pipeline.commands) > 1 or not arguments or any(argument.unknown for argument in arguments):
                return None
            name, operands = arguments[0].text, [each.text for each in arguments[1:] if not each.text.startswith("-")]
            path = posixpath.join(directory, *operands[:1])
            if name == "cd":
                directory = path
            elif name in ("pwd", "realpath", "readlink"):
                printed = path
            elif name == "dirname" and operands:
                printed = posixpath.join(path, "..") if path.endswith((HERE, BESIDE, "..")) else posixpath.dirname(path)
            else:
                return None
        return printed


class _Finder(ScriptReader):
    mention = MENTION

    def __init__(self, source: LaunchFile, text: str, paths: _Paths, place: Placer, depth: int = 0) -> None:
        super().__init__(text, paths)
        self.source, self.paths, self.place, self.depth = source, paths, place, depth
        self.launches: list[Launch] = []
        self.earlier_step: str | None = None

    def windows_style(self, line: str, prompt: str) -> Style | None:
        sign = _FROM_WINDOWS.search(line) if line.lstrip().startswith(_ENGINES) else None
        if sign is None:
            return None
        return "powershell" if sign["powershell"] or "$" in line else "cmd"

    def find_call(self, arguments: list[Argument], stdin: Stream) -> None:
        if [argument.text for argument in arguments[:2]] == ["git", "clone"]:
            self.paths.clone = posixpath.basename(arguments[-1].text.rstrip("/")).removesuffix(".git")
        self.take([self.place(argument) for argument in arguments])

    def take(self, tokens: list[LaunchWord]) -> None:
        """Notes the server that a command starts, or else that it may change files."""
        found = self._launches_of(tokens)
        for launch in found:
            launch.earlier_step = launch.earlier_step or self.earlier_step
        self.launches += found
        limits.CALLS.enforce(len(self.launches), "the number of launch commands in the text")
        starts_a_server = any(launch.arguments is not None for launch in found)
        is_harmless = _HARMLESS.match(" ".join(token.text for token in tokens[:4]))
        may_mislead = self.source.is_prose and tokens[0].text == "cd"  # a later section may start afresh
        if may_mislead or not (starts_a_server or is_harmless):
            self.earlier_step = f"line {tokens[0].line}"

    def _launches_of(self, tokens: list[LaunchWord]) -> list[Launch]:
        names = [posixpath.basename(token.text) for token in tokens]
        reach = len(names) if names[0] in (*_WRAPPERS, *_ELSEWHERE, *_ENGINES) else 1
        for index, name in enumerate(names[:reach]):
            found = self._started_by(name, tokens[index], tokens[index + 1 :])
            if found is not None:
                for launch in found:
                    launch.is_remote |= any(before in _ELSEWHERE for before in names[:index])
                return found
        return []

    def _started_by(self, name: str, start: LaunchWord, rest: list[LaunchWord]) -> list[Launch] | None:
        """None if the word is no program that starts a server."""
        words = [token.text for token in rest]
        if name in _ENGINES and (words[:1] == ["run"] or words[:2] == ["container", "run"]):
            container = docker.container_of(rest[words.index("run") + 1 :], self.source, self.paths.directory, name)
            if container is None:
                return []
            self._pass_variables_on(container)
            return launches_in_container(self.source, start, container, self.depth)
        if name in images.PROGRAMS and (self.depth or any(map(_FLAG.match, words))):
            return [Launch(self.source, images.PROGRAMS[name], start, rest, directory=self.paths.directory)]
        scripts = [rest[place + 1] for place, word in enumerate(words[:-1]) if re.fullmatch(r"-[a-z]*c[a-z]*", word)]
        if name in _SHELLS and scripts and MENTION.search(scripts[0].text) and self.depth < 3:
            inner = _Finder(
                self.source, scripts[0].text, self._inner_paths(), _inside(scripts[0], self.source), self.depth + 1
            )
            inner.read()
            return inner.launches
        return None

    def _pass_variables_on(self, container: Container) -> None:
        """`-e NAME` hands the container the script's own value."""
        for name, value in container.environment.items():
            if value.text == f"${name}" and name in self.paths.variables:
                container.environment[name] = value.holding(self.paths.variables[name].text)

    def _inner_paths(self) -> _Paths:
        paths = _Paths(None, self.paths.directory)
        paths.variables = dict(self.paths.variables)
        return paths


def _inside(script: LaunchWord, source: LaunchFile) -> Placer:
    """For the words of a shell's -c text, which quotes and variables may have moved."""
    return lambda argument: source.find(argument.text, script)


def launches_in_container(source: LaunchFile, start: LaunchWord, container: Container, depth: int = 0) -> list[Launch]:
    """The server that a container's image and command start."""
    if len(container.mounts) > _MOST_MOUNTS:
        raise UsageError(
            f"{source.path}:{start.line} has over {_MOST_MOUNTS} mounts. Lint the models' folders instead.",
            "over-limit",
        )
    image = images.image_of(container)
    words = [*images.entrypoint_of(container, image), *container.command]
    workdir = container.workdir or (image.workdir if image else None)
    paths = _Paths(None, workdir or "$WORKDIR")
    paths.variables = {
        name: Argument(value.text, Word([], 0, 0)) for name, value in container.environment.items() if not value.unknown
    }
    inner = _Finder(source, "", paths, _inside(start, source), depth + 1)
    if words and depth < 3:
        inner.take(words)
    launches = [launch for launch in inner.launches if launch.container is None]
    if launches and image and image.lacks_the_server and not inner.earlier_step:
        message = f"the image {shown(container.image.text)} has no tritonserver in it"
        help = "The -sdk images hold the clients, and -min is a base to build on. Use the tag that ends in -py3."
        container.faults.append(source.finding("launch-flag", Effect.REFUSED, container.image, message, help))
    if not launches:
        launches = images.without_the_program(source, start, container, image)
    for launch in launches:
        launch.start, launch.container, launch.inner_step = start, container, launch.earlier_step
        launch.earlier_step, launch.tag = None, image.tag if image else None
        if launch.directory == HERE:
            launch.directory = workdir
        launch.findings += container.faults
    return launches


def launches_in_script(source: LaunchFile, text: str, is_run_as_written: bool) -> list[Launch]:
    """`text` is the source's commands, each on its own line of the file."""
    starts = [0, *(newline.end() for newline in re.finditer("\n", text))]

    def token_at(offset: int, word: str, width: int | None = None) -> LaunchWord:
        line = bisect_right(starts, offset)
        return LaunchWord(word, line, offset - starts[line - 1] + 1, width)

    def place(argument: Argument) -> LaunchWord:
        return token_at(argument.word.start, argument.text, argument.word.end - argument.word.start)

    finder = _Finder(source, text, _Paths(source.path, HERE), place)
    script = finder.read()
    launches = finder.launches if is_run_as_written else _typed_into_shells(finder.launches)
    source.defaults |= finder.paths.defaults
    if other_daemon := _OTHER_DAEMON.search(text):  # a mount's source is a path on the daemon's machine
        for launch in launches:
            launch.is_remote |= bool(launch.container) and launch.start.line >= token_at(other_daemon.start(), "").line
    for offset, slip in script.slips if is_run_as_written else ():
        at = token_at(offset, "")
        if earlier := [launch for launch in launches if launch.start.line <= at.line]:
            message = f"the line {slip}, so a shell doesn't read the command as it was meant, as we did"
            help = "End each line but the last with a backslash, with nothing after it."
            earlier[-1].findings.append(source.finding("launch-flag", Effect.RISKY, at, message, help))
    for call in script.calls:  # the lines that name a server and can't be read
        line = text[call.start : call.start + 2000].partition("\n\n")[0]
        if line.lstrip().startswith((*_ENGINES, *images.PROGRAMS, "sudo ")) and (
            server := images.server_named_in(line)
        ):
            at = token_at(call.start, "")
            message = f"the command can't be read: {call.problem}"
            note = source.finding("launch-unchecked", Effect.UNKNOWN, at, message, "Lint the models' folder itself.")
            launches.append(Launch(source, server, at, None, findings=[note]))
    return launches


def _typed_into_shells(launches: list[Launch]) -> list[Launch]:
    """A README opens a shell in a container, and then starts the server there, on a folder that it mounted."""
    kept: list[Launch] = []
    shell = None
    for launch in launches:
        if launch.container and launch.arguments is None:
            shell = launch
        elif shell and shell.container and not launch.container and _uses_a_mount(launch, shell.container):
            kept = [earlier for earlier in kept if earlier is not shell]
            inside = replace(launch, container=shell.container, tag=shell.tag, directory=None, is_remote=False)
            launch = replace(inside, inner_step="what is typed in the container")
        kept.append(launch)
    return kept


def _uses_a_mount(launch: Launch, container: Container) -> bool:
    paths = [token.text.rpartition("=")[2] + "/" for token in launch.arguments or ()]
    return any(path.startswith(mount.target + "/") for path in paths for mount in container.mounts)
