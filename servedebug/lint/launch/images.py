"""What an image does with the command that it is given."""

import re
from typing import Literal, NamedTuple

from servedebug.core.findings import Effect
from servedebug.lint.launch.launch import Container, Launch, LaunchFile, LaunchWord, shown

Server = Literal["triton", "tfserving"]
PROGRAMS: dict[str, Server] = {"tritonserver": "triton", "tensorflow_model_server": "tfserving"}
OFFICIAL = re.compile(
    r"(?:(?P<triton>nvcr\.io/nvidia/tritonserver)|(?:docker\.io/)?tensorflow/serving)(?::(?P<tag>[^@]*))?(?:@.*)?"
)
_SIGNS: dict[Server, re.Pattern[str]] = {
    "triton": re.compile(r"triton|--model-(?:repo|store)", re.I),
    "tfserving": re.compile(r"(?:tensorflow|tf)[-_/]?serv|tensorflow_model_server|--model_(?:config|base)", re.I),
}
_TFSERVING_ENTRYPOINT = "/usr/bin/tf_serving_entrypoint.sh"
_SHELLS = ("bash", "sh", "/bin/bash", "/bin/sh", "sleep", "tail")


class OfficialImage(NamedTuple):
    """An official image."""

    server: Server
    tag: str

    @property
    def workdir(self) -> str | None:
        if self.server == "triton":
            return "/opt/tritonserver"
        return None if "devel" in self.tag else "/"

    @property
    def lacks_the_server(self) -> bool:
        return self.server == "triton" and self.is_for_building

    @property
    def is_for_building(self) -> bool:
        """Its files are those of the clients, or of a base to build on."""
        return bool(re.search(r"sdk|-min$|devel", self.tag))


def image_of(container: Container) -> OfficialImage | None:
    official = None if container.is_built else OFFICIAL.fullmatch(container.image.text)
    if official is None:
        return None
    return OfficialImage("triton" if official["triton"] else "tfserving", official["tag"] or "latest")


def server_named_in(text: str) -> Server | None:
    return next((server for server, sign in _SIGNS.items() if sign.search(text)), None)


def entrypoint_of(container: Container, image: OfficialImage | None) -> list[LaunchWord]:
    """The words before the container's command. Triton's own entry point only runs that command."""
    is_the_images_own = image and [word.text for word in container.entrypoint or ()] == [_TFSERVING_ENTRYPOINT]
    if container.entrypoint is not None and not is_the_images_own:
        return container.entrypoint
    if image is None or image.server == "triton" or image.is_for_building:
        return []
    return [container.image.holding("tensorflow_model_server"), *_flags_of_tensorflow_serving(container)]


def _flags_of_tensorflow_serving(container: Container) -> list[LaunchWord]:
    def variable(name: str, default: str) -> LaunchWord:
        unset = container.image.holding(f"${name}" if container.other_variables else default)
        return container.environment.get(name, unset)

    name, base = variable("MODEL_NAME", "model"), variable("MODEL_BASE_PATH", "/models")
    flags = ("--port=8500", "--rest_api_port=8501", f"--model_name={name.text}")
    return [name.holding(flag) for flag in (*flags, f"--model_base_path={base.text}/{name.text}")]


def without_the_program(
    source: LaunchFile, start: LaunchWord, container: Container, image: OfficialImage | None
) -> list[Launch]:
    """For a container whose command names no server: what can be said of it, if it is meant to hold one."""
    words = [*(container.entrypoint or ()), *container.command]
    if image and image.lacks_the_server:
        return []
    if words and image and words[0].text.startswith(tuple(f"{program} " for program in PROGRAMS)):
        message = "the whole command is one word, so the container looks for a program of that name"
        fault = source.finding(
            "launch-flag", Effect.REFUSED, words[0], message, "Write each flag as a word of its own."
        )
        return [Launch(source, image.server, start, None, findings=[fault])]
    if words and words[0].text.startswith("-"):
        if image and image.server == "triton":
            return [_flags_alone(source, start, words)]
        if image is None and (flagged := _server_of_flags(words)):
            return [Launch(source, flagged, start, words, has_more_flags=True)]
    server = image.server if image else _server_of_own_image(container)
    if server is None:
        return []
    help = "Add the server's command to check what it would see, or lint the models' folder itself."
    message = _what_it_runs([word.text for word in words], container, image)
    note = source.finding("launch-unchecked", Effect.UNKNOWN, container.image, message, help)
    return [Launch(source, server, start, None, findings=[note])]


def _server_of_flags(words: list[LaunchWord]) -> Server | None:
    return server_named_in(" ".join(word.text for word in words if word.text.startswith("--model")))


def _flags_alone(source: LaunchFile, start: LaunchWord, words: list[LaunchWord]) -> Launch:
    first = shown(words[0].text.partition("=")[0])
    message = f"the image runs what follows its name as a command, and {first} is none"
    help = "Write tritonserver before the server's flags, and put Docker's own options before the image's name."
    fault = source.finding("launch-flag", Effect.REFUSED, words[0], message, help)
    texts = [word.text for word in words]
    arguments = words[texts.index("tritonserver") + 1 :] if "tritonserver" in texts else words
    return Launch(source, "triton", start, arguments, findings=[fault])


def _what_it_runs(words: list[str], container: Container, image: OfficialImage | None) -> str:
    if image and (not words or words[0] in _SHELLS) and "-c" not in words:
        return "the container only opens a shell, and starts no server"
    if words:
        return f"the container runs {shown(words[0])}, and we can't see whether that starts a server"
    return f"the image {shown(container.image.text)} is your own, and we can't see what it starts"


def _server_of_own_image(container: Container) -> Server | None:
    if "client" in container.image.text:
        return None
    if named := server_named_in(container.image.text):
        return named
    if not any(re.search(r"/(?:models|model[-_]repo\w*)(?:/|$)", mount.target) for mount in container.mounts):
        return None
    if container.command or container.entrypoint:  # a client or an exporter, most often
        return None
    return "tfserving" if "MODEL_NAME" in container.environment else "triton"
