"""Explain and repair the requests that a model server refuses or silently damages."""

import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

from servedebug.core.version import VERSION

__version__ = VERSION
__all__ = [
    "Calls",
    "Cause",
    "Comparison",
    "Diff",
    "Difference",
    "Explanation",
    "Finding",
    "LintReport",
    "Listing",
    "LoadedModel",
    "Model",
    "ModelError",
    "ModelList",
    "Output",
    "Prepared",
    "Report",
    "RequestError",
    "Result",
    "ServedebugError",
    "ServerError",
    "Signature",
    "TensorSpec",
    "TestResult",
    "TestResults",
    "Trace",
    "UsageError",
    "check",
    "check_each",
    "compare",
    "decode",
    "describe",
    "diff",
    "example",
    "explain",
    "fix",
    "fix_each",
    "lint",
    "load_model",
    "send",
    "test",
    "trace",
    "watch",
]

if TYPE_CHECKING:
    from servedebug.check.api import check, check_each
    from servedebug.check.repair.api import fix, fix_each
    from servedebug.check.repair.prepared import Prepared
    from servedebug.check.report import Report
    from servedebug.compare.api import compare
    from servedebug.compare.result import Comparison
    from servedebug.core.cause import Cause
    from servedebug.core.errors import ModelError, RequestError, ServedebugError, ServerError, UsageError
    from servedebug.core.findings import Finding
    from servedebug.core.model import Listing, Model, ModelList, Signature, TensorSpec
    from servedebug.core.output import Output
    from servedebug.core.result import Result
    from servedebug.decode.api import decode
    from servedebug.describe.api import describe
    from servedebug.diff.api import diff
    from servedebug.diff.result import Diff, Difference
    from servedebug.example.api import example
    from servedebug.explain.api import explain
    from servedebug.explain.result import Explanation
    from servedebug.lint.api import lint
    from servedebug.lint.result import LintReport
    from servedebug.running.api import load_model
    from servedebug.running.loaded import LoadedModel
    from servedebug.send.api import send
    from servedebug.trace.api import trace
    from servedebug.trace.result import Trace
    from servedebug.traffic.watch.api import watch
    from servedebug.traffic.watch.result import Calls
    from servedebug.verify.api import test
    from servedebug.verify.result import TestResult, TestResults

# Loaded on first use, so that a command pays only for what it needs.
_HOMES = {
    "traffic.watch.api": ("watch",),
    "traffic.watch.result": ("Calls",),
    "check.api": ("check", "check_each"),
    "compare.api": ("compare",),
    "decode.api": ("decode",),
    "describe.api": ("describe",),
    "diff.api": ("diff",),
    "example.api": ("example",),
    "explain.api": ("explain",),
    "check.repair.api": ("fix", "fix_each"),
    "lint.api": ("lint",),
    "running.api": ("load_model",),
    "running.loaded": ("LoadedModel",),
    "send.api": ("send",),
    "trace.api": ("trace",),
    "trace.result": ("Trace",),
    "verify.api": ("test",),
    "verify.result": ("TestResult", "TestResults"),
    "core.cause": ("Cause",),
    "core.errors": ("ModelError", "RequestError", "ServedebugError", "ServerError", "UsageError"),
    "core.findings": ("Finding",),
    "core.model": ("Listing", "Model", "ModelList", "Signature", "TensorSpec"),
    "core.output": ("Output",),
    "compare.result": ("Comparison",),
    "diff.result": ("Diff", "Difference"),
    "explain.result": ("Explanation",),
    "lint.result": ("LintReport",),
    "check.repair.prepared": ("Prepared",),
    "check.report": ("Report",),
    "core.result": ("Result",),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _HOMES.items():
            if name in names:
                found = getattr(import_module(f"{__name__}.{module}"), name)
                if module.endswith(".api"):
                    found = import_module(f"{__name__}.core.calling").for_python_callers(found)
                globals()[name] = found
                return found
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]

    class _Package(ModuleType):
        """Importing the folder `check` would bind it here, over the function `check`. The public name wins."""

        def __setattr__(self, name: str, value: Any) -> None:
            if not (name in __all__ and isinstance(value, ModuleType)):
                super().__setattr__(name, value)

    sys.modules[__name__].__class__ = _Package
