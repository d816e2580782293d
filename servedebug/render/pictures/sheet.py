"""The page that tiles are laid out on, with their titles, captions and legends."""

from functools import cache
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont

from servedebug.render.safety import inert, plain_text

Colour = tuple[int, int, int]
INK, FAINT, PAPER, RULE = (25, 25, 25), (95, 95, 95), (255, 255, 255), (190, 190, 190)
_MARGIN, _GAP, _LINE, _SWATCH = 16, 12, 18, 12
_NARROWEST, _WIDEST = 480, 1000  # pixels, inside the margins


class Tile(NamedTuple):
    image: Image.Image
    label: str = ""


class Section(NamedTuple):
    """One tensor. Each row of tiles starts on a new line, and goes on below if it is too wide."""

    title: str
    captions: list[str]
    rows: list[list[Tile]]
    legend: tuple[tuple[Colour, str], ...] = ()


@cache
def font(size: int = 13) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """Pillow's own font, so that the picture is the same on every machine."""
    return ImageFont.load_default(size)


def drawable(text: str) -> str:
    """One line without credentials. The font has little beyond ASCII, so other letters are written as escapes."""
    return plain_text(inert(text)).encode("ascii", "backslashreplace").decode()


def fitted(text: str, pixels: float, size: int = 13) -> str:
    """The text, cut to a width."""
    text = drawable(text[:300])
    if font(size).getlength(text) <= pixels:
        return text
    while text and font(size).getlength(f"{text}...") > pixels:
        text = text[: len(text) * 9 // 10]
    return f"{text}..."


class _Sheet:
    """Collects what to draw from top to bottom, since the height is only known at the end."""

    def __init__(self, width: int) -> None:
        self.width, self.y = width, 0
        self.texts: list[tuple[int, int, str, int, Colour]] = []
        self.images: list[tuple[int, int, Image.Image]] = []

    def paragraph(self, text: str, size: int = 13, colour: Colour = FAINT) -> None:
        lines = [""]
        for word in drawable(text[:600]).split():
            if lines[-1] and font(size).getlength(f"{lines[-1]} {word}") > self.width:
                lines.append("")
            lines[-1] = f"{lines[-1]} {word}".lstrip()
        for line in lines:
            self.texts.append((0, self.y, fitted(line, self.width, size), size, colour))
            self.y += size + 5

    def tiles(self, row: list[Tile]) -> None:
        x = tallest = 0
        self.y += _GAP // 2
        for image, label in row:
            if x and x + image.width > self.width:
                x, self.y, tallest = 0, self.y + tallest + _GAP // 2, 0
            above = _LINE if label else 0
            self.texts.append((x, self.y, fitted(label, image.width + _GAP / 2), 13, INK))
            self.images.append((x, self.y + above, image))
            x, tallest = x + image.width + _GAP, max(tallest, image.height + above)
        self.y += tallest

    def legend(self, entries: tuple[tuple[Colour, str], ...]) -> None:
        x = 0
        self.y += _GAP // 2
        for colour, words in entries:
            words = fitted(words, _NARROWEST / 2)
            length = _SWATCH + 5 + int(font().getlength(words))
            if x and x + length > self.width:
                x, self.y = 0, self.y + _LINE
            self.images.append((x, self.y + 2, Image.new("RGB", (_SWATCH, _SWATCH), colour)))
            self.texts.append((x + _SWATCH + 5, self.y, words, 13, INK))
            x += length + _GAP
        self.y += _LINE

    def finished(self) -> Image.Image:
        page = Image.new("RGB", (self.width + 2 * _MARGIN, self.y + 2 * _MARGIN), PAPER)
        draw = ImageDraw.Draw(page)
        for x, y, image in self.images:
            left, top = x + _MARGIN, y + _MARGIN
            # The frame shows where a white or constant tensor ends.
            draw.rectangle((left - 1, top - 1, left + image.width, top + image.height), outline=RULE)
            page.paste(image, (left, top))
        for x, y, text, size, colour in self.texts:
            draw.text((x + _MARGIN, y + _MARGIN), text, colour, font(size))
        return page


def sheet_of(sections: list[Section]) -> Image.Image:
    rows = [row for section in sections for row in section.rows]
    widest = max((sum(tile.image.width + _GAP for tile in row) - _GAP for row in rows), default=0)
    sheet = _Sheet(min(max(widest, _NARROWEST), _WIDEST))
    for place, section in enumerate(sections):
        sheet.y += 2 * _GAP if place else 0
        sheet.paragraph(section.title, 16, INK)
        for caption in section.captions:
            sheet.paragraph(caption)
        for row in section.rows:
            sheet.tiles(row)
        if section.legend:
            sheet.legend(section.legend)
    return sheet.finished()
