"""The text that `saved_model_cli show` prints, pasted with whatever surrounds it."""

import re

from servedebug.core.model import Model, Signature, TensorSpec
from servedebug.servers.tfserving.datatypes import dtype_of
from servedebug.servers.tfserving.signature import INTERNAL

_QUOTED = r"""\[['"\u2018\u201c]([^\n\]]{0,500})['"\u2019\u201d]\]"""
_TOKEN = re.compile(
    rf"(?P<tags>MetaGraphDef with tag-set:[^\n]{{0,100}}?contains)|(?P<signature>signature_def{_QUOTED})"
    rf"|(?P<tensor>(?:in|out)puts{_QUOTED} tensor_info)|dtype:[ \t]*(?P<dtype>DT_\w+)"
    r"|shape:[ \t]*(?P<shape>unknown_rank|\([-0-9, ]{0,500}\))|Method name is:[ \t]*(?P<method>[\w/]*)"
    r"|(?<![\w] )\bname:[ \t]*(?P<name>\S*)|(?P<end>(?:Concrete|Defined) Functions:)"
)


def read_cli_text(text: str) -> Model | None:
    signatures: dict[str, dict[str, list[TensorSpec]]] = {}
    methods: dict[str, str] = {}
    current, served = "serving_default", True  # a single signature is printed without its name
    specs: list[TensorSpec] = []
    for token in _TOKEN.finditer(text):
        kind = token.lastgroup or ""
        value = token[kind]
        if kind == "tags":
            served, specs = "serve" in value, []
        elif kind == "end" or not served:
            specs = []
        elif kind == "signature":
            current, specs = token[3], []
            signatures[current] = {"inputs": [], "outputs": []}
        elif kind == "tensor":
            specs = signatures.setdefault(current, {"inputs": [], "outputs": []})[value.partition("[")[0]]
            specs.append(TensorSpec(token[5], None, None))
        elif kind == "method":
            methods[current], specs = value, []
        elif specs:
            specs[-1] = _with_field(specs[-1], kind, value)
    found = tuple(
        Signature(name, tuple(sides["inputs"]), tuple(sides["outputs"]), method=methods.get(name) or None)
        for name, sides in sorted(signatures.items())
        if name not in INTERNAL
    )
    return (
        Model("tfserving", None, found) if any(signature.inputs or signature.outputs for signature in found) else None
    )


def _with_field(spec: TensorSpec, kind: str, value: str) -> TensorSpec:
    if kind == "dtype":
        return spec._replace(dtype=dtype_of(value))
    if kind == "shape":
        return spec._replace(
            shape=None
            if value == "unknown_rank"
            else tuple(max(int(size), -1) for size in re.findall(r"-?[0-9]{1,18}", value))
        )
    if value:
        return spec._replace(graph_name=spec.graph_name or value)
    return spec._replace(layout="sparse") if spec.dtype else spec._replace(layout="ragged", shape=None)
