"""Print the README's picture: what `make demo` shows on a terminal, as SVG."""

import os
import pty
import re
import subprocess
import sys
from contextlib import suppress
from html import escape
from pathlib import Path

ROOT = Path(__file__).parents[1]
ARGUMENTS = ["check", "fixtures/examples/bert_hf.json", "--spec", "fixtures/tfserving/models/bert_hf"]
COLUMNS = 100
CELL_WIDTH, LINE_HEIGHT, MARGIN = 8.5, 19, 16
COLOURS = {"31": "#ff7b72", "32": "#7ee787", "33": "#e3b341", "36": "#79c0ff", "2": "#8b949e"}


def on_a_terminal():
    ours, theirs = pty.openpty()
    environment = os.environ | {"COLUMNS": str(COLUMNS), "TERM": "xterm", "NO_COLOR": ""}
    command = [sys.executable, "-m", "servedebug", *ARGUMENTS]
    shown = b""
    with subprocess.Popen(command, cwd=ROOT, env=environment, stdout=theirs, stderr=theirs):
        os.close(theirs)
        with suppress(OSError):  # Linux raises this once the other end has closed
            while piece := os.read(ours, 4096):
                shown += piece
    os.close(ours)
    return shown.decode().splitlines()


def spans(line):
    """A line is plain text, and then each colour code with the text that it colours."""
    plain, *rest = re.split(r"\x1b\[([0-9;]+)m", line)
    yield escape(plain, quote=False)
    for style, text in zip(rest[::2], rest[1::2]):
        codes = style.split(";")
        weight = ' font-weight="bold"' if "1" in codes else ""
        fill = "".join(f' fill="{COLOURS[code]}"' for code in codes if code in COLOURS)
        yield f"<tspan{weight}{fill}>{escape(text, quote=False)}</tspan>"


def picture():
    lines = [f"$ servedebug {' '.join(ARGUMENTS)}", *on_a_terminal()]
    width, height = COLUMNS * CELL_WIDTH + 2 * MARGIN, len(lines) * LINE_HEIGHT + 2 * MARGIN
    texts = [
        f'<text x="{MARGIN}" y="{MARGIN - 5 + number * LINE_HEIGHT}" xml:space="preserve">{"".join(spans(line))}</text>'
        for number, line in enumerate(lines, 1)
    ]
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width:g} {height}" width="{width:g}">',
            '<rect width="100%" height="100%" rx="6" fill="#0d1117"/>',
            '<g font-family="Menlo, Consolas, DejaVu Sans Mono, monospace" font-size="14" fill="#e6edf3">',
            *texts,
            "</g></svg>\n",
        ]
    )


if __name__ == "__main__":
    print(picture(), end="")
