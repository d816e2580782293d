"""A value of another JSON type than its schema states.

That is a warning, so that `send` sends it: /schema.json shows only a union's first member, and a validator of the
service may convert the value. Only a batchable API's list is certain.
"""

from typing import Any

from servedebug.core.findings import Effect
from servedebug.core.model import Signature
from servedebug.core.repairs import Path, Put, Unquote, Wrap
from servedebug.core.schemas import Schema, takes_whole_body
from servedebug.formats.json.document import Document
from servedebug.formats.json.literal import dumps
from servedebug.formats.json.nested import is_list, kind_of
from servedebug.servers.bentoml import scalars
from servedebug.servers.bentoml.constraints import shown
from servedebug.servers.bentoml.faults import Faults, Mend, name_at

_ONE_ITEM = "A batchable API takes a list even for one item, and answers with a list: that item's result is element 0."
_HIDDEN_UNION = " The schema shows only a union's first member: if the parameter is a union that takes this, ignore it."
_NO_UNION = " BentoML refuses it, unless a validator of the service converts it."


def is_batch(signature: Signature, path: Path) -> bool:
    """Whether this is the list that a batchable API takes."""
    return bool(signature.batchable) and len(path) == (0 if takes_whole_body(signature) else 1)


def report(faults: Faults, signature: Signature, value: Any, schema: Schema, path: Path, unions_shown: bool) -> None:
    name, wanted = name_at(path), str(schema.get("type"))
    message = f"{name} must be of the type {wanted}, and is {kind_of(value)}"
    certain = wanted == "array" and is_batch(signature, path)
    caveat = _NO_UNION if unions_shown else _HIDDEN_UNION
    # Where a union may take the value as it is, a rewrite could change what the service does with it.
    one_reading = certain or unions_shown

    code, cause, help, mend = "wrong-value-type", None, f"Send a value of the type {wanted}.", None
    if (converted := scalars.converted(value, wanted)) is not None:
        cause, caveat = "converted", ""
        message = f"{name} is {shown(value)}, which pydantic turns into {shown(converted)} unless the field is strict"
        mend = Mend(f"rewrote {name} as {shown(converted)}", Put(path, converted), safe=True)
    elif _holds_json(value, wanted):
        code, cause, help = "double-encoded", "stringified", "Call json.dumps() once, on the whole body."
        mend = Mend(f"unquoted {name}", Unquote(path), safe=one_reading)
    elif wanted == "array" and value is not None:
        code, cause, help = "wrong-shape", "missing-batch-dim", "Put it in a list."
        mend = Mend(f"put {name} in a list", Wrap(path), safe=one_reading)
    elif isinstance(value, list) and len(value) == 1 and scalars.has_type(value[0], wanted):
        code, cause, help = "wrong-shape", "extra-batch-dim", "The API takes one item, so send it without the list."
        mend = Mend(f"took {name} out of its list", Put(path, value[0]), safe=one_reading)
    elif wanted == "string" and scalars.is_number(value):
        mend = Mend(f"quoted {name}", Put(path, dumps(value)), safe=False)

    effect, help = Effect.RISKY, help + caveat
    if certain:
        effect, help = Effect.REFUSED, _ONE_ITEM
    faults.add(code, effect, message, help, path, cause=cause, expected=wanted, actual=kind_of(value), mend=mend)


def _holds_json(value: Any, wanted: str) -> bool:
    """Whether a string is the JSON text of the list or object that is wanted."""
    if not isinstance(value, str) or not value.lstrip().startswith(("[", "{")):
        return False
    document = Document(value.encode(errors="replace"))
    return not document.flaws and wanted == ("array" if is_list(document.root) else "object")


def report_flat_row(faults: Faults, signature: Signature, value: list[Any], items: Schema, path: Path) -> bool:
    """[1, 2] for a list of lists is one fault: it is one row, or two rows of one value, and only the user knows."""
    if items.get("type") != "array" or not value or any(isinstance(item, (list, type(None))) for item in value):
        return False
    name = name_at(path)
    message = f"{name} must be a list of lists, and is a flat list"
    help = _ONE_ITEM if is_batch(signature, path) else "Put each row in a list of its own."
    mend = Mend(f"put {name} in a list, as one row", Wrap(path), safe=len(value) == 1)
    faults.add("wrong-shape", Effect.RISKY, message, help, path, cause="missing-batch-dim", mend=mend)
    return True
