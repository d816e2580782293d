"""An answer that may be any JSON, text or file, as outputs."""

from typing import Any

from servedebug.core.output import Output
from servedebug.core.result import Result
from servedebug.core.values import object_array
from servedebug.servers.outputs import output_from_json, outputs_by_key, text_or_bytes

RESULT = "result"  # the name of an answer that has none
BY_KEY = "the answer is a list of objects, shown here by key"


def any_answer(root: Any, body: bytes, dtype: str | None = None) -> Result:
    """`root` is the body's JSON, or None if it isn't JSON."""
    if root is None:
        return Result([Output(RESULT, "bytes", object_array([text_or_bytes(body)]).reshape(()), has_own_dtype=False)])
    if isinstance(root, dict):
        return Result([output_from_json(name, value) for name, value in root.items()])
    if _is_records(root):
        return Result(outputs_by_key(root, {}), notes=[BY_KEY])
    return Result([output_from_json(RESULT, root, dtype)])


def _is_records(root: Any) -> bool:
    if not (isinstance(root, list) and root and isinstance(root[0], dict) and root[0]):
        return False
    return all(isinstance(row, dict) and row.keys() == root[0].keys() for row in root)
