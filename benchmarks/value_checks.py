"""How often the value checks warn of a right request, and of a wrong one: `make false-alarms`.

It downloads four tokenizers from Hugging Face. With `ARGS=FOLDER`, it uses the .jpg, .png and .wav files there instead.
"""

import pydoc_data.topics
import sys
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import signal
from scipy.io import wavfile
from tokenizers import Padding, Tokenizer, Truncation

import servedebug
from tests.support.pictures import SCALINGS, model_taking, package_folder, photo_path

COLOUR = "astronaut.png chelsea.png coffee.png hubble_deep_field.jpg ihc.png motorcycle_left.png retina.jpg rocket.jpg"
GREY = "brick camera cell clock_motion coins grass gravel microaneurysms moon page text"
DRAWN = "chessboard_RGB color horse logo phantom"
TOKENIZERS = ("google-bert/bert-base-uncased", "FacebookAI/roberta-base", "openai-community/gpt2", "google-t5/t5-small")
SIDES = (16, 32, 64, 96, 224, 299)
random = np.random.default_rng(0)


def views(paths):
    """Each picture whole and in two random crops, at each size, as float32 [H, W, 3] from 0 to 255."""
    for path in paths:
        image = Image.open(path).convert("RGB")
        for side in SIDES:
            yield np.asarray(image.resize((side, side), Image.Resampling.BILINEAR), np.float32)
            for resampling in (Image.Resampling.BICUBIC, Image.Resampling.NEAREST):
                extent = int(min(image.size) * random.uniform(0.2, 0.9))
                left, top = (int(random.integers(size - extent)) for size in image.size)
                crop = image.crop((left, top, left + extent, top + extent))
                yield np.asarray(crop.resize((side, side * 3 // 4), resampling), np.float32)


def right(pictures):
    for pixels in pictures:
        for scale in SCALINGS.values():
            yield {"image": scale(pixels)[None]}
            yield {"image": scale(pixels).transpose(2, 0, 1)[None]}


def reshaped(pictures, planar):
    for pixels in pictures:
        for scale in SCALINGS.values():
            planes = scale(pixels).transpose(2, 0, 1)
            wrong = scale(pixels).reshape(planes.shape) if planar else planes.reshape(pixels.shape)
            yield {"image": wrong[None]}


def divided_twice(pictures):
    for pixels in pictures:
        for name in ("unit", "symmetric", "imagenet"):
            yield {"image": SCALINGS[name](pixels / 255).transpose(2, 0, 1)[None]}


def noise():
    for side in (8, 8, 8, *SIDES) * 10:
        for shape in ((1, 3, side, side), (1, side, side, 3)):
            yield {"image": random.random(shape, np.float32)}
            yield {"image": random.standard_normal(shape, np.float32)}
            yield {"image": random.integers(0, 256, shape, np.uint8)}


def spectrograms():
    """Of made-up sounds, loud to faint."""
    time = np.arange(16_000) / 16_000
    for _ in range(15):
        pitch = random.uniform(80, 900)
        voiced = sum(np.sin(2 * np.pi * pitch * harmonic * time) / harmonic for harmonic in range(1, 8))
        for sound in (voiced, voiced * np.sin(9 * time) ** 2, signal.chirp(time, pitch, 1, 7000), 0 * time):
            heard = (sound + random.normal(0, 10 ** random.uniform(-3, 0), time.size)) * 10 ** random.uniform(-3, 0)
            yield from spectra(signal.spectrogram(heard, nperseg=254, noverlap=128, scaling="spectrum")[2])


def spectra(power):
    """As power, magnitude and decibels; alone, in three copies, and with deltas."""
    power = power.astype(np.float32)
    for plane in (power, np.sqrt(power), 10 * np.log10(power + 1e-12)):
        delta = np.gradient(plane, axis=1)
        for planes in ([plane], [plane] * 3, [plane, delta, np.gradient(delta, axis=1)]):
            yield {"audio": np.stack(planes)[None]}
            yield {"audio": np.stack(planes, axis=-1)[None]}


def recorded(paths):
    """Spectrograms of 16-bit mono recordings, at four volumes."""
    for path in paths:
        for gain in (1, 0.3, 0.1, 0.03):
            sound = wavfile.read(path)[1] / 32768 * gain
            yield from spectra(signal.spectrogram(sound, nperseg=512, scaling="spectrum")[2])


def tokenized():
    """Paragraphs of Python's manual, alone and in pairs, padded on either side."""
    texts = [text for topic in pydoc_data.topics.topics.values() for text in topic.split("\n\n") if text.strip()]
    for name in TOKENIZERS:
        tokenizer = Tokenizer.from_pretrained(name).compile()
        for turn in range(150):
            padding = Padding(direction=("left", "right")[turn % 2], length=(None, 128, None)[turn % 3])
            chosen = [texts[place] for place in random.integers(len(texts), size=random.integers(1, 9))]
            if turn % 5 == 0:
                chosen = list(zip(chosen, reversed(chosen)))
            rows = tokenizer.encode_batch(chosen, padding=padding, truncation=Truncation(128))
            fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
            yield {key: np.array([getattr(row, field) for row in rows], np.int64) for key, field in fields.items()}


def swapped(requests):
    for inputs in requests:
        yield inputs | {"input_ids": inputs["attention_mask"], "attention_mask": inputs["input_ids"]}


def count(title, requests):
    warned, total = Counter(), 0
    for inputs in requests:
        model = model_taking(**{name: (array.dtype.name, array.shape) for name, array in inputs.items()})
        report = servedebug.check(inputs, spec=model)
        assert report.ok, report
        warned.update([finding.cause for finding in report.findings if finding.severity == "warning"][:1])
        total += 1
    print(f"| {title} | {total:,} | {warned.total():,} | {warned.total() / max(total, 1):.1%} | {', '.join(warned)} |")


def in_folder(folder):
    images = [Image.open(path).convert("RGB") for path in sorted(folder.rglob("*")) if path.suffix in (".jpg", ".png")]
    small, large = (
        [np.asarray(image.resize((side, side), Image.Resampling.BILINEAR), np.float32) for image in images]
        for side in (32, 224)
    )
    count(f"Right: {len(images)} pictures", right(small + large))
    count("Right: spectrograms of recordings", recorded(sorted(folder.rglob("*.wav"))))
    count("Wrong: reshaped to NCHW", reshaped(large, planar=True))
    count("Wrong: reshaped to NHWC", reshaped(large, planar=False))
    count("Wrong: divided by 255 twice", divided_twice(large))


def built_in():
    learn = sorted((package_folder("sklearn") / "datasets/images").glob("*.jpg"))
    colour = list(views([*map(photo_path, COLOUR.split()), *learn]))
    grey = list(views(photo_path(f"{name}.png") for name in GREY.split()))
    texts = list(tokenized())
    count("Right: colour photos", right(colour))
    count("Right: grey photos", right(grey))
    count("Right: grey photos, one channel", ({"image": pixels[None, ..., :1] / 255} for pixels in grey))
    count("Right: drawings", right(views(photo_path(f"{name}.png") for name in DRAWN.split())))
    count("Right: noise", noise())
    count("Right: spectrograms", spectrograms())
    count("Right: tokenizer output", texts)
    count("Wrong: colour photos reshaped to NCHW", reshaped(colour, planar=True))
    count("Wrong: colour photos reshaped to NHWC", reshaped(colour, planar=False))
    count("Wrong: grey photos reshaped to NCHW", reshaped(grey, planar=True))
    count("Wrong: photos divided by 255 twice", divided_twice(colour + grey))
    count("Wrong: mask and ids swapped", swapped(texts))


if __name__ == "__main__":
    print("| Requests | Count | Warned | Share | Causes |\n|---|---|---|---|---|")
    if sys.argv[1:]:
        in_folder(Path(sys.argv[1]))
    else:
        built_in()
