"""--picture, and what a notebook shows."""

import io

import numpy as np
import pytest
from PIL import Image

import servedebug
from servedebug.core.extent import Extent
from servedebug.render.pictures.colours import BLUE, NOT_FINITE, RED, class_colour
from servedebug.render.pictures.painters import SIDE, painter_for
from tests.support.cli import cli
from tests.support.mocks import answering
from tests.support.pictures import SCALINGS, model_taking, photo_path, pixels_of
from tests.support.servers import SAVED_MODELS

CAT = pixels_of("chelsea.png", SIDE)


def pixels_in(png):
    return np.asarray(Image.open(io.BytesIO(png)).convert("RGB"))


def shows(png, picture):
    """Whether the PNG holds this picture, pixel for pixel."""
    sheet = pixels_in(png).astype(int)
    height, width, _ = picture.shape
    corners = np.argwhere(np.abs(sheet[:-height, :-width] - picture[0, 0]).max(axis=2) <= 1)
    return any(np.abs(sheet[y : y + height, x : x + width] - picture).max() <= 1 for y, x in corners[:2000])


def count_of(colour, png):
    return int((pixels_in(png) == colour).all(axis=2).sum())


def checked(image):
    return servedebug.check(image, spec=model_taking(image=("float32", (-1, *image.shape[1:])))).to_png()


def answer(**arrays):
    return servedebug.Result([servedebug.Output(name, array.dtype.name, array) for name, array in arrays.items()])


@pytest.mark.parametrize("scaling", SCALINGS)
def test_a_right_photo_looks_right_whatever_its_scaling_and_layout(scaling):
    image = SCALINGS[scaling](CAT)[None]
    assert shows(checked(image), CAT) and shows(checked(image.transpose(0, 3, 1, 2)), CAT)


def test_a_scrambled_or_bgr_photo_looks_as_the_model_gets_it():
    scrambled, reversed_ = CAT.reshape(1, 3, SIDE, SIDE), CAT[None, ..., ::-1]
    assert shows(checked(scrambled / 255), scrambled[0].transpose(1, 2, 0)) and not shows(checked(scrambled), CAT)
    assert shows(checked(reversed_ / 255), reversed_[0]) and not shows(checked(reversed_ / 255), CAT)


def test_each_picture_of_a_batch_and_an_image_file_are_drawn():
    png = checked(np.stack([CAT, CAT[::-1]]))
    assert shows(png, CAT) and shows(png, CAT[::-1])
    file = io.BytesIO()
    Image.fromarray(CAT.astype(np.uint8)).save(file, "PNG")
    assert shows(answer(file=np.array([file.getvalue()], object)).to_png(), CAT)


def test_a_mask_has_a_colour_for_each_class_as_do_its_scores():
    mask = np.zeros((1, SIDE, SIDE), np.int64)
    mask[0, :100, :50] = 7
    for array in (mask, np.eye(8, dtype=np.float32)[mask].transpose(0, 3, 1, 2)):
        assert 5000 < count_of(class_colour(7), answer(output=array).to_png()) < 5200  # The legend has it too.


def test_one_nan_among_millions_shows():
    values = np.random.default_rng(0).standard_normal((5000, 384), np.float32)
    assert count_of(NOT_FINITE, answer(output=values).to_png()) == 0
    values[1234, 77] = np.nan
    assert count_of(NOT_FINITE, answer(output=values).to_png()) > 12 * 12  # That many are the legend's.


def test_a_comparison_shows_both_sides_and_where_they_differ():
    spoiled = CAT.copy()
    spoiled[10:40, 10:50, 0] += 20
    png = servedebug.compare(CAT[None], spoiled[None]).to_png()
    assert shows(png, CAT) and shows(png, spoiled) and count_of(RED, png) == 30 * 40 + 12 * 12
    png = servedebug.compare(CAT[None], CAT.transpose(2, 0, 1)[None, ::-1]).to_png()
    assert shows(png, CAT) and shows(png, CAT[..., ::-1])


SHAPES = [(), (0, 3), (1,), (5,), (40,), (3, 1), (2, 50), (9, 9), (1, 1, 1, 1), (3, 3, 3), (2, 1, 9, 9), (2, 9, 9, 3)]
SHAPES += [(3, 9, 12), (2, 4, 9, 9), (1, 9, 9, 20), (1, 3, 2, 700), (2, 2, 3, 8, 8), (2, 2, 2, 2, 2, 2)]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_any_tensor_can_be_drawn_and_compared(shape):
    noise = np.random.default_rng(0).standard_normal(shape)
    fillings = [noise * 1e307, noise > 0, noise + 1j, noise * 0, np.float16(noise * np.nan), np.int8(noise * 40)]
    for values in map(np.asarray, fillings):
        assert answer(mask=values).to_png().startswith(b"\x89PNG")
        assert servedebug.compare(values, np.asarray(noise)).to_png().startswith(b"\x89PNG")


def test_each_command_writes_it_whatever_the_verdict(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", CAT[None])
    np.save("b.npy", CAT[None, ..., ::-1])
    spec = ("--spec", SAVED_MODELS / "keras_mlp")
    with answering(lambda call: (200, {}, b'{"predictions": [[0.2, 0.3, 0.5]]}')) as server:
        commands = [
            (["check", "a.npy", *spec], 1),
            (["decode", "a.npy"], 0),
            (["compare", "a.npy", "b.npy", "--json"], 1),
            (["send", "--set", "features=[1,2,3,4]", *spec, "--url", server.url], 0),
        ]
        for arguments, code in commands:
            assert cli(*arguments, "--picture", f"{arguments[0]}.png").code == code
        sent = len(server.calls)
        assert cli(*commands[3][0], "--picture", "scores.jpg").code == 2 and len(server.calls) == sent
    assert [shows((tmp_path / f"{each[0]}.png").read_bytes(), CAT) for each, _ in commands] == [True] * 3 + [False]
    assert (
        servedebug.decode("a.npy", picture=tmp_path / "python.png").to_png() == (tmp_path / "python.png").read_bytes()
    )


def test_it_never_replaces_an_input_or_draws_an_error(tmp_path, write):
    photo = write("cat.png", photo_path("chelsea.png").read_bytes())
    spec = model_taking(image=("uint8", (-1, 8, 8, 3)))
    with pytest.raises(servedebug.UsageError, match="one of the inputs"):
        servedebug.check(photo, spec=spec, picture=photo)
    done = cli("decode", write("failed.json", '{"error": "out of memory"}'), "--picture", photo)
    assert done.code == 1 and "no tensor to draw" in done.err
    assert photo.read_bytes() == photo_path("chelsea.png").read_bytes()


def test_a_notebook_gets_the_table_as_text_and_the_picture():
    html = answer(**{"<script>": np.float32([[1, 2]])})._repr_html_()
    assert "&lt;script&gt;" in html and "<script>" not in html and 'src="data:image/png;base64,' in html
    assert "<img" not in servedebug.decode('{"error": "out of memory"}')._repr_html_()


@pytest.mark.parametrize(("peak", "colour"), [(9, RED), (-9, BLUE)])
def test_a_lone_peak_shows_in_a_heat_map_that_is_wider_than_its_tile(peak, colour):
    quiet = np.zeros((84, 8400), np.float32)
    quiet[0, 0] = -peak
    loud = quiet.copy()
    loud[41, 4001] = peak
    assert count_of(colour, answer(hidden=loud).to_png()) > count_of(colour, answer(hidden=quiet).to_png())


def test_each_picture_of_a_batch_has_its_own_range():
    batch = np.float32([CAT > 99, (CAT > 99) * 255])
    painter = painter_for("image", [batch], [Extent.of(batch)], True, [])
    assert [painter.label(0, each) for each in (0, 1)] == ["picture 0: 0 to 1", "picture 1: 0 to 255"]
