"""TF Serving's text files, which are strict protobuf text."""

import codecs

from servedebug.core.findings import Effect, Finding
from servedebug.core.limits import MOST_OF_A_KIND
from servedebug.formats.files import decode_text, is_wide, read_bytes
from servedebug.formats.proto.text import parse_text_proto
from servedebug.formats.proto.text_blocks import Schema
from servedebug.lint.folders import SLIP_CODES, finding_in_text


class ConfigText:
    """One parsed file. `findings` starts with what stops it from parsing."""

    def __init__(self, path: str, schema: Schema, root: str) -> None:
        data = read_bytes(path)
        self.path, self.text = path, decode_text(data)
        self.findings: list[Finding] = []
        self.root, slips, self.is_whole = parse_text_proto(self.text, schema, root)
        if is_wide(data) or data.startswith(codecs.BOM_UTF8):
            message = "the file has a byte order mark or is UTF-16, which TF Serving can't parse"
            self.refuse("config-syntax", 0, message, "Save it as UTF-8 without a BOM.")
        for slip in slips:
            if slip.kind == "quoted-placeholder":
                self.report(Effect.RISKY, "placeholder", slip.at, slip.message, slip.help)
            else:
                self.refuse(SLIP_CODES[slip.kind], slip.at, slip.message, slip.help)

    def finding(self, effect: Effect, code: str, at: int | None, message: str, help: str) -> Finding:
        return finding_in_text(Finding(code, effect, message, help, file=self.path), self.text, at or 0)

    def report(self, effect: Effect, code: str, at: int | None, message: str, help: str) -> None:
        if len(self.findings) < MOST_OF_A_KIND:
            self.findings.append(self.finding(effect, code, at, message, help))

    def refuse(self, code: str, at: int | None, message: str, help: str) -> None:
        self.report(Effect.REFUSED, code, at, message, help)
