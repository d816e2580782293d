"""How a result becomes text, though results know nothing of `render`."""

from collections.abc import Sequence
from pkgutil import resolve_name
from typing import ClassVar

from servedebug.core.advice import either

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
        with resolve_name(f"{_RENDER}.safety").in_pythons_terms():
            return self._text()

    def _text(self) -> str:
        return str(resolve_name(f"{_RENDER}.safety").plain_text(resolve_name(f"{_RENDER}.{self.renderer}")(self)))

    def __repr__(self) -> str:
        """The same, cut to what fits a notebook's cell."""
        lines = str(self).splitlines()
        shown = [line[:_LONGEST_LINE] for line in lines[:_MOST_LINES]]
        if len(lines) > _MOST_LINES:
            shown.append(f"... and {len(lines) - _MOST_LINES:,} more lines, which print() shows")
        return "\n".join(shown)


def quoted_in_error(result: Shown) -> str:
    """A result's text, for an error that a user of the command line may read as well."""
    return either(result._text(), str(result))


class Pictured(Shown):
    """A result with tensors. A notebook shows its text, and the picture that `picture=` would write."""

    def to_png(self) -> bytes | None:
        """One labelled picture of its tensors, or None if it has none."""
        return png_of([self])

    def _repr_png_(self) -> bytes | None:
        return self.to_png()

    def _repr_html_(self) -> str:
        from base64 import b64encode
        from html import escape

        text, png = f"<pre>{escape(repr(self))}</pre>", self.to_png()
        if png is None:
            return text
        return f'{text}<img alt="The tensors" src="data:image/png;base64,{b64encode(png).decode()}">'


def png_of(results: Sequence[Pictured]) -> bytes | None:
    png: bytes | None = resolve_name(f"{_RENDER}.pictures.results:png_of")(results)
    return png
