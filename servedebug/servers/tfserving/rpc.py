"""How TF Serving reads a gRPC request."""

from math import prod
from typing import Any

from servedebug.core import dtypes
from servedebug.core.advice import option
from servedebug.core.binary import unpack
from servedebug.core.errors import unreadable
from servedebug.core.findings import Effect
from servedebug.core.model import Model
from servedebug.core.request import Request, Tensor
from servedebug.core.text import plural, quote, shape_text
from servedebug.core.values import Array, Values
from servedebug.core.wire import Route, Wire
from servedebug.diagnosis.features import check_examples
from servedebug.diagnosis.output_names import report_unknown_output
from servedebug.formats.proto.classes import parse_binary, parse_text
from servedebug.formats.proto.tf_example import features_of
from servedebug.servers.tfserving import examples
from servedebug.servers.tfserving.datatypes import dtype_of
from servedebug.servers.tfserving.messages import messages
from servedebug.servers.tfserving.metadata import set_model_spec
from servedebug.servers.tfserving.parsing import RULES
from servedebug.servers.tfserving.paths import PREDICTION_SERVICE
from servedebug.servers.tfserving.selection import point_at_better, select
from servedebug.servers.tfserving.tensor_proto import FIELDS, content_strings, listed_values

# A ClassificationRequest and a RegressionRequest are the same bytes; the signature tells them apart.
EITHER = "Classify or Regress"
SERVICE = PREDICTION_SERVICE
_RULES = RULES._replace(bytes_help="Over gRPC, put the bytes themselves in string_val.")


def read_message(data: bytes, text: str | None) -> Wire | None:
    if text is not None:
        rpc, kind = (EITHER, "ClassificationRequest") if "example_list" in text else ("Predict", "PredictRequest")
        return Wire(parse_text(messages()[kind], text).SerializeToString(), rpc=rpc)
    for rpc, kind in ((EITHER, "ClassificationRequest"), ("Predict", "PredictRequest")):
        message = parse_binary(messages()[kind], data)
        if message is None:
            continue
        message.DiscardUnknownFields()
        whole = message.ByteSize() == len(data)
        if rpc == EITHER and whole and message.HasField("input"):
            return Wire(data, rpc=rpc)
        if rpc != EITHER and (message.inputs or message.model_spec.name or whole):
            return Wire(data, rpc=rpc)
    return None


def message_of(wire: Wire) -> Any:
    kind = {"Predict": "PredictRequest", **dict.fromkeys((EITHER, "Classify", "Regress"), "ClassificationRequest")}.get(
        wire.rpc or ""
    )
    message = parse_binary(messages()[kind], wire.body) if kind else None
    if message is None:
        raise unreadable(
            f"the request isn't a PredictRequest, which is what TF Serving's gRPC API takes. Check {option('--url')}."
        )
    return message


def route_of(wire: Wire) -> Route:
    spec = message_of(wire).model_spec
    return Route(spec.name or None, str(spec.version.value) if spec.HasField("version") else spec.version_label or None)


def addressed(wire: Wire, route: Route) -> Wire:
    if wire.rpc == EITHER and route.verb:
        wire = wire._replace(rpc=route.verb.title())
    if route_of(wire)[:2] == route[:2]:
        return wire
    message = message_of(wire)
    set_model_spec(message.model_spec, route)
    return wire._replace(body=message.SerializeToString(deterministic=True))


def parse(wire: Wire, model: Model | None, route: Route) -> Request:
    message = message_of(wire)
    request = Request(_RULES, "message", "predict", binary=True, grpc=True)
    names = set(message.inputs) if wire.rpc == "Predict" else {"inputs"}
    select(
        request,
        model,
        message.model_spec.signature_name,
        route.signature,
        lambda s: names == {spec.name for spec in s.inputs},
    )
    if wire.rpc != "Predict":
        _read_examples(
            request,
            message.input,
            examples.verb_for(request.signature) if wire.rpc == EITHER else str(wire.rpc).lower(),
        )
        return request
    if model and not request.findings:
        point_at_better(request, model, names, ignores_extra=False)
    request.complete = True
    request.id = message.client_id.decode(errors="surrogateescape") or None
    request.tensors = [_tensor(request, name, message.inputs[name]) for name in sorted(names)]
    for name in message.output_filter:
        if {"name": name} in request.outputs:
            request.refuse(
                "duplicate-name", f"the output {quote(name)} is in output_filter twice", "List it once.", tensor=name
            )
        report_unknown_output(request, name, None, Effect.REFUSED)
        request.outputs.append({"name": name})
    return request


def _read_examples(request: Request, given: Any, verb: str) -> None:
    request.form, request.verb = "examples", verb
    examples.check_signature(request, None)
    shared = given.example_list_with_context
    request.examples = [
        features_of(shared.context) | features_of(one) for one in (*given.example_list.examples, *shared.examples)
    ]
    spec = request.spec_for(None)
    if not request.examples:
        request.refuse("wrong-envelope", "the request has no examples", "Add one to input.example_list.", cause="empty")
    elif spec and spec.features:
        check_examples(request, request.examples, spec.features, lambda *_: (), editable=False)
    else:
        examples.note_unseen_features(request)


def _tensor(request: Request, name: str, proto: Any) -> Tensor:
    dtype, shape = dtype_of(proto.dtype), tuple(dim.size for dim in proto.tensor_shape.dim)
    tensor, label = Tensor(name, None, None), quote(name)
    spec = request.signature and request.signature.input(name)
    if spec and spec.layout:
        help = "Export a signature that takes its components as dense tensors."
        request.refuse(
            "unsupported-dtype",
            f"{label} is a {spec.layout} tensor, which TF Serving can't take",
            help,
            cause=spec.layout,
            tensor=name,
        )
    elif dtype is None:
        request.refuse(
            "invalid-dtype",
            f"{label} has no dtype",
            "Set it, as tf.make_tensor_proto() does.",
            cause="missing-key",
            tensor=name,
        )
    elif min(shape, default=0) < 0:
        help = "List its real sizes; -1 belongs only in the model's signature."
        request.refuse(
            "invalid-shape", f"{label} has the shape {shape_text(shape)}", help, cause="wildcard", tensor=name
        )
    else:
        tensor.dtype, tensor.shape = dtype, shape
        array = _values(request, tensor, proto, dtype, prod(shape)) if dtype in FIELDS and prod(shape) else None
        tensor.values = None if array is None else Values.of_array(array)
    return tensor


def _values(request: Request, tensor: Tensor, proto: Any, dtype: str, count: int) -> Array | None:
    label, content, field = quote(tensor.label), proto.tensor_content, FIELDS[dtype]
    used = [described.name for described, _ in proto.ListFields() if described.name.endswith("_val")]
    if content:
        if used:
            message = f"{label} has tensor_content, so TF Serving ignores its {used[0]}"
            request.warn("ignored-key", message, "Use one of the two.", tensor=tensor.name)
        needed = count * dtypes.SIZES.get(dtype, 0)
        array = None
        if dtype == "bytes":
            array = content_strings(content, count)
        elif len(content) == needed:
            array = unpack(content, dtype)
        if array is None and dtype == "bytes":
            request.refuse(
                "wrong-count",
                f"{label} has its strings in tensor_content, without their lengths",
                "Put them in string_val.",
                tensor=tensor.name,
            )
        elif array is None:
            request.refuse(
                "wrong-count",
                f"{label} has {plural(len(content), 'byte')}, "
                f"and {dtype} {shape_text(tensor.shape)} needs {min(needed, 10**30):,}",
                f'Use astype("{dtype}") before tobytes(), or correct the shape.',
                cause="float64-bytes" if dtype == "float32" and len(content) == 2 * needed else None,
                tensor=tensor.name,
            )
        return array
    array = listed_values(proto, dtype)
    if array.size == count:
        return array
    if array.size:
        does = "cuts the list short" if array.size > count else "repeats the last one"
        cause, problem = (
            "too-many" if array.size > count else "too-few",
            f"has {plural(array.size, 'value')} for the shape {shape_text(tensor.shape)}",
        )
    else:
        does, cause, problem = "reads zeros", "wrong-field", f"has its values in {used[0]}" if used else "has no values"
    request.add(
        "wrong-count",
        Effect.NOTE if array.size == 1 else Effect.ALTERED,  # one value for all is how TensorFlow writes a constant
        f"{label} {problem}, so TF Serving {does}",
        f"Put exactly {plural(min(count, 10**30), 'value')} in {field}.",
        cause=cause,
        tensor=tensor.name,
    )
    return None
