"""Add what --set and --parameter give to a request."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from servedebug.check.case import Case
from servedebug.check.encode import signature_for
from servedebug.core.advice import command, option
from servedebug.core.errors import UsageError
from servedebug.core.options import Options, Typed
from servedebug.core.payload import Payload
from servedebug.core.request import Feed, Request
from servedebug.core.text import listing
from servedebug.core.wire import Wire
from servedebug.inputs.settings import inputs_from, json_or_text
from servedebug.servers.editing import CannotRepair, Editor
from servedebug.servers.registry import MOST_FORGIVING
from servedebug.target.target import Target


def amended_data(payload: Payload, target: Target, options: Options) -> Payload:
    """Add the values to arrays by name. A table's columns aren't inputs yet, so it is amended as bytes."""
    data = payload.data
    assert data is not None
    payload = replace(payload, parameters=payload.parameters | _parameters(options))
    if not options.set or data.by_column:
        return payload
    others: dict[str | None, Any] = {name: value for name, value in data.columns.items() if name not in options.set}
    rows = _common_rows([len(value) for value in others.values() if _has_rows(value)])
    inputs = inputs_from(options.set, signature_for(target, data), rows)
    others.update(inputs.items())
    return replace(payload, data=data._replace(columns=others))


def amended_bytes(case: Case, options: Options) -> Wire | None:
    """The request with the values edited in, and all else as it was. None if there is nothing to add."""
    data = case.payload.data
    settings = options.set if data is None or data.by_column else None
    parameters = _parameters(options) if data is None else None
    if not (settings or parameters) or case.wire is None or case.request is None:
        return None

    request = case.request
    if not (request.complete and request.form not in ("lifted", "raw")) or request.partial:
        raise UsageError(
            f"{option('--set')} and {option('--parameter')} add to a request in the server's format, "
            f"and {case.payload.label} isn't one. "
            f"Run {command('fix')} on it first."
        )
    editor = (case.target.server or MOST_FORGIVING).requests.editor(case.wire, request)
    try:
        for name, value in (parameters or {}).items():
            editor.set_parameter(name, value)
    except (CannotRepair, TypeError):
        raise UsageError(f"this request has no place for parameters. Leave out {option('--parameter')}.") from None
    try:
        _set_inputs(editor, request, settings or {})
        return editor.wire()
    except (CannotRepair, LookupError, TypeError, ValueError):
        names = listing(settings or ())
        raise UsageError(f"{option('--set')} can't add {names} to this request. Write that into the file.") from None


def _parameters(options: Options) -> dict[str, Any]:
    given = options.parameter or {}
    return {name: json_or_text(value) if isinstance(value, Typed) else value for name, value in given.items()}


def _set_inputs(editor: Editor, request: Request, settings: Mapping[str, Any]) -> None:
    by_name = {tensor.label: tensor for tensor in request.tensors}
    rows = _common_rows([tensor.shape[0] for name, tensor in by_name.items() if name not in settings and tensor.shape])
    for name, data in inputs_from(settings, request.signature, rows).items():
        spec = request.spec_named(name)
        editor.write(by_name.get(name), Feed(name, data, spec.dtype if spec else None))


def _has_rows(value: Any) -> bool:
    return isinstance(value, list) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _common_rows(counts: list[int]) -> int | None:
    return counts[0] if len(set(counts)) == 1 else None
