"""The options of the commands that read a request. The other commands start sooner without their imports."""

from collections.abc import Sequence

import click

from servedebug.cli.options import FILE, group, ignore_option
from servedebug.core.options import Typed
from servedebug.core.pixels import FITS
from servedebug.inputs.readers import FORMS


def _assignments(context: click.Context, parameter: click.Parameter, values: Sequence[str]) -> dict[str, Typed]:
    assigned: dict[str, Typed] = {}
    for text in values:
        name, equals, value = text.partition("=")
        if not (name and equals):
            raise click.BadParameter(f"write it as {parameter.metavar}.")
        if name in assigned:
            raise click.BadParameter(f"{name} is given twice. For several values, write a JSON list.")
        assigned[name] = Typed(value)
    return assigned


payload_options = group(
    click.option(
        "--input",
        "inputs",
        multiple=True,
        metavar="NAME=FILE",
        help="An input from an array or image file; may be repeated.",
    ),
    click.option(
        "--input-format",
        type=click.Choice(list(FORMS)),
        metavar="FORMAT",
        help=f"One of {', '.join(FORMS)}.",
    ),
    click.option(
        "--set",
        multiple=True,
        callback=_assignments,
        metavar="NAME=VALUE",
        help="An input's value, or a JSON list of them; may be repeated.",
    ),
    click.option(
        "--parameter",
        multiple=True,
        callback=_assignments,
        metavar="KEY=VALUE",
        help="A request parameter, such as sequence_id=7; may be repeated.",
    ),
    click.option("--columns", metavar="A,B,C", help="A table's columns to use, by name or position, in this order."),
    click.option("--no-header", is_flag=True, help="A table's first row is data."),
    click.option("--lines", metavar="2-5,8-", help="The lines of a CSV file that hold the rows to use."),
    click.option(
        "--quotes",
        type=click.Choice(["csv", "text"]),
        help="Whether a table's quotes enclose cells, or are part of the text.",
    ),
    click.option("--charset", metavar="CODEC", help="A text file's encoding, such as cp1251 or gbk."),
    click.option(
        "--normalize",
        metavar="SCALING",
        help="A photo's values: none (0 to 255), unit (0 to 1), symmetric (-1 to 1), imagenet, or M1,M2,M3/S1,S2,S3.",
    ),
    click.option("--fit", type=click.Choice(FITS), help="How a photo gets the model's size. [default: stretch]"),
    click.option("--bgr", is_flag=True, help="Send a photo's channels as blue, green, red."),
    click.option("--background", metavar="COLOUR", help="What is behind a picture's transparent parts, such as white."),
    click.option("--no-model", is_flag=True, help="Check only what needs no signature."),
    click.option("--schema", type=FILE, help="A Merlin schema, to check list lengths and id ranges."),
    ignore_option,
)
