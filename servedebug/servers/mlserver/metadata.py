"""Ask a running MLServer."""

from typing import Any

from servedebug.core.model import Listing, Model
from servedebug.core.wire import Route
from servedebug.servers.defaults import detail
from servedebug.servers.openinference import metadata
from servedebug.servers.openinference.metadata import identify as probe
from servedebug.servers.openinference.signature import model_from
from servedebug.servers.protocols import Identity, understood
from servedebug.transport.link import Link

__all__ = ["describe", "detail", "list_models", "probe"]

# MLServer's protobuf has `parameters` in the metadata, which the client that we use lacks.
_MODEL_PARAMETERS, _TENSOR_PARAMETERS = 6, 4


def list_models(link: Link, identity: Identity) -> list[Listing]:
    return metadata.list_models(link)


def describe(link: Link, identity: Identity, route: Route) -> Model:
    reply, document = metadata.model_call(link, route)
    if reply.status != 200:
        raise metadata.failure(link, route, reply, document, metadata.list_models)
    with understood(link):
        if link.address.grpc:
            _add_parameters(document, reply.body)
        return model_from(document, "mlserver", route.version)


def _add_parameters(document: dict[str, Any], body: bytes) -> None:
    from tritonclient.grpc import service_pb2

    message = service_pb2.ModelMetadataResponse.FromString(body)
    document["parameters"] = _parameters_in(message, _MODEL_PARAMETERS)
    for side in ("inputs", "outputs"):
        for entry, tensor in zip(document.get(side, ()), getattr(message, side)):
            entry["parameters"] = _parameters_in(tensor, _TENSOR_PARAMETERS)


def _parameters_in(message: Any, number: int) -> dict[str, str]:
    """A map that protobuf kept as an unknown field. Its entries are those of a request's parameters."""
    from google.protobuf.unknown_fields import UnknownFieldSet
    from tritonclient.grpc import service_pb2

    from servedebug.formats.proto.classes import parse_binary

    unknown: Any = UnknownFieldSet(message)
    fields = (field.data for field in unknown if field.field_number == number)
    entries = (parse_binary(service_pb2.ModelInferRequest.ParametersEntry, data) for data in fields)
    return {entry.key: entry.value.string_param for entry in entries if entry is not None}
