"""Each parameter of a JSON body against its schema, once the names are matched."""

from typing import Any

from servedebug.core.findings import Effect
from servedebug.core.model import Signature
from servedebug.core.repairs import Move, repair
from servedebug.core.request import Request, Tensor
from servedebug.core.schemas import Schema, schema_of, takes_whole_body
from servedebug.formats.json.document import Document
from servedebug.formats.json.nested import expanded, is_list
from servedebug.servers.bentoml import tensors
from servedebug.servers.bentoml.faults import Faults
from servedebug.servers.bentoml.signature import WHOLE_BODY
from servedebug.servers.bentoml.unions import OTHER_MEMBERS
from servedebug.servers.bentoml.validation import validate

_NULL = {"type": "null"}


def review(request: Request) -> None:
    signature, document = request.signature, request.source
    if signature is None or not isinstance(document, Document) or request.form != "keyed":
        return
    whole = takes_whole_body(signature)
    faults = Faults(WHOLE_BODY if whole else None)
    others = {}
    for tensor in request.tensors:
        if tensor.spec is None or tensor.name != tensor.spec.name:
            continue
        value = document.root if whole else document.root[tensor.name]
        schema = schema_of(signature, tensor.spec.name)
        if signature.batchable and schema.get("type") == "tensor" and not schema.get("shape") and not is_list(value):
            schema = {"type": "array"}  # an array without dimensions can't be batched
        if not _check_apart(request, signature, tensor, value, schema):
            others[tensor.data] = expanded(value), schema
    validate(faults, signature, others)
    request.findings += faults.findings()


def _check_apart(request: Request, signature: Signature, tensor: Tensor, value: Any, schema: Schema) -> bool:
    """A tensor gets the diagnosis that every server shares, and its values stay out of Python's lists."""
    is_keyed = isinstance(value, dict) and len(value) == 1
    if takes_whole_body(signature) and is_keyed and schema.get("type") in ("array", "tensor"):
        request.add(
            "wrong-envelope",
            Effect.REFUSED,
            "the API takes the value as the whole body, with no key around it",
            "Send the list itself.",
            cause="keyed-root",
            path=(),
            repair=repair("sent the value without its key", Move((*value,), ()), safe=True),
        )
        return True
    if schema.get("type") != "tensor" or value is None or schema.get(OTHER_MEMBERS, [_NULL]) != [_NULL]:
        return False
    tensors.check(request, tensor, value, schema)
    return True
