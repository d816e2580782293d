"""Reading config.pbtxt into a Subject."""

import codecs
import os

from servedebug.core.advice import option
from servedebug.core.errors import UsageError
from servedebug.core.findings import Effect
from servedebug.core.text import quote
from servedebug.formats.files import decode_text, is_wide, read_bytes
from servedebug.formats.proto.text import Slip, parse_text_proto
from servedebug.formats.proto.text_blocks import Block
from servedebug.lint.folders import SLIP_CODES, contents, file_fault
from servedebug.lint.stand_ins import known_as
from servedebug.lint.triton.schema import NEWEST_KNOWN, ROOT, SCHEMA
from servedebug.lint.triton.subject import CONFIG, Subject
from servedebug.servers.releases import Release, release_title
from servedebug.servers.triton.versions import BASELINE

# Triton takes these strings as names of things that must exist, and other strings as they come.
_NAMES_OF_THINGS = {"backend", "platform", "default_model_filename", "model_name", "label_filename"}
_SIGNATURE_FIELDS = {"max_batch_size", "input", "output", "model_transaction_policy", "sequence_batching"}
_WIRING_FIELDS = {"input", "output", "ensemble_scheduling"}


def read_config(subject: Subject) -> None:
    if not os.path.isfile(subject.file):
        _look_for_stray_config(subject)
        return
    try:
        data = read_bytes(subject.file)
        parse_config(subject, decode_text(data))
    except UsageError as error:
        subject.readable = False
        subject.doubt(None, str(error), "Mend the file, and run this again.")
        return
    if is_wide(data):
        subject.refuse("config-syntax", 0, "the file is saved as UTF-16 or UTF-32", "Save it as UTF-8 without a BOM.")
    elif data.startswith(codecs.BOM_UTF8):
        message = "the file starts with a byte order mark, which Triton can't parse"
        subject.refuse("config-syntax", 0, message, "Save it as UTF-8 without a BOM.")


def parse_config(subject: Subject, text: str) -> None:
    subject.text = text
    start = len(text) - len(text.lstrip())
    if text[start : start + 1] == "{" and text[start + 1 :].lstrip().startswith('"'):
        subject.readable = False
        help = "Write protobuf text: no outer braces, and no quotes around a field's name or a type."
        subject.refuse("config-syntax", start, f"{os.path.basename(subject.file)} holds JSON", help)
        return
    subject.config, slips, subject.readable = parse_text_proto(text, SCHEMA, ROOT)
    for slip in slips:
        _report_slip(subject, slip)
    if subject.config.unknown & _WIRING_FIELDS:
        subject.readable = False
    _check_new_fields(subject)


def _report_slip(subject: Subject, slip: Slip) -> None:
    is_placeholder = slip.kind in ("placeholder", "quoted-placeholder")
    if is_placeholder and (not slip.path or slip.path[0] in _SIGNATURE_FIELDS):
        subject.provisional = "config.pbtxt is a template, and its placeholders leave parts of the signature unknown"
    if slip.kind == "unknown-field" and subject.release and subject.release > NEWEST_KNOWN:
        help = f"{slip.help} It may also be newer than the fields that we know."
        subject.report(Effect.RISKY, SLIP_CODES[slip.kind], slip.at, slip.message, help)
    elif slip.kind != "quoted-placeholder":
        subject.refuse(SLIP_CODES[slip.kind], slip.at, slip.message, slip.help)
    elif slip.path[-1] in _NAMES_OF_THINGS or (slip.path == ("name",) and subject.config["name"] != subject.name):
        subject.refuse("placeholder", slip.at, slip.message, slip.help)
    elif slip.path != ("parameters", "value", "string_value"):  # those hang on the backend, which is settled later
        help = "Triton takes it as plain text. Fill in the template."
        subject.report(Effect.RISKY, "placeholder", slip.at, slip.message, help)


def _newer_fields(config: Block) -> list[tuple[Block, str, Release]]:
    tensors = config["input"] + config["output"]
    return [
        (config, "runtime", (2, 42)),
        *((tensor, "is_non_linear_format_io", (2, 49)) for tensor in tensors),
        (config, "model_metrics", (2, 52)),
        (config["ensemble_scheduling"], "max_inflight_requests", (2, 63)),
    ]


def _check_new_fields(subject: Subject) -> None:
    for block, name, since in _newer_fields(subject.config):
        if name not in block:
            continue
        message = f"the field {name} is known only from {release_title(since)}"
        if subject.older_than(since):
            subject.refuse("config-field", block.at(name), message, "Remove it, or upgrade the server.")
        elif subject.release is None and since > BASELINE:
            subject.doubt(block.at(name), message, f"Pass {option('--server-version')} with your server's release.")


def _look_for_stray_config(subject: Subject) -> None:
    """Triton ignores a config under another name or in a version folder, and makes up its own."""
    names = contents(subject.path())
    strays = [name for name in names if name.lower().startswith("config.") or name.endswith((".pbtxt", ".pbtext"))]
    strays = [name for name in strays if ".pb" in name.lower() or name == "config.txt"]
    strays += [os.path.join(name, CONFIG) for name in names if name.isdecimal()]
    for stray in strays:
        if os.path.isfile(subject.path(stray)):
            message = f"Triton ignores {quote(stray)}, and treats the model as having no config"
            help = f"Rename it to {known_as(subject.file)}."
            if stray.endswith((".template", ".tmpl", ".tpl", ".in", ".j2", ".jinja")):
                help = f"Fill in the template, and save the result as {known_as(subject.file)}."
            subject.add(file_fault("wrong-layout", subject.path(stray), message, help, Effect.ALTERED))
