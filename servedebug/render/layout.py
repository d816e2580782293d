"""Tables and wrapped paragraphs."""

import textwrap
from collections.abc import Sequence

from servedebug.render.safety import inert

WIDTH = 100


def table(rows: Sequence[Sequence[object]], headers: Sequence[str], indent: int = 2) -> str:
    """Columns without a value in any row are left out."""
    used = [index for index in range(len(headers)) if any(row[index] for row in rows)]
    cells = [[inert(row[index] or "") for index in used] for row in (headers, *rows)]
    if all(cell.isascii() for row in cells for cell in row):
        widths = [max(map(len, column)) for column in zip(*cells)]
        lines = ["  ".join(map(str.ljust, row, widths)) for row in cells]
    else:  # tabulate knows how wide each character is, and takes a fifth of `describe`'s time to import
        from tabulate import simple_separated_format, tabulate

        lines = tabulate(cells, tablefmt=simple_separated_format("  "), disable_numparse=True).splitlines()
    return "\n".join(" " * indent + line.rstrip() for line in lines)


def labelled(label: str, text: str, indent: int = 2) -> str:
    first = f"{' ' * indent}{label}: "
    return textwrap.fill(
        inert(text),
        WIDTH,
        initial_indent=first,
        subsequent_indent=" " * len(first),
        break_long_words=False,
        break_on_hyphens=False,
    )


def number(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, (float, complex)) else str(value)
