"""saved_model.pb, and its text form saved_model.pbtxt."""

import os
from functools import cache
from typing import Any

from servedebug.formats.files import decode_text, read_bytes
from servedebug.formats.proto.classes import Messages, parse_binary, parse_text
from servedebug.servers.tfserving.datatypes import NUMBERS
from servedebug.servers.tfserving.messages import SAVED_MODEL, TENSORS, messages

_REFERENCE_OFFSET = 100  # DT_FLOAT_REF is DT_FLOAT + 100


def read_meta_graphs(file: str) -> list[Any]:
    """None at all for a file that is no SavedModel."""
    data = read_bytes(file)
    if os.path.splitext(file)[1] == ".pbtxt":
        data = _as_binary(decode_text(data))
    saved = parse_binary(messages()["SavedModel"], data)
    return [] if saved is None else list(saved.meta_graphs)


def _as_binary(text: str) -> bytes:
    try:
        return bytes(parse_text(_text_messages()["SavedModel"], text, lenient=True).SerializeToString())
    except (ValueError, RecursionError):
        return b""


@cache
def _text_messages() -> Messages:
    """The graph stays bytes in the binary form, and text has to spell it out."""
    spelt_out = {
        "MetaGraphDef": SAVED_MODEL["MetaGraphDef"].replace("graph_def=2:bytes", "graph_def=2:GraphDef"),
        "AnyList": "",  # text unpacks an Any as its own message, which we lack, so it is skipped
    }
    references = {f"{name}_REF": number + _REFERENCE_OFFSET for name, number in NUMBERS.items() if number}
    return Messages(TENSORS | SAVED_MODEL | spelt_out, {"DataType": NUMBERS | references})


def top_nodes(graph: Any) -> list[Any]:
    """The name, operation and inputs of each node outside the graph's functions."""
    parsed = parse_binary(_outline_messages()["Graph"], graph.graph_def)
    return [] if parsed is None else list(parsed.node)


def operations(graph: Any) -> set[str]:
    """Every operation that the graph uses, in its functions too."""
    parsed = parse_binary(_outline_messages()["Graph"], graph.graph_def)
    if parsed is None:
        return set()
    bodies = [parsed.node, *(function.node for function in parsed.library.function)]
    return {node.op for body in bodies for node in body}


@cache
def _outline_messages() -> Messages:
    return Messages(
        {
            "Graph": "node=1:Node[] library=2:Library",
            "Library": "function=1:Function[]",
            "Function": "node=3:Node[]",
            "Node": "name=1:string op=2:string input=3:string[]",
        }
    )
