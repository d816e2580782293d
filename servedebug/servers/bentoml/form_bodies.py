"""A form as BentoML reads it: files as they are, and every other field as JSON where it is JSON."""

import json
from collections.abc import Sequence
from functools import partial
from typing import Any

from servedebug.core.binary import as_text
from servedebug.core.findings import Effect
from servedebug.core.limits import MIB
from servedebug.core.model import Signature
from servedebug.core.repairs import Edit, Move, Put, Rewrite
from servedebug.core.request import Request
from servedebug.core.schemas import schema_of
from servedebug.core.text import quote
from servedebug.core.wire import Wire
from servedebug.formats.http.multipart import BrokenForm, FormPart, read_form, write_form
from servedebug.formats.json.document import Document
from servedebug.formats.json.literal import to_body
from servedebug.formats.json.nested import expanded, kind_of
from servedebug.servers.bentoml.faults import Faults, Mend
from servedebug.servers.bentoml.uploads import file_schema
from servedebug.servers.bentoml.validation import validate

_LARGEST_FIELD = MIB  # Starlette's limit on a part that is no upload


def check(request: Request, wire: Wire, signature: Signature) -> None:
    try:
        parts = read_form(wire)
    except BrokenForm as error:
        help = "Let the client write Content-Type itself: with files= in requests, or -F in curl, don't set it."
        request.add("wrong-header", Effect.BREAKS, f"the form can't be read: {error}", help, cause="multipart")
        return
    faults = Faults(translate=partial(_rewritten, parts))
    by_name: dict[str, list[FormPart]] = {}
    for part in parts:
        by_name.setdefault(part.name, []).append(part)
    values = {name: _value(faults, signature, same) for name, same in by_name.items()}
    validate(faults, signature, {(): (values, signature.body_schema or {})})
    request.findings += faults.findings()


def field(name: str, value: Any) -> FormPart:
    """Any value as a part that BentoML reads back unchanged."""
    content = to_body(value)
    if isinstance(value, str) and not _is_json(value.encode(errors="replace")):
        content = value.encode(errors="surrogateescape")
    return FormPart(name, content, f"{name}.json" if len(content) > _LARGEST_FIELD else None)


def _is_json(content: bytes) -> bool:
    try:
        json.loads(content)
    except RecursionError:
        return True
    except ValueError:
        return False
    return True


def _value(faults: Faults, signature: Signature, parts: list[FormPart]) -> Any:
    """What the parts of one name give that parameter."""
    name = parts[0].name
    if signature.input(name) is None:
        return None
    schema, is_file = schema_of(signature, name), file_schema(signature, name) is not None
    if is_file and schema.get("type") == "array":
        return parts
    if len(parts) > 1:
        message = f"{quote(name)} is in the form {len(parts)} times, and BentoML reads only the "
        message += "first" if is_file else "last"
        help = "Send one file a request." if is_file else "Send it once; write a list as JSON."
        faults.add("duplicate-key", Effect.ALTERED, message, help, (name,))
    if is_file:
        return parts[0]
    return _field_value(faults, parts[-1], takes_text=schema.get("type") == "string")


def _field_value(faults: Faults, part: FormPart, takes_text: bool) -> Any:
    name, path = quote(part.name), (part.name,)
    if part.filename is None and len(part.content) > _LARGEST_FIELD:
        message, help = f"{name} is over the 1 MiB that a form's field may have", "Send it as a file: -F NAME=@FILE."
        faults.add("too-large", Effect.RISKY, message, help, path)
    text = as_text(part.content)
    if text is None:
        message = f"{name} isn't a file parameter, and its part is binary data"
        faults.add("invalid-text", Effect.BREAKS, message, "Send UTF-8 text, or JSON.", path)
        return ""
    if not _is_json(part.content):
        return text
    value = (
        expanded(Document(part.content, last_wins=True).root) if text.lstrip()[0] in "[{" else json.loads(part.content)
    )
    if takes_text and not isinstance(value, (str, type(None))):
        message = f"BentoML reads {name} as JSON, so it is {kind_of(value)}, and the API takes a string"
        help = "Put double quotes around it, with --form-string in curl."
        mend = Mend(f"quoted {name}", Put(path, text), safe=True)
        faults.add("wrong-value-type", Effect.RISKY, message, help, path, cause="form-field", mend=mend)
        return text
    return value


def _rewritten(parts: list[FormPart], edits: Sequence[Edit]) -> list[Edit] | None:
    """Edits of whole fields, as a new form. One that reaches inside a field's JSON isn't offered."""
    for edit in edits:
        if isinstance(edit, Move) and edit.to and len(edit.path) == 1:
            parts = [part._replace(name=str(edit.to[0])) if (part.name,) == edit.path else part for part in parts]
        elif isinstance(edit, Put) and (place := _place(parts, edit)) is not None:
            new = edit.value if isinstance(edit.value, FormPart) else field(parts[place].name, edit.value)
            parts = [*parts[:place], new, *parts[place + 1 :]]
        else:
            return None
    form = write_form(parts)
    return [Rewrite(form.body, form.headers)]


def _place(parts: list[FormPart], edit: Put) -> int | None:
    """The index of the part that an edit replaces: a parameter's only one, or one of a list of files."""
    places = [index for index, part in enumerate(parts) if (part.name,) == edit.path[:1]]
    if len(edit.path) == 1 and len(places) == 1:
        return places[0]
    if isinstance(edit.value, FormPart) and isinstance(edit.path[-1], int):
        return places[edit.path[-1]]
    return None
