"""Where a SavedModel and its versions lie."""

import os
import re

from servedebug.lint.folders import subfolders

FILES = ("saved_model.pb", "saved_model.pbtxt")
KERAS_SUFFIXES = (".keras", ".h5", ".hdf5")


def model_file(folder: str) -> str | None:
    return next((path for name in FILES if os.path.isfile(path := os.path.join(folder, name))), None)


def version_folders(base: str) -> dict[int, str]:
    """Each numbered folder's name, by its number, in order."""
    return dict(sorted((int(name), name) for name in subfolders(base) if re.fullmatch("[0-9]{1,18}", name)))
