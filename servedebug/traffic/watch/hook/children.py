"""A child process that may make inference calls, and that the hook can't enter."""

from __future__ import annotations

import os
import re

from .patching import FOLDER

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .patching import Patcher

_BOOT = os.path.join(FOLDER, "boot")
_PYTHON = r"python[0-9.]*|pytest"
_ISOLATING_FLAG = r"-[bBdOqsuv]*[IES]\w*"
_INFERENCE_URL = r"/v[12]/models/\S+(?:/infer|/generate|:predict|:classify|:regress)"


def observe(patcher: Patcher, subprocess: Any) -> None:
    def on_start(process: Any, args: Any = (), *others: Any, env: Any = None, **keywords: Any) -> None:
        if not isinstance(args, (str, list, tuple)):
            return
        words = args.split() if isinstance(args, str) else [str(word) for word in args]
        if words and (why := _why_unseen(words, os.environ if env is None else env)):
            patcher.hook.unseen(f"the calls of a child process ({os.path.basename(words[0])})", why)

    if _BOOT in os.environ.get("PYTHONPATH", ""):  # a `with` block sees no child at all
        patcher.observe(subprocess.Popen, "__init__", on_start)


def _why_unseen(words: list[str], environment: Any) -> str | None:
    program = os.path.basename(words[0])
    if program in ("curl", "wget") and re.search(_INFERENCE_URL, " ".join(words)):
        return "it isn't Python. `servedebug proxy` sees them"
    if not re.fullmatch(_PYTHON, program):
        return None
    if _BOOT not in str(environment.get("PYTHONPATH")):
        return "its PYTHONPATH is set anew. Add to the inherited one, or use `servedebug proxy`"
    if words[1:] and re.fullmatch(_ISOLATING_FLAG, words[1]):
        return f"it runs with {words[1]}. `servedebug proxy` sees them"
    return None
