"""A decoded response."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any

from servedebug.core.cause import Cause
from servedebug.core.errors import RequestError
from servedebug.core.findings import Finding
from servedebug.core.output import Kept, Output
from servedebug.core.shown import Pictured
from servedebug.core.values import Array

ANSWER_MISMATCH = "answer-mismatch"
# The writers build on this module, so they are named here, and imported on first use.
_FILES = "servedebug.decode.files"


@dataclass(repr=False)
class Result(Pictured):
    """`result["name"]` is an output's array, and raises RequestError if the request failed."""

    renderer = "results:result_text"

    outputs: list[Output] = field(default_factory=list)
    error: str | None = None  # also inside a 200, and after some outputs of a stream
    causes: list[Cause] = field(default_factory=list)
    status: int | None = None
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    applied: list[dict[str, Any]] = field(default_factory=list)  # the repairs that `send` made first
    kept: list[Kept] = field(default_factory=list)
    seconds: float | None = None  # how long the answer took
    partial: Result | None = None  # the rows that were answered beside a failed chunk; past a gap, `kept` numbers them
    failed_row: int | None = None  # the row for which the server refused that chunk
    body: bytes | None = None  # the response as it came, if `raw` asked for it
    about: dict[str, Any] = field(default_factory=dict)  # the payload that was sent, and where it went

    @property
    def mismatches(self) -> list[Finding]:
        """Where the answer differs from the model's signature."""
        return [finding for finding in self.findings if finding.code == ANSWER_MISMATCH]

    @property
    def ok(self) -> bool:
        return self.error is None and not any(finding.severity == "error" for finding in self.mismatches)

    @property
    def request_name(self) -> str:
        """The request's file, and its place there if the file holds several."""
        payload = str(self.about.get("payload", ""))
        return f"{payload}#{self.about['index']}" if "index" in self.about else payload

    def raise_for_errors(self) -> None:
        if not self.ok:
            raise RequestError(str(self))

    def __getitem__(self, name: str) -> Array:
        self.raise_for_errors()
        return {output.name: output.data for output in self.outputs}[name]

    def __iter__(self) -> Iterator[str]:
        return (output.name for output in self.outputs)

    def save(self, path: str | os.PathLike[str], format: str | None = None) -> None:
        """Write every value to a .json, .jsonl, .csv, .tsv, .parquet, .npy or .npz file, which `decode` reads back."""
        self.raise_for_errors()
        resolve_name(f"{_FILES}.formats:save")([self], os.fspath(path), format)

    def to_pandas(self) -> Any:
        """A DataFrame with a row a sample: the table that a .csv or .parquet file gets."""
        self.raise_for_errors()
        return resolve_name(f"{_FILES}.frames:data_frame")(self)

    def to_dict(self) -> dict[str, Any]:
        document = {
            "schema": 1,
            "ok": self.ok,
            "outputs": [output.to_dict() for output in self.outputs],
            "notes": self.notes,
            "status": self.status,
            "findings": [finding.to_dict() for finding in self.findings],
            "applied": self.applied,
        }
        if self.kept:
            document["kept"] = {column.name: column.items.tolist() for column in self.kept}
        if self.seconds is not None:
            document["ms"] = round(self.seconds * 1000, 1)
        if self.error is not None:
            code = self.causes[0].code if self.causes else "request-failed"
            document["error"] = {"code": code, "message": self.error}
            if self.failed_row is not None:
                document["failed_row"] = self.failed_row
            document["recognized"] = bool(self.causes)
            document["causes"] = [cause._asdict() for cause in self.causes]
        elif not self.ok:
            worst = next(finding for finding in self.mismatches if finding.severity == "error")
            document["error"] = {"code": worst.code, "message": worst.message}
        return document | self.about
