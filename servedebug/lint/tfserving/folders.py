"""Where a SavedModel and its versions lie."""

import os
import re

from servedebug.lint.folders import subfolders
from servedebug.lint.kinds import Kind, kind_of

FILES = ("saved_model.pb", "saved_model.pbtxt")
KERAS_SUFFIXES = (".keras", ".h5", ".hdf5")


def model_file(folder: str) -> str | None:
    """A config of Triton's may be called saved_model.pbtxt too, after the model that it describes."""
    binary, text = (os.path.join(folder, name) for name in FILES)
    if os.path.isfile(binary):
        return binary
    if os.path.isfile(text) and kind_of(text) is not Kind.TRITON_CONFIG:
        return text
    return None


def version_folders(base: str) -> dict[int, str]:
    """Each numbered folder's name, by its number, in order."""
    return dict(sorted((int(name), name) for name in subfolders(base) if re.fullmatch("[0-9]{1,18}", name)))
