"""The request that tritonclient would make of its InferInput and InferRequestedOutput objects."""

from typing import Any

from servedebug.core.wire import Wire
from servedebug.formats.json.literal import to_body
from servedebug.servers.openinference.encode import frame


def wire_of(inputs: Any, outputs: Any) -> Wire | None:
    items = inputs if isinstance(inputs, (list, tuple)) else [inputs]
    if not items or not all(type(item).__name__ == "InferInput" for item in items):
        return None
    wanted = [requested_output(output) for output in outputs or ()]
    if hasattr(items[0], "_get_content"):
        from tritonclient.grpc import service_pb2

        from servedebug.servers.openinference.rpc import RPC, set_parameters

        message = service_pb2.ModelInferRequest(inputs=[item._get_tensor() for item in items])
        message.raw_input_contents.extend(data for item in items if (data := item._get_content()) is not None)
        for output in wanted:
            set_parameters(message.outputs.add(name=output["name"]).parameters, output.get("parameters"))
        return Wire(message.SerializeToString(), rpc=RPC)
    root: dict[str, Any] = {"inputs": [item._get_tensor() for item in items]}
    root |= {"outputs": wanted} if wanted else {"parameters": {"binary_data_output": True}}
    pieces = [data for item in items if (data := item._get_binary_data()) is not None]
    return frame(to_body(root), pieces)


def requested_output(output: Any) -> dict[str, Any]:
    """A name, a dictionary, or either client's InferRequestedOutput."""
    described = output._get_tensor() if hasattr(output, "_get_tensor") else output
    if isinstance(described, (str, dict)):
        return {"name": described} if isinstance(described, str) else dict(described)
    from servedebug.servers.openinference.rpc import parameters_of

    return {"name": described.name} | parameters_of(described.parameters)
