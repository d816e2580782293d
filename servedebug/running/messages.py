"""What a model is asked and what it answers. These values cross between processes."""

from __future__ import annotations

from typing import Any, Mapping, NamedTuple, Sequence

SEQUENCE_START, SEQUENCE_END = 1, 2


class Frame(NamedTuple):
    file: str
    line: int
    function: str
    span: tuple[int, int | None] | None = None  # the expression's bytes in the line, which Python tells from 3.11 on


class RunTensor(NamedTuple):
    """`data` holds bfloat16 as float32, and strings as an object array of bytes."""

    name: str
    dtype: str
    data: Any
    built_at: Frame | None = None  # the line of a Python model that made it
    writer: tuple[int, str] | None = None  # for `trace`: which step made it, and under which name


class Query(NamedTuple):
    """One request to one model. Without `outputs`, it asks for all of them."""

    inputs: Sequence[RunTensor]
    outputs: Sequence[str] = ()
    id: str = ""
    parameters: Mapping[str, Any] = {}
    sequence_id: int | str = 0
    flags: int = 0
    timeout: int = 0


class FailedLookUp(NamedTuple):
    """A look-up by name that gave None."""

    among: str  # such as "the request's inputs"
    name: str
    names: Sequence[str]


class RunFailure(NamedTuple):
    """Why a model didn't load or didn't answer.

    | `kind` | Means |
    |---|---|
    | refused | The server's own checks refused the request, before the model saw it |
    | raised | The model raised an exception, or its runtime failed |
    | returned | It answered with a TritonError |
    | contract | It broke a rule of the backend, such as by returning no list |
    | no-answer | It finished without answering |
    | timeout, crash | Its process hung or died |
    | not-loaded | Its files are such that Triton won't load it |
    | unsupported | It needs something that only a real server has, so nothing is known |
    """

    kind: str
    text: str  # in the server's words
    summary: str  # the fault alone, without what the server puts around it
    code: str = "INTERNAL"  # a name of TritonError's codes
    model: str | None = None
    folder: str | None = None  # the model's
    frames: Sequence[Frame] = ()  # the outermost first
    inputs: Sequence[str] = ()  # the name, type and shape of each, as text
    variables: Sequence[str] = ()  # the same for the arrays in the innermost frame
    at_load: bool = False
    written_by: tuple[str, str, str | None] | None = None  # of a refused tensor: the step, its output, the ensemble
    miss: FailedLookUp | None = None
    after: RunFailure | None = None  # a call to another model that failed just before


class Answer(NamedTuple):
    """A decoupled model may give any number of responses, also before a failure. Any other gives one."""

    responses: Sequence[Sequence[RunTensor]] = ()
    failure: RunFailure | None = None
    dropped: Sequence[RunTensor] = ()  # what the model returned without being asked for it; these have no data
    doubts: Sequence[str] = ()  # what the model used that was only imitated
    ends_empty: bool = False  # the final flag came alone, which a model that called this one gets as a response

    @property
    def outputs(self) -> Sequence[RunTensor]:
        return self.responses[0] if self.responses else ()


class Started(NamedTuple):
    """What a step of a Python model's start-up gave."""

    failure: RunFailure | None = None
    config: dict[str, Any] | None = None  # as auto_complete_config left it, if the model has one
    doubts: Sequence[str] = ()


def dtype_of(array: Any) -> str:
    return "bytes" if array.dtype.kind in "OSU" else str(array.dtype.name)
