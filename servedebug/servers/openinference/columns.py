"""The content type `pd`, under which each input is a column of one DataFrame."""

from servedebug.core.findings import Effect
from servedebug.core.model import Signature, TensorSpec
from servedebug.core.repairs import Put, repair
from servedebug.core.request import Call, Request, Tensor
from servedebug.core.shapes import Shape
from servedebug.core.text import listing, plural, quote, shape_text
from servedebug.formats.json.nested import outline

CONTENT_TYPE = "content_type"
TABLE = "pd"


def declared_type(holder: Signature | TensorSpec | None) -> str | None:
    """The content type that the metadata gives a signature or an input."""
    parameters = holder.parameters if holder else None
    return (parameters or {}).get(CONTENT_TYPE)


def is_column(shape: Shape | None) -> bool:
    return shape is not None and len(shape) in (1, 2) and shape[1:] in ((), (1,))


def as_table(call: Call) -> Call:
    """Data of several columns needs `pd`, unless the model or the caller names a content type."""
    signature = call.signature
    is_table = len(call.feeds) > 1 and all(is_column(outline(feed.data)) for feed in call.feeds)
    content_type = call.parameters.get(CONTENT_TYPE) or declared_type(signature)
    if not is_table or content_type not in (None, TABLE):
        return call
    # An estimator refuses columns in another order than it was trained on.
    places = {spec.name: place for place, spec in enumerate(signature.inputs if signature else ())}
    call = call._replace(feeds=sorted(call.feeds, key=lambda feed: places.get(feed.name, len(places))))
    if content_type:
        return call
    return call._replace(parameters={**call.parameters, CONTENT_TYPE: TABLE})


def allow_either_rank(request: Request, tensors: list[Tensor]) -> None:
    """[N] and [N, 1] are the same column, so these inputs are compared with the one that they were sent as."""
    signature = request.signature
    if signature is None:
        return
    sent = {tensor.name: tensor.shape for tensor in tensors if is_column(tensor.shape)}
    inputs = []
    for spec in signature.inputs:
        shape = sent.get(spec.name)
        if shape and spec.shape and is_column(spec.shape):
            spec = spec._replace(shape=spec.shape[:1] + shape[1:])
        inputs.append(spec)
    request.signature = signature._replace(inputs=tuple(inputs))


def report_several_inputs(request: Request, reading: str) -> None:
    """Several inputs without `pd`. `reading` says what the usual runtime does with them."""
    message = f"the request has {len(request.tensors)} inputs, and {reading}"
    if not all(is_column(tensor.shape) for tensor in request.tensors):
        help = "That is right for a runtime that reads each input itself, which the metadata doesn't show."
        request.add("unchecked", Effect.UNKNOWN, message, help, cause="several-inputs", path=request.container)
        return
    is_named = CONTENT_TYPE in request.parameters
    request.add(
        "invalid-parameter",
        Effect.RISKY,
        message,
        'For a table, send "parameters": {"content_type": "pd"}. A runtime that reads each input itself needs none.',
        cause="columns-need-pd",
        path=("parameters", CONTENT_TYPE) if is_named else request.container,
        expected=TABLE,
        repair=repair("set content_type to pd", Put(("parameters", CONTENT_TYPE), TABLE), safe=not is_named),
    )


def check_table(request: Request) -> None:
    for tensor in request.tensors:
        if tensor.shape is not None and not is_column(tensor.shape):
            _report_no_column(request, tensor)
    _check_lengths(request)
    _check_order(request)


def _report_no_column(request: Request, tensor: Tensor) -> None:
    is_asked_for = request.parameters.get(CONTENT_TYPE) == TABLE
    request.add(
        "wrong-shape",
        Effect.BREAKS if is_asked_for else Effect.RISKY,  # the model's own runtime may never ask for the table
        f"under content_type pd each input is one column, and {quote(tensor.label)} is {shape_text(tensor.shape)}",
        "Send each column as an input of its own, or one array with the content_type np.",
        cause="not-a-column",
        tensor=tensor.key,
        path=tensor.field("shape"),
    )


def _check_lengths(request: Request) -> None:
    columns = [(tensor, tensor.shape[0]) for tensor in request.tensors if tensor.shape and is_column(tensor.shape)]
    if not columns or any(finding.code == "inputs-disagree" for finding in request.findings):
        return
    longest, rows = max(columns, key=lambda column: column[1])
    for tensor, length in columns:
        if length < rows:
            message = f"{quote(tensor.label)} has {plural(length, 'row')}, and {quote(longest.label)} has {rows:,}"
            help = "Give every column one value for each row: pandas fills a short one with NaN."
            request.add(
                "inputs-disagree", Effect.BREAKS, message, help, cause="row-count", tensor=tensor.key, path=tensor.entry
            )


def _check_order(request: Request) -> None:
    sent = [tensor.name for tensor in request.tensors]
    declared = [spec.name for spec in request.signature.inputs] if request.signature else []
    if sent != declared and len(sent) == len(declared) and set(sent) == set(declared):
        request.add(
            "unchecked",
            Effect.UNKNOWN,
            f"the columns aren't in the declared order, {listing(declared)}",
            "A pipeline that picks them by name doesn't mind. A plain estimator refuses them, or takes them by place.",
            cause="column-order",
            path=request.container,
        )
