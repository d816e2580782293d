"""A file or image parameter, which travels as a part of a multipart form."""

import fnmatch
import mimetypes
import re
from typing import Any

from servedebug.core.advice import input_file
from servedebug.core.binary import as_text, image_format
from servedebug.core.findings import Effect
from servedebug.core.model import Signature
from servedebug.core.repairs import Path, Put
from servedebug.core.schemas import Schema, innermost, schema_of
from servedebug.core.text import quote
from servedebug.formats.http.multipart import FormPart
from servedebug.formats.json.nested import kind_of
from servedebug.servers.bentoml.faults import Faults, Mend, name_at

ANY_FILE = "application/octet-stream"
_URL = re.compile(rb"""["']*https?://""", re.I)


def file_schema(signature: Signature, name: str) -> Schema | None:
    """The schema of each file that an input takes; None if it takes no files."""
    schema, rank = innermost(schema_of(signature, name), signature.body_schema or {})
    return schema if schema.get("type") == "file" and rank <= 1 else None


def file_inputs(signature: Signature) -> list[str]:
    return [spec.name for spec in signature.inputs if spec.dtype == "file"]


def how_to_send(name: str) -> str:
    return f"Send a multipart form: -F {quote(name + '=@FILE')} in curl, files= in requests, or {input_file()}."


def upload(name: str, content: bytes, filename: str | None, schema: Schema) -> FormPart:
    """A file as a part, under the type that BentoML will take it as. Without a type, it takes any."""
    if kind := image_format(content):
        return FormPart(name, content, filename or f"{name}.{kind.lower()}", f"image/{kind.lower()}")
    wanted = str(schema.get("content_type", "*"))
    guess = mimetypes.guess_type(filename or "")[0]
    if schema.get("pil"):  # Pillow tells the format best by itself
        guess = None
    elif "*" not in wanted and (guess or wanted).replace("/x-", "/") in (wanted, ANY_FILE):
        guess = wanted
    return FormPart(name, content, filename or name, guess)


def check(faults: Faults, value: Any, schema: Schema, path: Path) -> None:
    name = name_at(path)
    if not isinstance(value, FormPart):
        _report_in_json(faults, value, schema, path)
    elif value.filename is None and _URL.match(value.content):
        faults.unchecked(f"{name} is a URL, which BentoML downloads, so the file wasn't checked", path)
    elif value.filename is None:
        message = f"{name} takes a file, and is the text {quote(value.content[:200].decode(errors='replace'), 30)}"
        help = "Put @ before the file's name in curl's -F; in requests, pass it in files= and not in data=."
        faults.add("wrong-value-type", Effect.REFUSED, message, help, path, cause="file-name")
    elif schema.get("pil"):
        _check_image(faults, value, path)
    else:
        _check_content_type(faults, value, schema, path)


def _report_in_json(faults: Faults, value: Any, schema: Schema, path: Path) -> None:
    message = f"{name_at(path)} takes a file, which can't travel in JSON, and is {kind_of(value)}"
    help = how_to_send(str(faults.input_at(path)))
    # Only a Path is refused at once. In place of an image, the service's own code gets the JSON value.
    effect = Effect.BREAKS if schema.get("pil") or value is None else Effect.REFUSED
    faults.add("wrong-envelope", effect, message, help, path, cause="file-in-json")


def _check_image(faults: Faults, part: FormPart, path: Path) -> None:
    name, kind, stated = name_at(path), image_format(part.content), part.content_type or ""
    if kind is None and as_text(part.content[:200]) is None:
        faults.unchecked(f"{name} is in no image format that we know, though Pillow may", path)
    elif kind is None:
        message = f"{name} takes an image, and its file is {'text' if part.content else 'empty'}"
        help = "Send the image file's own bytes, not base64 or its name."
        faults.add("wrong-value-type", Effect.BREAKS, message, help, path, cause="not-an-image")
    elif stated.startswith("image/") and stated.upper() != f"IMAGE/{kind.upper()}":
        right = f"image/{kind.lower()}"
        message = f"{name} is a {kind} image sent as {quote(part.content_type)}, so BentoML can't open it"
        help = f"Send it as {right}: curl takes the type from the file's name, unless you add ';type={right}'."
        mend = Mend(f"sent {name} as {right}", Put(path, part._replace(content_type=right)), safe=True)
        faults.add("wrong-header", Effect.REFUSED, message, help, path, cause="part-type", mend=mend)
    elif kind == "PNG" and b"IEND" not in part.content:
        message, help = f"{name} is a PNG image that is cut short", "Read the whole file, in binary mode."
        faults.add("suspect-values", Effect.RISKY, message, help, path, cause="cut-image")


def _check_content_type(faults: Faults, part: FormPart, schema: Schema, path: Path) -> None:
    wanted = schema.get("content_type")
    if not isinstance(wanted, str) or part.content_type is None or fnmatch.fnmatch(part.content_type, wanted[:200]):
        return
    name = name_at(path)
    right = upload(part.name, part.content, part.filename, schema).content_type or wanted
    mend = None
    if "*" not in right and fnmatch.fnmatch(right, wanted[:200]):
        mend = Mend(f"sent {name} as {right}", Put(path, part._replace(content_type=right)), safe=False)
    message = f"{name} is sent as {quote(part.content_type)}, and the API takes {quote(wanted)}"
    help = "Send such a file, and state its type: in curl, add ';type=TYPE' after the file's name."
    faults.add("wrong-header", Effect.REFUSED, message, help, path, cause="part-type", expected=wanted, mend=mend)
