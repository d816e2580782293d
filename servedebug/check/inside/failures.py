"""Findings about a request that fails inside the model, whether following its graph or running it showed that."""

from __future__ import annotations

from typing import TYPE_CHECKING

from servedebug.core.findings import Details, Effect, Finding

if TYPE_CHECKING:
    from typing_extensions import Unpack

GENERAL_HELP = "Check the values against what the model was trained on."


def model_failed(message: str, help: str, **details: Unpack[Details]) -> Finding:
    return Finding("model-failed", Effect.REFUSED, message, help, **details)


def not_per_row(sizes: str, at_key: bool = False) -> Finding:
    """An answer in rows needs outputs that all have the same number of them."""
    message, help = f'the outputs can\'t be split into "predictions": {sizes}', 'Send the request under "inputs".'
    return Finding(
        "unwritable-output", Effect.REFUSED, message, help, cause="not-per-row", path=("instances",), at_key=at_key
    )


def table_text(first: int, last: int) -> str:
    return f"the model's table has ids from {first} to {last}"
