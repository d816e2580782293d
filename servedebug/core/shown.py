"""How a result becomes text, though results know nothing of `render`."""

from pkgutil import resolve_name
from typing import ClassVar

_RENDER = "servedebug.render"
_MOST_LINES, _LONGEST_LINE = 40, 300


class Shown:
    """`str()` is what the command prints, with its advice in Python's terms.

    The renderer is named, and is imported only when a result is printed."""

    renderer: ClassVar[str]  # a function of `render`, as "module:function"

    def __bool__(self) -> bool:
        """A result that has `ok` is true only when it is ok, so that `assert result` can fail."""
        return bool(getattr(self, "ok", True))

    def __str__(self) -> str:
        safety = resolve_name(f"{_RENDER}.safety")
        with safety.in_pythons_terms():
            return str(safety.plain_text(resolve_name(f"{_RENDER}.{self.renderer}")(self)))

    def __repr__(self) -> str:
        """The same, cut to what fits a notebook's cell."""
        lines = str(self).splitlines()
        shown = [line[:_LONGEST_LINE] for line in lines[:_MOST_LINES]]
        if len(lines) > _MOST_LINES:
            shown.append(f"... and {len(lines) - _MOST_LINES:,} more lines, which print() shows")
        return "\n".join(shown)
