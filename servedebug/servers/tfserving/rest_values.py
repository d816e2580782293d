"""The types that a REST body can carry, and the base64 in which it carries bytes."""

from servedebug.core.model import TensorSpec
from servedebug.core.repairs import Change, repair
from servedebug.core.request import Request, Tensor
from servedebug.core.text import plural, quote
from servedebug.core.values import BYTES, OBJECT, Values
from servedebug.formats.base64_text import fault_of, read_any, read_standard
from servedebug.servers.layouts import is_blob
from servedebug.servers.tfserving.datatypes import OVER_REST


def read_values(request: Request, tensor: Tensor) -> None:
    spec, values = request.spec_named(tensor.name), tensor.values
    if spec and _refuse_type(request, tensor, spec):
        tensor.values = tensor.shape = None
        return
    if values is None or OBJECT not in values.present:
        return
    broken = _decode_blobs(values)
    # Under "inputs", the server doesn't read an input that the model lacks.
    is_decoded = spec.dtype == "bytes" if spec else request.signature is None or request.form == "rows"
    if broken and is_decoded:
        _report_base64(request, tensor, values, spec.name if spec else tensor.name, broken)


def _refuse_type(request: Request, tensor: Tensor, spec: TensorSpec) -> bool:
    has_values = bool(tensor.values and tensor.values.count)
    if spec.layout:
        problem = f"is a {spec.layout} tensor, which TF Serving can't take"
        help = "Export a signature that takes its components as dense tensors."
    elif request.over_http and spec.dtype and spec.dtype not in OVER_REST and has_values:
        problem = f"is {spec.dtype}, which TF Serving can't take over REST"
        help = "Send it over gRPC, or export the model with a float32 or int32 input."
    else:
        return False
    message, cause = f"{quote(spec.name)} {problem}", spec.layout or "needs-grpc"
    request.refuse("unsupported-dtype", message, help, cause=cause, tensor=spec.name, path=tensor.data)
    return True


def _decode_blobs(values: Values) -> dict[int, str]:
    """Turn each {"b64": ...} into its bytes. Returns the texts that the server can't decode, by index."""
    broken = {}
    values.others = others = dict(values.others)
    for index, value in others.items():
        if is_blob(value):
            decoded = read_standard(value["b64"])
            if decoded is None:
                broken[index] = value["b64"]
            others[index], values.kinds[index] = decoded or b"", BYTES
    del values.present  # it is cached
    return broken


def _report_base64(request: Request, tensor: Tensor, values: Values, name: str | None, broken: dict[int, str]) -> None:
    first = next(iter(broken))
    cause, words = fault_of(broken[first])
    mend = None
    if all(read_any(text) is not None for text in broken.values()):
        summary = f"rewrote {plural(len(broken), 'value')} as standard base64"
        mend = repair(summary, Change(tensor.name, "mend_base64"), safe=True)
    request.add(
        "invalid-base64",
        request.rules.value,
        f"{quote(name) if name else 'the input'} has base64 that TF Serving can't decode: {words}",
        "Use base64.b64encode(data).decode(), with nothing before or after it.",
        cause=cause,
        tensor=name,
        path=tensor.path_of(values.path_of(first)),
        count=len(broken),
        repair=mend,
    )
