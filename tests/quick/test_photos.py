"""Photos as payloads: what is in the request that `fix` makes of them."""

import io
import json
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

import servedebug
from tests.support.cli import cli
from tests.support.pictures import DEVIATION, MEAN, model_taking

PIXELS = np.random.default_rng(0).integers(0, 256, (8, 12, 3), np.uint8)
PHOTO = Image.fromarray(PIXELS)
PLANES = PIXELS.transpose(2, 0, 1)


def saved(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def sent(payload, dtype, shape, **options):
    """The tensor in the request, and the notes."""
    prepared = servedebug.fix(payload, spec=model_taking(image=(dtype, shape)), **options)
    (tensor,) = json.loads(prepared.body)["inputs"]
    notes = " ".join(finding.message for finding in prepared.report.findings)
    return np.reshape(tensor["data"], tensor["shape"]), notes


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((-1, 3, 8, 12), PLANES[None]),
        ((1, 8, 12, 3), PIXELS[None]),
        ((3, 8, 12), PLANES),
        ((-1, -1, 3), PIXELS),
        ((-1, 3, 8, -1), PLANES[None]),
        ((-1, 8, 12, 1), np.asarray(PHOTO.convert("L"))[None, ..., None]),
        ((-1, 8, 12), np.asarray(PHOTO.convert("L"))[None]),
        ((-1, 8, 12, 4), np.asarray(PHOTO.convert("RGBA"))[None]),
    ],
)
def test_the_signature_gives_the_layout(shape, expected):
    assert np.array_equal(sent(PHOTO, "uint8", shape)[0], expected)


@pytest.mark.parametrize(
    ("normalize", "expected"),
    [
        ("none", PIXELS),
        ("unit", PIXELS / 255),
        ("symmetric", PIXELS / 127.5 - 1),
        ("imagenet", (PIXELS / 255 - MEAN) / DEVIATION),
        ("0.1,0.2,0.3/0.5,0.25,1", (PIXELS / 255 - [0.1, 0.2, 0.3]) / [0.5, 0.25, 1]),
    ],
)
def test_scaling_is_by_colour_whatever_the_order(normalize, expected):
    assert np.allclose(sent(PHOTO, "float32", (8, 12, 3), normalize=normalize)[0], expected, atol=1e-5)
    flipped, notes = sent(PHOTO, "float32", (8, 12, 3), normalize=normalize, bgr=True)
    assert np.allclose(flipped, expected[..., ::-1], atol=1e-5) and "BGR" in notes


def test_fits():
    assert np.array_equal(sent(PHOTO, "uint8", (8, 8, 3), fit="crop")[0], PIXELS[:, 2:10])
    assert np.array_equal(sent(PHOTO, "uint8", (12, 12, 3), fit="pad")[0], np.pad(PIXELS, ((2, 2), (0, 0), (0, 0))))
    stretched, notes = sent(PHOTO, "uint8", (5, 6, 3))
    assert np.array_equal(stretched, PHOTO.resize((6, 5), Image.Resampling.BILINEAR)) and "stretched" in notes
    assert sent(Image.new("RGB", (900, 1)), "uint8", (8, 8, 3), fit="pad")[0].shape == (8, 8, 3)


@pytest.mark.parametrize("as_object", [False, True])
def test_a_photo_is_turned_upright(write, as_object):
    tags = Image.Exif()
    tags[0x0112] = 6
    path = write("phone.png", saved(PHOTO.transpose(Image.Transpose.ROTATE_90), exif=tags))
    with Image.open(path) as image:
        tensor, notes = sent(image if as_object else path, "uint8", (-1, -1, 3))
    assert np.array_equal(tensor, PIXELS) and "upright" in notes


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (saved(Image.new("L", (4, 4), 200)), "from grey to RGB"),
        (saved(Image.new("RGBA", (4, 4), (200, 200, 200, 255))), "from RGBA to RGB"),
        (saved(Image.fromarray(np.full((4, 4), 200 * 257, np.uint16))), "16 bits"),
        (saved(Image.new("CMYK", (4, 4), (55, 55, 55, 0)), "TIFF"), "from CMYK to RGB"),
    ],
    ids=["grey", "alpha", "deep", "cmyk"],
)
def test_other_kinds_of_file_keep_their_colour_and_say_what_changed(write, content, said):
    tensor, notes = sent(write("upload", content), "uint8", (-1, -1, 3))
    assert (tensor == 200).all() and said in notes


@pytest.mark.parametrize("kind", ["GIF", "WEBP", "PNG"])
def test_an_animation_is_not_cut_to_its_first_frame(kind, write):
    frames = saved(Image.new("L", (4, 4), 200), kind, save_all=True, append_images=[Image.new("L", (4, 4))])
    with pytest.raises(servedebug.UsageError, match="several frames"):
        sent(write("upload", frames), "uint8", (-1, -1, 3))


def test_a_drawing_on_a_transparent_ground_needs_its_background(write):
    drawing = Image.new("RGBA", (4, 4))
    drawing.putpixel((0, 0), (0, 0, 0, 255))
    path = write("digit.png", saved(drawing))
    with pytest.raises(servedebug.UsageError, match="background="):
        sent(path, "uint8", (4, 4, 3))
    tensor, _ = sent(path, "uint8", (4, 4, 3), background="white")
    assert tensor[0, 0].tolist() == [0, 0, 0] and (tensor[1:] == 255).all()


def test_sixteen_bits_are_kept_or_refused(write):
    depths = np.arange(1000, 1016, dtype=np.uint16).reshape(4, 4)
    path = write("depth.png", saved(Image.fromarray(depths)))
    assert (sent(path, "uint16", (4, 4, 1))[0][..., 0] == depths).all()
    assert (sent(path, "float32", (4, 4, 3), normalize="none")[0][..., 2] == depths).all()
    assert np.allclose(sent(path, "float32", (4, 4, 1), normalize="unit")[0][..., 0], depths / 65535)
    with pytest.raises(servedebug.UsageError, match="16 bits a pixel"):
        sent(path, "uint8", (4, 4, 1))


def test_sixteen_bits_a_colour_are_refused(write):
    def chunk(kind, content):
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 1, 1, 16, 2, 0, 0, 0))
    content = b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(bytes(range(7)))) + chunk(b"IEND", b"")
    with pytest.raises(servedebug.UsageError, match="16 bits a colour"):
        sent(write("scan.png", content), "float32", (1, 1, 3), normalize="unit")


def test_several_photos_make_a_batch_in_their_order(write):
    black = write("black.png", saved(Image.new("RGB", (30, 30))))
    tensor, _ = sent({"image": [black, PHOTO]}, "uint8", (-1, 8, 12, 3))
    assert np.array_equal(tensor, [PIXELS * 0, PIXELS])


def test_a_model_that_decodes_gets_the_files_own_bytes(write):
    content = saved(PHOTO, "JPEG")
    path = write("photo.jpg", content)
    assert bytes(sent(path, "uint8", (-1,))[0].tolist()) == content
    assert servedebug.fix(path, spec=model_taking(image=("bytes", (-1,)))).body.endswith(content)


def claiming(width, height):
    """A PNG whose header has this size."""
    content = saved(PHOTO)
    header = b"IHDR" + struct.pack(">II", width, height) + content[24:29]
    return content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]


FLOATS = ("float32", (-1, 3, 8, 8))


@pytest.mark.parametrize(
    ("content", "takes", "flags", "said"),
    [
        (saved(PHOTO), FLOATS, "", "none (0 to 255), unit (0 to 1), symmetric (-1 to 1), imagenet"),
        (saved(PHOTO), FLOATS, "--normalize 0.5", "doesn't take"),
        (saved(PHOTO), FLOATS, "--normalize 1,1,1/0,1,1", "above 0"),
        (saved(PHOTO), FLOATS, "--normalize 123,117,104/58,57,57", "Divide each of them by 255"),
        (saved(PHOTO), ("float32", (-1, 1, 8, 8)), "--normalize imagenet", "takes 1 channel"),
        (saved(PHOTO), ("uint8", (-1, 3, 8, 8)), "--normalize unit", "Drop --normalize"),
        (saved(PHOTO), ("float32", (-1, 4)), "--normalize unit", "doesn't show where"),
        (saved(PHOTO, "JPEG")[:-90], FLOATS, "--normalize unit", "damaged"),
        (b"<html>Not found</html>", FLOATS, "--normalize unit", "damaged"),
        (saved(Image.new("LAB", (4, 4)), "TIFF"), FLOATS, "--normalize unit", "Save it as RGB"),
        (claiming(9_000, 9_000), FLOATS, "--normalize unit", "over the limit"),
        (claiming(60_000, 60_000), FLOATS, "--normalize unit", "too many pixels"),
    ],
    ids=range(12),
)
def test_refusals(write, content, takes, flags, said):
    spec = write("model.json", json.dumps(model_taking(image=takes).to_dict()))
    done = cli("check", write("photo.jpg", content), "--spec", spec, *flags.split())
    assert done.code == 2 and said in done.err


def test_the_options_are_not_ignored_without_a_photo():
    with pytest.raises(servedebug.UsageError, match="are for photos"):
        servedebug.check(PIXELS, spec=model_taking(image=("uint8", (8, 12, 3))), bgr=True)


def test_no_page_of_a_scan_is_left_out(tmp_path):
    page = Image.new("RGB", (12, 8))
    page.save(tmp_path / "scan.tiff", save_all=True, append_images=[page])
    with pytest.raises(servedebug.UsageError, match="several pages"):
        sent(tmp_path / "scan.tiff", "uint8", (-1, 8, 12, 3))
