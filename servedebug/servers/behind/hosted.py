"""What SageMaker and Vertex AI share: a container of the user's choice, which may be Triton's."""

from servedebug.core.model import Model, Signature
from servedebug.core.request import Call, Request
from servedebug.core.result import Result
from servedebug.core.wire import Reply, Route, Wire
from servedebug.servers.behind import binary_type, plain
from servedebug.servers.behind.plain import TRITON
from servedebug.servers.editing import Editor
from servedebug.servers.registry import server_of_wire


class Adapter(plain.Adapter):
    vendor: str  # its name in the content type of binary data

    def parse(self, wire: Wire, model: Model | None, route: Route) -> Request:
        if self.backend not in (None, TRITON):
            return super().parse(wire, model, route)
        if self.backend is None and not (binary_type.is_binary_type(wire) or _has_tensors(wire)):
            return self.parse_any(wire)
        request = TRITON.requests.parse(binary_type.as_tritons(wire), model, route._replace(verb=None))
        binary_type.check(request, wire, self.vendor)
        return request

    def encode(self, call: Call, model: Model | None, route: Route) -> Wire:
        return binary_type.as_fronts(super().encode(call._replace(verb=None), model, route), self.vendor)

    def plain_body(self, call: Call) -> object:
        return plain.as_instances(call)

    def editor(self, wire: Wire, request: Request) -> Editor:
        # After an edit of binary data the length is in Triton's own header, and the next round moves it back.
        if request.rules.server == TRITON.title:
            return TRITON.requests.editor(binary_type.as_tritons(wire), request)
        return super().editor(wire, request)

    def decode(self, reply: Reply, signature: Signature | None) -> Result | None:
        framed = binary_type.as_tritons(reply)
        if framed is not reply:
            return TRITON.responses.decode(framed, signature)
        return super().decode(reply, signature)


def _has_tensors(wire: Wire) -> bool:
    head = wire.body[:4096]
    return server_of_wire(wire) is TRITON and b'"inputs"' in head and b'"shape"' in head
