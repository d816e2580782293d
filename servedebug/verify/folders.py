"""A folder of tests: FOLDER/MODEL/NAME.SUFFIX is a request, and NAME.expected.npz beside it is its answer."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from servedebug.core.advice import option
from servedebug.core.errors import UsageError, unreadable
from servedebug.core.text import listing, quote

_EXPECTED = ".expected.npz"
_NO_REQUEST = re.compile(
    r"^\.|^__pycache__$|^(readme|license)\b|\.md$|~$|\.(bak|orig)$|^(thumbs\.db|desktop\.ini)$", re.I
)
_MOST_FILES = 100_000


class SavedTest(NamedTuple):
    request: str | None  # None where only the answer is left
    expected: str


def tests_in(folder: str, model: str | None) -> dict[str, list[SavedTest]]:
    """Each model's tests, in the order of their names."""
    if not os.path.isdir(folder):
        what = "is a file" if os.path.exists(folder) else "doesn't exist"
        raise unreadable(f"{folder} {what}. Pass a folder with each request at FOLDER/MODEL/NAME.json, or none.")
    names = [name for name in _names_in(folder) if os.path.isdir(os.path.join(folder, name))]
    places = {name: os.path.join(folder, name) for name in names if model in (None, name)}
    if model is not None and not names:  # The folder is that model's own.
        places = {model: folder}
    found = {name: tests for name, place in places.items() if (tests := _tests_under(place))}
    if found:
        return found
    if model is not None and names and model not in names:
        raise UsageError(f"{folder} has no tests for {quote(model)}. It has folders for {listing(names)}.")
    raise UsageError(
        f"{folder} holds no tests. Put each request at {os.path.join(folder, 'MODEL', 'NAME.json')}, "
        f"or for one model's own folder, pass {option('-m')}."
    )


def _names_in(folder: str) -> list[str]:
    try:
        return sorted(name for name in os.listdir(folder) if not _NO_REQUEST.search(name))
    except OSError as error:
        raise unreadable(f"can't read {folder}: {error.strerror}. Check its permissions.") from None


def _files_under(folder: str) -> Iterator[str]:
    for name in _names_in(folder):
        path = os.path.join(folder, name)
        if not os.path.isdir(path):
            yield path
        elif not os.path.islink(path):  # A link to a folder may lead in a circle.
            yield from _files_under(path)


def _tests_under(folder: str) -> list[SavedTest]:
    requests: dict[str, str] = {}  # by the path of its answer
    answers = []
    for count, path in enumerate(_files_under(folder)):
        if count == _MOST_FILES:
            raise UsageError(
                f"{folder} has over {_MOST_FILES:,} files. Pass a folder that holds only tests.", "over-limit"
            )
        if os.path.basename(path) in ("config.pbtxt", "saved_model.pb"):
            raise UsageError(
                f"{folder} is a model, and no folder of requests. To test it, pass it as {option('--spec')}."
            )
        if path.endswith(_EXPECTED):
            answers.append(path)
            continue
        expected = os.path.splitext(path.removesuffix(".gz"))[0] + _EXPECTED
        if expected in requests:
            raise UsageError(f"{requests[expected]} and {path} would share the answer {expected}. Rename one.")
        requests[expected] = path
    return [SavedTest(requests.get(expected), expected) for expected in sorted({*requests, *answers})]
