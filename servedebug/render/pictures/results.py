"""The picture of a result: a request's inputs, an answer's outputs, or both sides of a comparison."""

import base64
import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from math import prod

import numpy as np
from PIL import Image

from servedebug.check.report import Report
from servedebug.compare.result import Comparison, OutputComparison
from servedebug.core import dtypes
from servedebug.core.binary import as_bytes, image_format
from servedebug.core.errors import UsageError
from servedebug.core.extent import Extent
from servedebug.core.output import Output
from servedebug.core.result import Result
from servedebug.core.shapes import squeezed
from servedebug.core.shown import Pictured
from servedebug.core.text import plural, quote, shape_text
from servedebug.core.values import Array
from servedebug.formats.images.decoding import decode
from servedebug.render.pictures.colours import Ramp, extent_words
from servedebug.render.pictures.painters import SIDE, Bars, Masks, distance, painter_for
from servedebug.render.pictures.sheet import Section, Tile, sheet_of

MOST_TENSORS = 12
_MOST_SAMPLES, _MOST_COMPARED = 8, 3


def png_of(results: Sequence[Pictured]) -> bytes | None:
    """None where no result has a tensor to draw."""
    with np.errstate(all="ignore"):
        sections = list(islice(_sections(results), MOST_TENSORS + 1))
    if not sections:
        return None
    if len(sections) > MOST_TENSORS:
        sections[-1] = Section(f"Only the first {MOST_TENSORS} tensors are drawn.", [], [])
    file = io.BytesIO()
    sheet_of(sections).save(file, "PNG", compress_level=3)
    return file.getvalue()


def _sections(results: Sequence[Pictured]) -> Iterator[Section]:
    for place, result in enumerate(results):
        sections: Iterable[Section] = ()
        if isinstance(result, Report):
            sections = (_of_tensor(tensor, is_input=True) for tensor in _inputs(result))
        elif isinstance(result, Result):
            sections = (_of_tensor(output, is_input=False) for output in result.outputs)
        elif isinstance(result, Comparison):
            sections = _of_comparison(result)
        for section in sections:
            prefix = f"request {place + 1}: " if len(results) > 1 else ""
            yield section._replace(title=prefix + section.title)


def _inputs(report: Report) -> Iterator[Output]:
    """Each as the server reads it: in the type that it gets, and the shape that the request states."""
    for spec, tensor in report.rows:
        if tensor is None or tensor.values is None or tensor.values.ragged:
            continue
        natural = tensor.values.natural_dtype()
        dtype = tensor.dtype or (spec.dtype if spec else None)
        is_faulty = any(each.tensor == tensor.key and each.severity == "error" for each in report.findings)
        if dtype is None or not dtypes.is_known(dtype) or (is_faulty and natural == "bytes"):
            dtype = natural
        array = tensor.values.array(dtype)
        shapes = [shape for shape in (tensor.shape, tensor.values.shape) if shape and prod(shape) == array.size]
        yield Output(tensor.label, dtype, array.reshape(shapes[0] if shapes else -1))


def _of_tensor(tensor: Output, is_input: bool) -> Section:
    title = f"{tensor.name}: {tensor.dtype} {shape_text(tensor.shape)}"
    if not tensor.data.size:
        return Section(title, ["It holds no values."], [])
    if tensor.data.dtype.kind not in "biufc":
        return _of_texts(title, tensor.data)
    array = _real(tensor.data)
    extent = Extent.of(array)
    painter = painter_for(tensor.name, [array], [extent], is_input, _labels(tensor))
    samples = range(min(painter.count, _MOST_SAMPLES))
    tiles = [Tile(painter.tile(0, each), painter.label(0, each)) for each in samples]
    captions = [_joined(extent_words(extent, array.size), painter.caption(0))]
    if tensor.data.dtype.kind == "c":
        captions.append("These are the magnitudes of complex numbers.")
    if painter.count > len(tiles):
        captions.append(f"These are the first {len(tiles)} of {plural(painter.count, painter.noun)}.")
    return Section(title, captions, [tiles], painter.legend())


def _real(array: Array) -> Array:
    return np.abs(array) if array.dtype.kind == "c" else array


def _joined(*parts: str | None) -> str:
    return ", ".join(part for part in parts if part)


def _labels(output: Output) -> list[str]:
    """The classes' names, as far as the server or a ranking gave them."""
    if output.labels:
        return output.labels[0]
    known = {entry.position: entry.label or "" for row in (output.top or [])[:_MOST_SAMPLES] for entry in row}
    return [known.get(index, "") for index in range(max(known) + 1)] if any(known.values()) else []


def _of_texts(title: str, array: Array) -> Section:
    """Image files are decoded, as the model would. Other strings are quoted."""
    tiles, captions = [], []
    for place, value in enumerate(array.flat[:_MOST_SAMPLES]):
        if image := _image_in(as_bytes(value)):
            label = f"{place}: a file of {image.width} x {image.height}"
            image = image.convert("RGB")
            scale = SIDE / max(image.size)
            tiles.append(Tile(image.resize([max(round(side * scale), 1) for side in image.size]), label))
        else:
            captions.append(f"{place}: {quote(value, 100)}")
    if array.size > _MOST_SAMPLES:
        captions.append(f"These are the first {_MOST_SAMPLES} of {plural(array.size, 'value')}.")
    return Section(title, captions, [tiles] if tiles else [])


def _image_in(data: bytes) -> Image.Image | None:
    """A file's bytes, as they are or in either kind of base64."""
    with suppress(ValueError, UsageError):
        if image_format(data) is None:
            data = base64.urlsafe_b64decode(data + b"==")
        if image_format(data) is not None:
            return decode(data, "the image").image
    return None


def _of_comparison(comparison: Comparison) -> Iterator[Section]:
    """The outputs that differ come first."""
    for output in sorted(comparison.outputs, key=bool):
        if output.arrays is None:
            continue
        a, b = output.arrays
        are_numbers = all(side.dtype.kind in "biufc" for side in (a, b))
        if are_numbers and a.size and squeezed(a.shape) == squeezed(b.shape):
            yield _side_by_side(output, _real(a), _real(b.reshape(a.shape)), comparison)
        else:
            for side, array in zip("AB", (a, b)):
                dtype = array.dtype.name if array.dtype.kind in "biufc" else "bytes"
                section = _of_tensor(Output(f"{output.name} in {side}", dtype, array), comparison.of_inputs)
                if side == "B":
                    section.captions.append(f"It {_verdict(output)}")
                yield section


def _side_by_side(output: OutputComparison, a: Array, b: Array, comparison: Comparison) -> Section:
    extents = [Extent.of(a), Extent.of(b)]
    painter = painter_for(output.name, [a, b], extents, comparison.of_inputs, [])
    painter.differences = Ramp.for_differences(output.max_abs or 0.0)
    samples = [0]
    if painter.count > 1:
        gaps = [np.nan_to_num(distance(*pair).max(), nan=np.inf) for pair in zip(*painter.sides)]
        samples = sorted(np.argsort(np.negative(gaps), kind="stable")[:_MOST_COMPARED].tolist())

    rows = []
    for sample in samples:
        tiles = [
            Tile(painter.tile(side, sample), _joined(name, painter.label(side, sample)))
            for side, name in enumerate("AB")
        ]
        rows.append([*tiles, Tile(painter.difference(sample), "difference")])
    sources = comparison.a, comparison.b or comparison.a
    captions = [
        f"{name} is {source}: {_joined(extent_words(extents[side], a.size), painter.caption(side))}"
        for side, (name, source) in enumerate(zip("AB", sources))
    ]
    if painter.count > len(rows):
        captions.append(f"These are the {len(rows)} that differ most, of {plural(painter.count, painter.noun)}.")
    legend = painter.legend()
    if not isinstance(painter, (Masks, Bars)):
        legend += painter.differences.legend("difference: ")
    title = f"{output.name} {shape_text(a.shape)} {_verdict(output)}"
    return Section(title, captions, rows, legend)


def _verdict(output: OutputComparison) -> str:
    return f"{'agrees' if output.ok else 'differs'}: {output.message}"
