"""tritonclient's own objects, which know what the wire doesn't: the line of each input, and each output asked for."""

from __future__ import annotations

import sys
from weakref import WeakKeyDictionary

from . import calls, exceptions, sites

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .patching import Finish, Patcher


def observe(patcher: Patcher, module: Any) -> None:
    places: WeakKeyDictionary[Any, dict[str, Any]] = WeakKeyDictionary()

    def on_made(tensor: Any, *arguments: Any, **keywords: Any) -> None:
        places[tensor] = {"made": sites.described(sites.current_place(own_frames=2))}

    def on_filled(tensor: Any, *arguments: Any, **keywords: Any) -> Finish:
        place = sites.described(sites.current_place(own_frames=2))
        places[tensor] = {**places.get(tensor, {}), "filled": place}
        return lambda _, error: _report_unfit(patcher, tensor, place, error) if error else None

    def using(role: str) -> Any:
        return lambda tensor: calls.note_tensor(f"{role} {tensor.name()}", places.get(tensor, {}))

    def on_as_numpy(result: Any, name: Any = None) -> Finish:
        return lambda array, error: _report_absent(patcher, result, name) if array is None and not error else None

    patcher.observe(module.InferInput, "__init__", on_made)
    patcher.observe(module.InferInput, "set_data_from_numpy", on_filled)
    patcher.observe(module.InferInput, "_get_tensor", using("input"))
    patcher.observe(module.InferRequestedOutput, "__init__", on_made)
    patcher.observe(module.InferRequestedOutput, "_get_tensor", using("output"))
    patcher.observe(module.InferResult, "as_numpy", on_as_numpy)
    if module.__name__.endswith("grpc"):
        _observe_queue(patcher, module)


def _observe_queue(patcher: Patcher, module: Any) -> None:
    from .grpc_client import note_queued

    def on_enqueue(stream: Any, request: Any) -> None:
        if request is not None:  # which ends the stream
            note_queued(patcher, getattr(stream, "_response_iterator", None), request)

    home = sys.modules.get("tritonclient.grpc._infer_stream", module)  # older releases are one file
    patcher.observe(home._InferStream, "_enqueue_request", on_enqueue)


def _report_unfit(patcher: Patcher, tensor: Any, place: Any, error: BaseException) -> None:
    """The client may catch this, and then nothing is sent that would show the fault."""
    event = {"kind": "exception", "texts": [exceptions.text_of(error)], "caller": place}
    patcher.hook.send({**event, "tensor": str(tensor.name()), "is_final": False})


def _report_absent(patcher: Patcher, result: Any, name: Any) -> None:
    response = result.get_response()
    if isinstance(response, dict):
        model, names = response.get("model_name"), [output["name"] for output in response.get("outputs") or ()]
    else:
        model, names = response.model_name, [output.name for output in response.outputs]
    # The last message of a stream may be empty, and an output in shared memory has no values here.
    if names and name not in names:
        caller = sites.described(sites.current_place())
        patcher.hook.send({"kind": "absent", "name": str(name), "outputs": names, "model": model, "caller": caller})
