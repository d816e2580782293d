"""timm/resnet18.a1_in1k on a real Triton. It downloads the weights, so only `make pretrained` runs it."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.numpy import load_file

import servedebug
from tests.support import servers
from tests.support.cli import cli
from tests.support.pictures import SCALINGS, photo_path, pixels_of


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    repository = tmp_path_factory.mktemp("models")
    folder = shutil.copytree(servers.FIXTURES / "compare/resnet18", repository / "resnet")
    np.savez(folder / "1/weights.npz", **load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    # timm's repository has no class names, and this one has the same 1,000.
    names = json.loads(Path(hf_hub_download("microsoft/resnet-50", "config.json")).read_text())["id2label"]
    (folder / "labels.txt").write_text("".join(f"{names[str(index)]}\n" for index in range(1000)))
    with servers.triton(repository=repository) as server:
        yield server.url


@pytest.mark.parametrize(("photo", "label"), [("chelsea.png", "cat"), ("coffee.png", "espresso")])
def test_a_photo_gets_its_label_in_one_command(url, photo, label):
    done = cli("send", photo_path(photo), "-m", "resnet", "--normalize", "imagenet", "--top", 5, "--url", url)
    print(done.err, done.out)
    assert done.code == 0
    assert label in done.out.splitlines()[1]


@pytest.mark.parametrize(
    ("mistake", "warning", "changes"),
    [
        (lambda x: SCALINGS["imagenet"](x).reshape(3, 224, 224), "reshaped-image", ["layout:transpose"]),
        (lambda x: x.transpose(2, 0, 1), "unscaled-pixels", ["scale:divide-by-255", "normalize:imagenet"]),
    ],
)
def test_a_wrong_answer_is_traced_to_its_cause(url, mistake, warning, changes):
    expected = servedebug.send(photo_path("chelsea.png"), model="resnet", normalize="imagenet", url=url)
    payload = mistake(pixels_of("chelsea.png", 224))[None]
    found = servedebug.compare(expected, "resnet", payload=payload, url=url, find_cause=True)
    print(found)
    assert (found.reproduced_by, [finding.cause for finding in found.findings]) == (changes, [warning])


MISTAKES = {
    "bgr:before-normalizing": lambda x: SCALINGS["imagenet"](x[..., ::-1]).transpose(2, 0, 1),
    "scale:divide-by-255 normalize:imagenet": lambda x: x.transpose(2, 0, 1),
    "layout:transpose": lambda x: SCALINGS["imagenet"](x).reshape(3, 224, 224),
}
PHOTOS = ["chelsea.png", "coffee.png", "astronaut.png", "rocket.jpg", "motorcycle_left.png"]


def answer_to_the_middle(url, photo, resampling=Image.Resampling.BILINEAR):
    """As torchvision's Resize(256) and CenterCrop(224) prepare it."""
    image = Image.open(photo_path(photo)).convert("RGB")
    image = image.resize([int(256 * side / min(image.size)) for side in image.size], resampling)
    left, top = (round((side - 224) / 2) for side in image.size)
    pixels = np.float32(image)[top : top + 224, left : left + 224]
    return servedebug.send(SCALINGS["imagenet"](pixels).transpose(2, 0, 1)[None], model="resnet", url=url)


@pytest.mark.parametrize("changes", MISTAKES)
def test_the_mistake_is_mostly_the_closest_change_though_the_reference_also_crops(url, changes):
    """With the rocket, a wrong or a partial change comes closer than the right one."""
    named = []
    for photo in PHOTOS:
        payload, expected = MISTAKES[changes](pixels_of(photo, 224))[None], answer_to_the_middle(url, photo)
        search = servedebug.compare(expected, "resnet", payload=payload, url=url, find_cause=True).search
        print(photo, search.message)
        named.append(search.closest == tuple(changes.split()))
    assert sum(named) >= 4


@pytest.mark.parametrize("photo", PHOTOS)
def test_given_the_photo_the_crop_and_its_filter_are_found_too(url, photo):
    expected = answer_to_the_middle(url, photo, Image.Resampling.BICUBIC)
    found = servedebug.compare(
        expected, "resnet", payload=photo_path(photo), normalize="unit", url=url, find_cause=True
    )
    print(found)
    assert found.reproduced_by == ["fit:resize-256-and-crop", "filter:bicubic", "normalize:imagenet"]
