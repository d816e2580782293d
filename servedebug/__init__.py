"""Explain and repair the requests that a model server refuses or silently damages."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"
__all__ = [
    "Diff",
    "Explanation",
    "Finding",
    "Model",
    "ModelError",
    "ModelList",
    "Prepared",
    "Report",
    "RequestError",
    "Result",
    "ServedebugError",
    "ServerError",
    "UsageError",
    "check",
    "decode",
    "describe",
    "diff",
    "example",
    "explain",
    "fix",
    "send",
]

if TYPE_CHECKING:
    from servedebug.api.checking import check
    from servedebug.api.decoding import Result, decode
    from servedebug.api.describing import describe
    from servedebug.api.diffing import Diff, diff
    from servedebug.api.examples import example
    from servedebug.api.explaining import Explanation, explain
    from servedebug.api.fixing import Prepared, fix
    from servedebug.api.report import Report
    from servedebug.api.sending import send
    from servedebug.core.errors import ModelError, RequestError, ServedebugError, ServerError, UsageError
    from servedebug.core.findings import Finding
    from servedebug.core.model import Model, ModelList

# Loaded on first use, so that a command pays only for what it needs.
_HOMES = {
    "api.checking": ("check",),
    "api.decoding": ("Result", "decode"),
    "api.describing": ("describe",),
    "api.diffing": ("Diff", "diff"),
    "api.examples": ("example",),
    "api.explaining": ("Explanation", "explain"),
    "api.fixing": ("Prepared", "fix"),
    "api.report": ("Report",),
    "api.sending": ("send",),
    "core.errors": ("ModelError", "RequestError", "ServedebugError", "ServerError", "UsageError"),
    "core.findings": ("Finding",),
    "core.model": ("Model", "ModelList"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
