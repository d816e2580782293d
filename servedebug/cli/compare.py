from contextlib import ExitStack
from typing import Any

import click

from servedebug.cli.help import Command
from servedebug.cli.options import FILE, output_options, pass_terminal, payload_options, start, target_options
from servedebug.cli.terminal import Terminal
from servedebug.core.errors import Exit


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
@click.option("--rtol", type=float, metavar="X", help="The difference allowed, relative to A. [default: by type]")
@click.option("--atol", type=float, metavar="X", help="The difference allowed beside that. [default: by type]")
@click.option("--output", multiple=True, metavar="NAME", help="Compare only this output; may be repeated.")
@click.option("--run", is_flag=True, help="Run a side that is an ONNX file or a SavedModel, here.")
@click.option("--find-cause", is_flag=True, help="Try the usual preprocessing mistakes on B, in at most 50 requests.")
@click.option("--old-version", metavar="VERSION", help="The version of A.")
@click.option("--new-version", metavar="VERSION", help="The version of B.")
@target_options
@payload_options
@output_options(file=False)
@pass_terminal
def command(terminal: Terminal, /, a: str, b: str | None, paths: tuple[str, ...], **arguments: Any) -> int:
    """Compare B's answers with A's. It exits 1 if an output differs.

    Each is a saved answer (a response, .npy or .npz), a served model's URL or name, or with --run, a model on disk.
    Without B, the model is compared with itself: twice, and a batch against its rows.
    """
    from servedebug.compare.api import criteria_of, sides_of
    from servedebug.compare.comparing import Question, comparisons
    from servedebug.core.options import Options
    from servedebug.render.comparison import comparison_text

    start(terminal, arguments)
    criteria = criteria_of(*(arguments.pop(name) for name in ("rtol", "atol", "output")))
    versions = arguments.pop("old_version"), arguments.pop("new_version")
    run, find_cause = arguments.pop("run"), arguments.pop("find_cause")
    options = Options(**arguments)

    code = Exit.OK
    with ExitStack() as resources:
        question = Question(*sides_of((a, b), versions, options, run, resources), criteria, None, find_cause)
        question = question._replace(say=terminal.say)
        if paths or options.inputs or options.set:
            question = question._replace(read_payloads=lambda pipeline: pipeline.payloads_in(*paths))
        for place, comparison in enumerate(comparisons(question)):
            if terminal.json:
                terminal.document(comparison.to_dict())
            else:
                separator = "\n" if place else ""
                terminal.result(separator + comparison_text(comparison))
            if not comparison.ok:
                code = Exit.WRONG
    return code
