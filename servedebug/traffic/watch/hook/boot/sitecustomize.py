"""Python imports this as it starts. It loads the hook, and then the `sitecustomize` that it stands in front of.

Any Python must be able to run this file, so that one which is too old can say so.
"""

# Python 2 can't parse annotations.
# mypy: allow-untyped-defs, allow-untyped-calls

import os
import sys


def _leave_word(name, text):
    """Tell `watch` something through a file in its private folder."""
    try:
        with open(os.path.join(os.environ["SERVEDEBUG_WATCH"], name), "wb") as file:
            file.write(text.encode("utf-8"))
    except (EnvironmentError, KeyError, UnicodeError):  # noqa: UP024
        # `watch` has ended, and this process outlives it.
        return False
    return True


def _load_hook(folder):
    if sys.version_info < (3, 8):  # noqa: UP036
        _leave_word("failed", "it needs Python 3.8, and the client has " + sys.version.split()[0])
        return
    if "_servedebug_hook" in sys.modules or not _leave_word("reached", ""):
        return
    try:
        # The hook is loaded under a name of its own, as the client's environment need not have servedebug.
        package = type(sys)("_servedebug_hook")
        package.__path__ = [folder]
        sys.modules[package.__name__] = package
        __import__("_servedebug_hook.starting", fromlist=["*"]).start_in_client()
    except Exception as error:
        _leave_word("failed", "it raised " + type(error).__name__)


def _start():
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if entry != here]
    _load_hook(os.path.dirname(here))


if __name__ == "sitecustomize":
    _start()
    # If the client has none of its own, this raises the very ImportError that Python expects and ignores.
    _this = sys.modules.pop("sitecustomize")
    __import__("sitecustomize")
