"""Protobuf text, read as strictly as protobuf's C++ parser reads it.

That parser stops at the first slip. This one notes each, with its place, and reads on as the writer probably meant.
"""

import re
from typing import Any, Literal, NamedTuple

from servedebug.core.text import quote, shorten
from servedebug.formats.proto.text_advice import field_advice, value_advice
from servedebug.formats.proto.text_blocks import Block, Field, Schema
from servedebug.formats.proto.text_tokens import PLACEHOLDER, Token, bare_value, string_value, tokens

SlipKind = Literal["syntax", "unknown-field", "placeholder", "quoted-placeholder"]
_CLOSERS = {"{": "}", "<": ">", "[": "]"}
_MOST_SLIPS = 200
_QUOTED_PLACEHOLDER = re.compile(PLACEHOLDER)
_PASSED_OVER = {
    "comment": ("comments start with #, not // or /*", "Write # in its place."),
    "fence": ("a Markdown code fence was saved with the text", "Remove this line."),
    "blank": ("this is an invisible character that isn't a plain space", "Type a space in its place."),
}


class Slip(NamedTuple):
    """All stop the C++ parser, except a quoted placeholder."""

    kind: SlipKind
    at: int
    message: str
    help: str
    path: tuple[str, ...]  # the fields that it lies in


class Parsed(NamedTuple):
    root: Block
    slips: list[Slip]
    whole: bool  # False if the text couldn't be followed to its end


class _Lost(Exception):
    """The text can't be followed further."""


def parse_text_proto(text: str, schema: Schema, root: str) -> Parsed:
    block = Block(schema, root)
    parser = _Parser(schema, block)
    try:
        parser.start(text)
        parser.read_fields(block, opener=None)
    except _Lost:
        return Parsed(block, parser.slips, whole=False)
    return Parsed(block, parser.slips, whole=True)


class _Parser:
    def __init__(self, schema: Schema, root: Block) -> None:
        self.schema = schema
        self.root = root
        self.slips: list[Slip] = []
        self.path: list[str] = []
        self.ahead: list[Token] = []  # in reverse, so that the next token is the last

    def start(self, text: str) -> None:
        for token in tokens(text):
            if token.kind in _PASSED_OVER:
                self.slip(token, *_PASSED_OVER[token.kind])
            else:
                self.ahead.append(token)
        self.ahead.reverse()

    def take(self) -> Token:
        return self.ahead.pop() if len(self.ahead) > 1 else self.ahead[0]

    def take_if(self, *kinds: str) -> Token | None:
        return self.ahead.pop() if self.ahead[-1].kind in kinds else None

    def slip(self, token: Token, message: str, help: str, kind: SlipKind = "syntax") -> None:
        self.slips.append(Slip(kind, token.at, message, help, tuple(self.path)))
        if len(self.slips) >= _MOST_SLIPS:
            raise _Lost

    def lost(self, token: Token, wanted: str, opener: Token | None = None) -> _Lost:
        if token.kind == "end" and opener:
            self.slip(opener, f"this {opener.text} is never closed", f"Add the {_CLOSERS[opener.kind]} that ends it.")
        elif token.text in ("'", '"'):
            self.slip(token, "this string doesn't end on its line", f"Close it with {token.text}.")
        else:
            found = "the end of the file" if token.kind == "end" else quote(token.text, 30)
            help = "Correct the text here, and check that the brackets and braces before it are paired."
            self.slip(token, f"expected {wanted}, and found {found}", help)
        return _Lost()

    def placeholder(self, token: Token, kind: SlipKind = "placeholder") -> None:
        message = f"the template's placeholder {shorten(token.text)} isn't filled in"
        self.slip(token, message, "Fill in the template: put the value in its place.", kind)

    def read_fields(self, block: Block, opener: Token | None) -> None:
        closer = _CLOSERS[opener.kind] if opener else "end"
        while (token := self.take()).kind != closer:
            if token.kind == "word":
                self.read_field(block, token)
            elif token.kind == "placeholder":
                self.placeholder(token)
            elif token.kind in (",", ";"):
                self.slip(token, f"this {token.text} follows no field", "Remove it.")
            else:
                raise self.lost(token, f"a field's name or {closer}" if opener else "a field's name", opener)
            self.take_if(",", ";")

    def read_field(self, block: Block, key: Token) -> None:
        name = key.text
        if name not in block.fields:
            meant, help = field_advice(name, block, self.root)
            where = f"in {self.path[-1]}" if self.path else "at the top level"
            self.slip(key, f"there is no field {quote(name)} {where}", help, "unknown-field")
            if meant is None or (meant in block and not block.fields[meant].repeated):
                self.skip_value()
                return
            name = meant
        field = block.fields[name]
        self.check_once(block, name, key)
        self.read_colon(key, needed=field.kind not in self.schema.messages)
        self.path.append(name)
        if opener := self.take_if("["):
            if not field.repeated:
                self.slip(opener, f"{name} takes one value, not a list", "Remove the [ and the ].")
            self.read_list(block, name, opener)
        else:
            self.read_value(block, name, key, in_list=False)
        self.path.pop()

    def check_once(self, block: Block, name: str, key: Token) -> None:
        field = block.fields[name]
        if field.repeated:
            return
        # A plain scalar that was given its default counts as not given.
        if name in block and (field.exclusive or block[name] != self.unset_value(field)):
            self.slip(key, f"{name} is given twice", "Keep one. Each item of a list needs braces of its own.")
        if not field.exclusive:
            return
        for other in block.values:
            if other != name and block.fields[other].exclusive:
                self.slip(key, f"{name} and {other} exclude each other", "Remove one of them.")

    def unset_value(self, field: Field) -> Any:
        return None if field.kind in self.schema.messages else self.schema.default(field.kind)

    def read_colon(self, key: Token, needed: bool) -> None:
        mark = self.take_if(":", "=")
        if mark and mark.kind == "=":
            self.slip(mark, "a field's name is followed by a colon, not =", f"Write {key.text}: and the value.")
        elif needed and not mark:
            self.slip(key, f"the colon after {key.text} is missing", f"Write {key.text}: and the value.")

    def read_list(self, block: Block, name: str, opener: Token) -> None:
        while not self.take_if("]"):
            if self.ahead[-1].kind == "end":
                raise self.lost(self.take(), "]", opener)
            first = self.ahead[-1]
            self.read_value(block, name, first, in_list=True)
            comma, following = self.take_if(","), self.ahead[-1]
            if comma and following.kind == "]":
                self.slip(comma, "a list can't end with a comma", "Remove the comma before the ].")
            if comma or following.kind == "]" or "placeholder" in (first.kind, following.kind):
                continue
            if following.kind not in (first.kind, "number", "-") or following.kind == "word":
                raise self.lost(following, "a comma or ]", opener)
            self.slip(following, f"a comma is missing between two items of {name}", "Put a comma before this one.")

    def read_value(self, block: Block, name: str, key: Token, in_list: bool) -> None:
        field, first = block.fields[name], self.ahead[-1]
        is_message = field.kind in self.schema.messages
        if first.kind == "placeholder":
            self.placeholder(self.take())
            block.unknown.add(name)
            if in_list and field.repeated and not is_message:
                block.add(name, None, first.at)
        elif is_message:
            self.read_block(block, name, key)
        elif (data := self.read_scalar(name, field.kind)) is not None:
            block.add(name, data, first.at)
            if field.kind == "string" and _QUOTED_PLACEHOLDER.search(data):
                block.unknown.add(name)
        else:
            block.unknown.add(name)
            if field.repeated:
                block.add(name, None, first.at)

    def read_block(self, block: Block, name: str, key: Token) -> None:
        opener = self.take_if("{", "<")
        if opener is None:
            if self.ahead[-1].kind not in ("word", "number", "string"):
                raise self.lost(self.take(), f"the {{ of {name}")
            field_names = ", ".join(self.schema.messages[block.fields[name].kind])
            help = f"Write {name} {{ ... }}" + (f", with its fields: {field_names}." if field_names else ".")
            if field_names == "value":  # one of protobuf's wrappers
                help = f"Write {name} {{ value: {self.ahead[-1].text} }}."
            self.slip(self.take(), f"{name} takes a block in braces", help)
            block.unknown.add(name)
            return
        inner = Block(self.schema, block.fields[name].kind, key.at)
        block.add(name, inner, key.at)
        self.read_fields(inner, opener)

    def read_scalar(self, name: str, kind: str) -> Any:
        token = self.take()
        if token.kind in ("string", "curly") and kind == "string":
            return self.read_string(token)
        if token.kind == "-" and self.ahead[-1].kind in ("number", "word"):
            token = Token("number", "-" + self.take().text, token.at)
        if token.kind not in ("word", "number", "string", "curly"):
            raise self.lost(token, f"the value of {name}")
        if self.ahead[-1].kind == "placeholder" and self.ahead[-1].at == token.at + len(token.text):
            self.placeholder(self.take())  # as in TYPE_${precision}
            return None
        data = bare_value(token.text, kind, self.schema)
        if data is None:
            data, takes, help = value_advice(token.text, name, kind, self.schema)
            self.slip(token, f"{name} can't be {shorten(token.text)}: it takes {takes}", help)
        return data

    def read_string(self, first: Token) -> str:
        if first.kind == "curly":
            self.slip(first, "these are typographic quotes", f"Write {quote(first.text[1:-1])}, with plain quotes.")
            return first.text[1:-1]
        pieces = []
        token: Token | None = first
        while token:  # adjacent strings are one
            for match in _QUOTED_PLACEHOLDER.finditer(token.text):
                self.placeholder(Token("placeholder", match[0], token.at + match.start()), "quoted-placeholder")
            try:
                pieces.append(string_value(token.text))
            except ValueError as escape:
                self.slip(token, f"{escape} is no escape in a string", "Write \\\\ for a backslash.")
                pieces.append(token.text[1:-1])
            token = self.take_if("string")
        return "".join(pieces)

    def skip_value(self) -> None:
        self.take_if(":", "=")
        self.take_if("-")
        opener = self.take_if(*_CLOSERS)
        if opener is None:
            if not self.take_if("word", "number", "string", "curly", "placeholder"):
                raise _Lost  # not a field at all, and the slip at its name has said so
            while self.take_if("string"):
                pass
            return
        depth = 1
        while depth:
            token = self.take()
            if token.kind in ("end", "other"):
                raise self.lost(token, "a value", opener)
            depth += (token.kind in _CLOSERS) - (token.kind in _CLOSERS.values())
