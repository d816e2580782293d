"""Over gRPC, KServe builds a DataFrame from each input's typed `contents`. From raw_input_contents it is empty."""

from tritonclient.grpc import service_pb2

from servedebug.core.errors import NotConvertible
from servedebug.core.findings import Effect
from servedebug.core.repairs import Rewrite, repair
from servedebug.core.request import Request
from servedebug.core.text import quote
from servedebug.core.wire import Wire
from servedebug.servers.openinference.datatypes import DTYPES
from servedebug.servers.openinference.framing import from_bytes
from servedebug.servers.openinference.rpc import CONTENTS_FIELDS


def from_raw(wire: Wire) -> Wire:
    message = service_pb2.ModelInferRequest.FromString(wire.body)
    for tensor, raw in zip(message.inputs, message.raw_input_contents):
        dtype = DTYPES.get(tensor.datatype, "")
        if dtype not in CONTENTS_FIELDS:
            problem = f"the column {quote(tensor.name)} is {tensor.datatype}, which a table can't hold over gRPC"
            raise NotConvertible(problem, "Send it as FP32.", tensor.name)
        getattr(tensor.contents, CONTENTS_FIELDS[dtype]).extend(from_bytes(raw, dtype).tolist())
    del message.raw_input_contents[:]
    return wire._replace(body=message.SerializeToString())


def check(request: Request, wire: Wire) -> None:
    if not service_pb2.ModelInferRequest.FromString(wire.body).raw_input_contents:
        return
    try:
        mend = repair("moved the values into each input's contents", Rewrite(from_raw(wire).body), safe=True)
    except (NotConvertible, ValueError):
        mend = None
    message = "under content_type pd, KServe doesn't read raw_input_contents, so the model gets an empty table"
    request.add("wrong-envelope", Effect.BREAKS, message, "Fill each input's contents.", cause="raw-table", repair=mend)
