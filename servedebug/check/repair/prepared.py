"""A request that is ready to send."""

from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any, NamedTuple

from servedebug.check.case import Case
from servedebug.check.report import Report
from servedebug.core import dtypes
from servedebug.core.findings import Finding
from servedebug.core.text import plural
from servedebug.core.values import Array
from servedebug.core.wire import Wire
from servedebug.formats.http.saved_request import body_fields
from servedebug.transport.credentials import redact_url


class Mended(NamedTuple):
    before: Case
    case: Case  # in the payload's own form, with the findings that remain for the target's port
    applied: list[Finding]


@dataclass(repr=False)
class Prepared:
    """`requests.post(p.url, data=p.body, headers=p.headers)` sends it."""

    body: bytes
    url: str | None  # with any key in its query; `to_dict()` and `repr()` hide that
    headers: dict[str, str]
    applied: list[dict[str, Any]]
    report: Report
    origin: Mended = field(compare=False)  # for writing it as a command or a script, and not for callers
    rpc: str | None = None  # the gRPC method, if the body is a protobuf message
    changed_outside: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return self.report.ok

    def __bool__(self) -> bool:
        return self.ok

    @property
    def findings(self) -> list[Finding]:
        """What remains."""
        return self.report.findings

    @property
    def arrays(self) -> dict[str, Array]:
        """The inputs as the model gets them, by name. One that an error leaves without values or shape is left out."""
        faulty = {name for finding in self.findings if finding.severity == "error" for name in finding.tensors}
        arrays = {}
        for spec, tensor in self.report.rows:
            if tensor is None or tensor.values is None or tensor.shape is None or tensor.key in faulty:
                continue
            dtype = tensor.dtype or (spec.dtype if spec else None)
            if dtype is None or not dtypes.is_known(dtype):
                dtype = tensor.values.natural_dtype()
            arrays[tensor.label] = tensor.values.array(dtype).reshape(tensor.shape)
        return arrays

    def script(self, form: str) -> str:
        """A program that sends it: "curl", "python" (with requests) or "tritonclient". It holds no credential."""
        return str(resolve_name("servedebug.render.snippets:script")(self, form))

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema": 1,
            "ok": self.ok,
            **body_fields(Wire(self.body, rpc=self.rpc)),
            "url": self.url and redact_url(self.url),
            "headers": self.headers,
            "applied": self.applied,
            "findings": [finding.to_dict() for finding in self.findings],
        }

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the request, and not the connection or the credentials behind it."""
        return {name: value for name, value in vars(self).items() if name != "origin"}

    def __repr__(self) -> str:
        size = plural(len(self.body), "byte")
        where = f" for {redact_url(self.url)}" if self.url else ""
        counts = f"{plural(len(self.applied), 'repair')}, {plural(len(self.findings), 'finding')}"
        return f"<Prepared: {size}{where}, {'ok' if self.ok else 'with errors'}, {counts}>"
