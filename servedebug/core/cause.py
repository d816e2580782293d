"""What an error text means."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from servedebug.core.advice import public
from servedebug.core.load_codes import LOAD_CODES

Writer = Literal["client", "gateway", "server", "backend", "model-code"]


@dataclass(frozen=True)
class Cause:
    """A likely cause, under one of the codes of `check` or `lint`."""

    code: str
    cause: str | None
    message: str
    help: str
    tensor: str | None = None
    model: str | None = None
    file: str | None = None  # where a finding confirms the cause, or where the error was raised
    line: int | None = None
    column: int | None = None
    excerpt: str | None = None  # the text of that line
    writer: Writer | None = None  # who wrote the error
    request_at_fault: bool | None = None  # None where the text doesn't settle it
    failure: int = 1  # which of a log's failures this is a cause of
    count: int = 1  # how often the log has that failure

    def __post_init__(self) -> None:
        object.__setattr__(self, "message", public(self.message))
        object.__setattr__(self, "help", public(self.help))

    @property
    def is_of_loading(self) -> bool:
        return self.code in LOAD_CODES or self.code == "model-unavailable"

    def _asdict(self) -> dict[str, Any]:
        return asdict(self)
