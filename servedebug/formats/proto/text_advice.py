"""What was probably meant, where protobuf text names a field or a value that its schema lacks."""

from collections import deque

from servedebug.core import dtypes
from servedebug.core.text import bare, closest, listing, quote
from servedebug.formats.proto.text_blocks import INTEGER_RANGES, Block, Schema


def _homes(schema: Schema, root: str, name: str) -> list[list[str]]:
    """The paths of the blocks that have a field of this name, nearest to the top first."""
    homes = []
    queue: deque[tuple[str, list[str]]] = deque([(root, [])])
    while queue:
        kind, path = queue.popleft()
        fields = schema.messages[kind]
        if name in fields:
            homes.append(path)
        queue.extend((field.kind, [*path, key]) for key, field in fields.items() if field.kind in schema.messages)
    return homes


def field_advice(name: str, block: Block, root: Block) -> tuple[str | None, str]:
    """The field that an unknown name misspells, if any, and a sentence of help."""
    meant = closest(name, block.fields, 0.8)
    if meant and meant in block and not block.fields[meant].repeated:
        return meant, f"Remove it, as this block has its {meant} already."
    if meant:
        return meant, f"Write {meant}."
    if name in root.fields:
        if name in root and not root.fields[name].repeated:
            return None, "Remove it, as the top level has it already."
        return None, "Move it to the top level, and check that the block before it is closed."
    if name != "shape" and (help := _moving_advice(name, block, root)):  # in a tensor, `shape` stands for its dims
        return None, help
    unset = [field for field in block.fields if field not in block or block.fields[field].repeated]
    alike = [field for field in unset if field.rpartition("_")[2] == name.rpartition("_")[2]]
    if likely := alike[0] if len(alike) == 1 else closest(name, unset, 0.6):
        return None, f"Did you mean {likely}? If not, remove it."
    return None, f"Remove it, or use one of this block's fields: {', '.join(block.fields)}."


def _moving_advice(name: str, block: Block, root: Block) -> str | None:
    homes = _homes(block.schema, root.kind, name)
    if not 0 < len(homes) <= 3:
        return None
    below = _homes(block.schema, block.kind, name)
    home = (below or homes)[0]
    # An item of another list, such as an input, has values of its own.
    if not below and root.fields[home[0]].repeated:
        return f"Remove it. The field belongs only to {home[-1]}."
    nest = "".join(f"{key} {{ " for key in home)
    return f"Move it into its own block: {nest}{name}: ...{' }' * len(home)}."


def _member_meant(text: str, members: list[str]) -> str | None:
    dtype = dtypes.from_spelling(text)
    for member in members:
        if bare(text) in (bare(member), bare(member.partition("_")[2])):
            return member
        if dtype and dtypes.from_spelling(member) == dtype:
            return member
    return closest(text, members, 0.85)


def value_advice(text: str, name: str, kind: str, schema: Schema) -> tuple[str | None, str, str]:
    """For a value that doesn't fit its field: the enum member meant, what the field takes, and a sentence of help."""
    text = text.strip("\"'")
    if kind in schema.enums:
        members = schema.enums[kind]
        meant = _member_meant(text, members)
        help = f"Write {name}: {meant}." if meant else f"Use one of {listing(members, 20)}, without the quotes."
        return meant, "one of its fixed words, without quotes", help
    if kind == "string":
        return None, "text in quotes", f"Write {name}: {quote(text)}."
    if kind == "bool":
        return None, "true or false", f"Write {name}: true or {name}: false."
    if kind == "float":
        return None, "a number", "Write the number without quotes."
    least, most = INTEGER_RANGES[kind]
    if text in ("None", "null"):
        return None, "a whole number", "Write a number. In a shape, -1 stands for any size."
    return None, "a whole number", f"Write digits alone, without quotes or leading zeros, from {least:,} to {most:,}."
