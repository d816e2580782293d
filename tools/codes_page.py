"""Print docs/codes.md from the catalogue."""

from servedebug.core.advice import for_command_line
from servedebug.core.catalogue import CODES

INTRODUCTION = """# Finding codes

<!-- Generated from servedebug/core/catalogue.py by `make docs`. -->

A code names an observed fact, and is the same on every server. Codes are added, and never renamed or
removed. A finding's severity depends on what that server does about it. `servedebug explain CODE` prints an
entry, and `--ignore CODE` drops its findings.

| Code | Meaning | What to know |
|---|---|---|
"""


def page() -> str:
    rows = (f"| `{name}` | {code.summary} | {code.advice} |\n" for name, code in CODES.items())
    return INTRODUCTION + for_command_line("".join(rows))


if __name__ == "__main__":
    print(page(), end="")
