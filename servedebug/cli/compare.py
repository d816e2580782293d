from typing import TYPE_CHECKING, Any

import click

from servedebug.cli.help import Command
from servedebug.cli.options import (
    FILE,
    group,
    output_options,
    pass_terminal,
    picture_option,
    start,
    target_options,
    two_server_options,
)
from servedebug.cli.payloads import payload_options
from servedebug.cli.running import run_options
from servedebug.cli.terminal import Terminal
from servedebug.core.errors import Exit
from servedebug.core.payload import Paths

if TYPE_CHECKING:
    from servedebug.compare.result import Comparison

criteria_options = group(
    click.option("--rtol", type=float, metavar="X", help="The difference allowed, relative to A. [default: by type]"),
    click.option("--atol", type=float, metavar="X", help="The difference allowed beside that. [default: by type]"),
    click.option("--min-cosine", type=float, metavar="X", help="Instead, each row's cosine must be at least X."),
    click.option("--same-top", type=int, metavar="K", help="Instead, each row must have the same K best, in order."),
    click.option("--output", multiple=True, metavar="NAME", help="Compare only this output; may be repeated."),
)


@click.command(
    "compare",
    cls=Command,
    short_help="Say whether two answers agree, and if not, why.",
    examples=(
        "servedebug compare model.onnx resnet --run --payload cat.npy",
        "servedebug compare expected.npy resnet --payload cat.npy --find-cause",
        "servedebug compare resnet",
    ),
)
@click.argument("a", type=FILE)
@click.argument("b", type=FILE, required=False)
@click.option("--payload", "paths", type=FILE, multiple=True, help="A request, in any form; may be repeated.")
@criteria_options
@run_options("Run a side that is a model on disk, here.")
@click.option("--find-cause", is_flag=True, help="Try the usual preprocessing mistakes on B, in at most 50 requests.")
@click.option("--old-version", metavar="VERSION", help="The version of A.")
@click.option("--new-version", metavar="VERSION", help="The version of B.")
@target_options
@two_server_options
@payload_options
@output_options(file=False)
@picture_option
@pass_terminal
def command(terminal: Terminal, /, a: str, b: str | None, paths: tuple[str, ...], **arguments: Any) -> int:
    """Compare B's answers with A's. It exits 1 if an output differs.

    Each is a saved answer or request, a .npy or .npz, a served model's URL or name, or with --run, a model on disk.
    Without B, the model is compared with itself: twice, and a batch against its rows. Two folders from `trace --save`
    are compared step by step.
    """
    from servedebug.compare.api import compare
    from servedebug.render.comparison import comparison_text

    start(terminal, arguments)
    gap = ""

    def show(comparison: "Comparison") -> None:
        nonlocal gap
        if terminal.json:
            terminal.document(comparison.to_dict())
        else:
            terminal.result(gap + comparison_text(comparison))
        gap = "\n"

    result = compare(a, b, payload=Paths(paths) if paths else None, on_result=show, say=terminal.say, **arguments)
    return Exit.OK if result.ok else Exit.WRONG
