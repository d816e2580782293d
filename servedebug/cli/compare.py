from contextlib import ExitStack
from typing import Any

import click

from servedebug.cli.help import Command
from servedebug.cli.options import (
    FILE,
    group,
    output_options,
    pass_terminal,
    payload_options,
    picture_option,
    start,
    target_options,
    two_server_options,
)
from servedebug.cli.running import run_options
from servedebug.cli.terminal import Terminal
from servedebug.core.errors import Exit

CRITERIA = ("rtol", "atol", "min_cosine", "same_top", "output")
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
    from servedebug.compare.api import Subject, criteria_of, sides_of
    from servedebug.compare.comparing import Question, comparisons
    from servedebug.compare.traces import of_traces
    from servedebug.core.options import Options
    from servedebug.formats.images.drawing import drawing
    from servedebug.render.comparison import comparison_text

    start(terminal, arguments)
    criteria = criteria_of(*(arguments.pop(name) for name in CRITERIA))
    old, new = (
        Subject(given, *(arguments.pop(f"{side}_{name}") for name in ("version", "token", "headers")))
        for side, given in (("old", a), ("new", b))
    )
    run, find_cause = arguments.pop("run"), arguments.pop("find_cause")
    picture = arguments.pop("picture")
    options = Options(**arguments)

    code = Exit.OK
    with drawing(picture, terminal.say) as draw, ExitStack() as resources:
        if (traced := of_traces(a, b, criteria)) is not None:
            results = iter([traced])
        else:
            question = Question(*sides_of(old, new, options, run, resources), criteria, None, find_cause, terminal.say)
            if paths or options.inputs or options.set:
                question = question._replace(read_payloads=lambda pipeline: pipeline.payloads_in(*paths))
            results = comparisons(question)
        for place, comparison in enumerate(map(draw, results)):
            if terminal.json:
                terminal.document(comparison.to_dict())
            else:
                separator = "\n" if place else ""
                terminal.result(separator + comparison_text(comparison))
            if not comparison.ok:
                code = Exit.WRONG
    return code
