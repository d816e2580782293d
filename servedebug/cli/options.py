"""Options that several commands share."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import click

from servedebug.cli.help import CONNECTION_GROUP, MODEL_GROUP, SharedOption
from servedebug.cli.terminal import Terminal
from servedebug.core.errors import UsageError
from servedebug.formats.writing import refuse_if_written, will_write
from servedebug.servers import registry
from servedebug.servers.fronts import FRONTS

F = TypeVar("F", bound=Callable[..., Any])
SERVERS = tuple(dict.fromkeys((*registry.SERVERS, *FRONTS)))
_LONGEST_WAIT = 1_000_000
FILE = click.Path(readable=False)  # for completion; we word the errors
_WRITTEN_BY = {"--out", "--picture", "--junit", "--report"}
pass_terminal = click.make_pass_decorator(Terminal)


def group(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _headers(context: click.Context, parameter: click.Parameter, values: Sequence[str]) -> dict[str, str]:
    parts = [value.partition(":") for value in values]
    if not all(colon and name.strip() for name, colon, _ in parts):
        raise click.BadParameter("write it as 'Name: value'.")  # not echoed, as it may be a credential
    return {name.strip(): value.strip() for name, _, value in parts}


def _seconds(context: click.Context, parameter: click.Parameter, value: float) -> float:
    if not (0 <= value <= _LONGEST_WAIT and (value or parameter.name == "wait")):
        raise click.BadParameter("give a positive number of seconds.")
    return value


_model_option = partial(click.option, cls=SharedOption, group=MODEL_GROUP)
_connection_option = partial(click.option, cls=SharedOption, group=CONNECTION_GROUP)

target_options = group(
    _model_option(
        "--url",
        metavar="URL",
        help="host:port, http(s)://host/prefix, grpc(s)://host:port or a whole inference URL. [env: SERVEDEBUG_URL]",
    ),
    _model_option(
        "--model",
        "-m",
        metavar="NAME",
        help="The model's name, or a file of saved_model_cli output. [env: SERVEDEBUG_MODEL]",
    ),
    _model_option("--spec", type=FILE, help="A signature on disk, used instead of asking a server."),
    _model_option("--model-version", metavar="VERSION", help="A version or label."),
    _model_option("--signature", metavar="NAME", help="A signature, or a BentoML API."),
    _model_option("--server", type=click.Choice(SERVERS), metavar="KIND", help=f"One of {', '.join(SERVERS)}."),
    _model_option(
        "--server-version", metavar="RELEASE", help="The release whose rules apply to a --spec, such as 2.44."
    ),
    _connection_option(
        "--header",
        "-H",
        "headers",
        multiple=True,
        callback=_headers,
        metavar="'NAME: VALUE'",
        help="A header; may be repeated.",
    ),
    _connection_option("--token", metavar="TOKEN", help="A bearer token. [env: SERVEDEBUG_TOKEN]"),
    _connection_option("--cacert", type=FILE, help="A CA certificate to trust."),
    _connection_option("--cert", type=FILE, help="A client certificate."),
    _connection_option("--key", type=FILE, help="The client certificate's key."),
    _connection_option("--insecure", "-k", is_flag=True, help="Don't verify the server's certificate."),
    _connection_option(
        "--timeout",
        default=30.0,
        callback=_seconds,
        metavar="SECONDS",
        help="The longest wait for one answer. [default: 30]",
    ),
    _connection_option(
        "--wait",
        default=0.0,
        callback=_seconds,
        metavar="SECONDS",
        help="Keep trying while the server or model starts.",
    ),
)
_side_header_option = partial(_connection_option, multiple=True, callback=_headers, metavar="'NAME: VALUE'")
two_server_options = group(
    _connection_option("--old-token", metavar="TOKEN", help="A bearer token for the first side alone."),
    _connection_option("--new-token", metavar="TOKEN", help="A bearer token for the second side alone."),
    _side_header_option("--old-header", "old_headers", help="A header for the first side alone; may be repeated."),
    _side_header_option("--new-header", "new_headers", help="A header for the second side alone; may be repeated."),
)
ignore_option = click.option(
    "--ignore",
    multiple=True,
    metavar="CODE",
    callback=lambda _, __, given: [code for codes in given for code in codes.split(",")],
    help="Drop a finding code; may be repeated, or list several.",
)
picture_option = click.option("--picture", type=FILE, help="Draw the tensors, as one labelled PNG.")
ranking_options = group(
    click.option("--output", multiple=True, metavar="NAME", help="Show only this output; may be repeated."),
    click.option("--top", type=click.IntRange(1), metavar="K", help="Rank each row's K best scores."),
    click.option("--labels", type=FILE, help="The classes' names: one a line, or JSON."),
    click.option("--softmax", is_flag=True, help="Turn logits into probabilities before ranking."),
    click.option(
        "--skip-index",
        type=int,
        multiple=True,
        metavar="N",
        help="Leave a position, such as padding, out of the ranking.",
    ),
)


def output_options(*formats: str, file: bool = True) -> Callable[[F], F]:
    options = [
        click.option(
            "--format",
            "format_",
            type=click.Choice(["text", "json", *formats]),
            default="text",
            help="How to print the result.",
        ),
        click.option("--json", "as_json", is_flag=True, help="The same as --format json."),
    ]
    if file:
        options.append(
            click.option(
                "-o", "--out", "out", type=FILE, help="Write the result to a file, atomically and only on success."
            )
        )
    return group(*options)


answer_options = group(
    output_options("csv", file=False),
    click.option(
        "-o",
        "--out",
        "out",
        type=FILE,
        help="Write every value to a .json, .jsonl, .csv, .tsv, .parquet, .npy or .npz file, only on success.",
    ),
)


def start(terminal: Terminal, arguments: dict[str, Any], writes_itself: bool = False) -> str:
    """Take the output options out of a command's arguments, and return the format.

    What is printed goes to the file that -o names, unless the command writes that itself.
    """
    chosen = str(arguments.pop("format_"))
    if arguments.pop("as_json"):
        chosen = "json"
    terminal.json = chosen == "json"
    path = arguments.pop("out", None)
    protect_inputs()
    if writes_itself:
        return chosen
    if path and path.lower().endswith((".npy", ".npz", ".parquet")):
        raise UsageError(f"this result is no array, so it doesn't belong in {path}. Name a .json or .txt file.")
    terminal.redirect(path)
    return chosen


def protect_inputs() -> None:
    """Refuse to write over a file that an argument names, and from now on over any file that the command reads."""
    context = click.get_current_context()
    written: list[str] = []
    read: list[str] = []
    for parameter in context.command.params:
        value = context.params.get(parameter.name or "")
        if value and isinstance(parameter.type, click.Path):
            paths = [value] if isinstance(value, str) else list(value)
            (written if _WRITTEN_BY & set(parameter.opts) else read).extend(paths)
    if len({os.path.realpath(path) for path in written}) < len(written):
        raise UsageError(f"{written[0]} is named for two results, and one would replace the other. Name another file.")
    context.with_resource(will_write(*(path for path in written if path != "-")))
    for path in read:
        refuse_if_written(path)
