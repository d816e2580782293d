"""`load_model`: a model folder in the caller's own process, for unit tests."""

import os

from servedebug.core.errors import UsageError, unreadable
from servedebug.running.host import model_folder, version_in
from servedebug.running.loaded import LoadedModel


def load_model(
    path: str | os.PathLike[str], *, model_version: str | int | None = None, timeout: float = 30.0
) -> LoadedModel:
    """Load a Triton model's folder in this process, as the Python backend would. This runs the model's code.

    An exception of the model's is raised as it is. `timeout` limits the wait for an answer from another thread.
    """
    if not isinstance(path, str | os.PathLike):
        raise UsageError(f"a path can't be a {type(path).__name__}. Pass the model's folder.")
    folder = model_folder(path, None)
    if folder is None:
        raise unreadable(f"{os.fspath(path)} is no Triton model. Pass the folder that holds config.pbtxt and 1/.")
    return LoadedModel(folder, version_in(path) if model_version is None else str(model_version), timeout)
