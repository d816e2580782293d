"""Follows a finding's help as a user would: it writes the line that the help gives into the config."""

import json
import re

from servedebug.formats.proto.text import parse_text_proto
from servedebug.formats.proto.text_blocks import Block
from servedebug.lint.triton.schema import ROOT, SCHEMA

_STRING = r'"(?:[^"\\]|\\.)*"'
_BLOCK = r"\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*\}"
_FIELD = re.compile(rf"\b([a-z][a-z0-9_]*)(?:: ({_STRING}|\[[^\]]*\]|-?\d+|[A-Z][A-Z0-9_]+|true|false)|:? ({_BLOCK}))")
_STARTS = re.compile(r"\b([Ww]rite|Add|Did you mean|List it)\b")
_ENDS = re.compile(r"[,;] or |\. |\.$| or |; otherwise|, and give")
_BLANKS = ("...", "ITS_", "NAME")


def line_in(help):
    """The fields of the first thing that the help says to write. None where it has blanks for the user to fill."""
    start = _STARTS.search(help)
    clause = _ENDS.split(help[start.end() :].replace("...", "\u2026"))[0] if start else ""
    is_for_elsewhere = re.search(r" for the (ensemble|input|output)| to /", clause)
    if "\u2026" in clause or any(blank in clause for blank in _BLANKS) or is_for_elsewhere:
        return None
    return [match[0] for match in _FIELD.finditer(clause)] or None


def followed(text, finding):
    """The config with the help's line in it, or None if the config doesn't parse."""
    root, slips, _ = parse_text_proto(text, SCHEMA, ROOT)
    if slips:
        return None
    offset = sum(len(line) + 1 for line in text.split("\n")[: finding.line - 1]) + finding.column - 1
    chain, field = _blocks_at(root, offset) or ([root], None)
    if "in its place" in finding.help:
        del chain[-1].values[field]
    if finding.help.endswith(" alone."):
        root.values.pop("backend", None)
    shapes = dict(re.findall(rf"({_STRING}) (\[[^\]]*\])", finding.help.partition("without a reshape:")[2]))
    for tensor, dims in zip(root["input"] + root["output"], shapes.values()):
        tensor.put("dims", json.loads(shapes.get(json.dumps(tensor["name"]), dims)))
        tensor.values.pop("reshape", None)
    for line in line_in(finding.help):
        name = _FIELD.match(line)[1]
        block = next(each for each in reversed(chain) if name in each.fields)
        written, slips, _ = parse_text_proto(line, SCHEMA, block.kind)
        assert not slips, line
        kept = block.values.get(name, []) if finding.help.startswith("Add") and block.fields[name].repeated else []
        block.values[name] = kept + written.values.get(name, [])
    return printed(root)


def _blocks_at(block, offset):
    """The blocks from the top down to the one that holds the offset, and the field there."""
    for name, values in block.values.items():
        for data, at in values:
            if isinstance(data, Block) and (inner := _blocks_at(data, offset)):
                return [block, *inner[0]], inner[1]
            if at == offset:
                return ([block, data] if isinstance(data, Block) else [block]), name
    return None


def printed(block):
    lines = []
    for name, values in block.values.items():
        for data, _ in values:
            if isinstance(data, Block):
                lines.append(f"{name} {{\n{printed(data)}}}\n")
            else:
                lines.append(f"{name}: {data if block.fields[name].kind in SCHEMA.enums else json.dumps(data)}\n")
    return "".join(lines)
