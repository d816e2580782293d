"""The command group, and the one place where failures become exit codes."""

import errno
import itertools
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module

import click

from servedebug.cli.terminal import Terminal
from servedebug.core import progress
from servedebug.core.errors import Exit, ServedebugError, UsageError
from servedebug.core.text import closest, quote
from servedebug.core.version import VERSION
from servedebug.transport.credentials import remember_url

# The headings of --help. A command that answers two questions stands under both.
_QUESTIONS = {
    "Why was my request refused?": "check fix explain watch proxy describe example send decode",
    "Why won't my model load?": "lint explain",
    "Why is the answer wrong?": "check compare trace test diff",
    "Setting up": "completion",
}
COMMANDS = tuple(dict.fromkeys(name for names in _QUESTIONS.values() for name in names.split()))
_INTERRUPTED, _PIPE_CLOSED = 130, 141


class LazyGroup(click.Group):
    def list_commands(self, context: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, context: click.Context, name: str) -> click.Command | None:
        return import_module(f"servedebug.cli.{name}").command if name in COMMANDS else None

    def format_commands(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for question, names in _QUESTIONS.items():
            formatter.write(f"\n{question}\n")
            for name in names.split():
                command = self.get_command(context, name)
                assert command is not None
                with formatter.indentation():
                    formatter.write_dl([(name.ljust(width), command.get_short_help_str(formatter.width))])

    def resolve_command(
        self, context: click.Context, arguments: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name = arguments[0]
        if name in COMMANDS or name.startswith("-") or context.resilient_parsing:
            return super().resolve_command(context, arguments)
        meant = closest(name, COMMANDS, 0.6)
        help = f"Did you mean `servedebug {meant}`?" if meant else f"Use one of {', '.join(COMMANDS)}."
        raise UsageError(f"there is no command {quote(name)}. {help}")

    def invoke(self, context: click.Context) -> object:
        try:
            return super().invoke(context)
        except BrokenPipeError:  # click would turn it into exit code 1, which means a wrong request
            _silence_stdout()
            return _PIPE_CLOSED


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(VERSION, "--version", prog_name="servedebug", message="%(prog)s %(version)s")
def cli() -> None:
    """Find out why a model server refuses a request, won't load a model, or gives a wrong answer.

    \b
    Exit codes: 0 fine, 1 the thing examined is wrong,
                2 wrong usage or an unreadable file,
                3 no usable answer from the server, 4 a bug in servedebug.
    """


def _silence_stdout() -> None:
    """Python flushes once more on its way out, and would report that failure too."""
    with suppress(OSError, ValueError, AttributeError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _wants_json(arguments: Sequence[str]) -> bool:
    return (
        "--json" in arguments or "--format=json" in arguments or ("--format", "json") in itertools.pairwise(arguments)
    )


def _invoke(arguments: Sequence[str], terminal: Terminal) -> int:
    try:
        code = int(cli.main(list(arguments), "servedebug", standalone_mode=False, obj=terminal) or 0)
        terminal.finish(code == Exit.OK)
        return code
    except click.exceptions.NoArgsIsHelpError as error:
        terminal.say(error.format_message())
        return Exit.USAGE
    except click.ClickException as error:
        context = getattr(error, "ctx", None)
        failure = (
            "usage",
            f"{error.format_message()} See `{context.command_path if context else 'servedebug'} --help`.",
            Exit.USAGE,
        )
    except ServedebugError as error:
        failure = (error.code, str(error), error.exit_code)
    except (MemoryError, RecursionError):
        failure = (
            "over-limit",
            "the input is too large or too deeply nested for this machine. Pass a part of it.",
            Exit.USAGE,
        )
    terminal.failure(*failure[:2])
    terminal.finish(False)
    return failure[2]


def run(arguments: Sequence[str]) -> int:
    for argument in arguments:
        remember_url(argument)  # so that not even an error about the arguments prints its password
    terminal = Terminal(_wants_json(arguments))
    progress.show_on_terminal()
    try:
        return _invoke(arguments, terminal)
    except (click.Abort, KeyboardInterrupt):
        return _INTERRUPTED
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (
            errno.EPIPE,
            errno.ENOSPC,
            errno.EDQUOT,
            errno.EFBIG,
            errno.EBADF,
        ):
            _silence_stdout()
            if error.errno == errno.EPIPE:
                return _PIPE_CLOSED
            help = "Send it to a file, or to /dev/null" if error.errno == errno.EBADF else "Free some space"
            terminal.say(f"error: can't write the output: {error.strerror}. {help}.")
            return Exit.USAGE
        if os.environ.get("SERVEDEBUG_TRACEBACK"):
            raise
        terminal.redirect(None)
        terminal.failure(
            "bug",
            f"servedebug has a bug ({type(error).__name__}). Set SERVEDEBUG_TRACEBACK=1 for the details, "
            "and report them.",
        )
        return Exit.BUG
