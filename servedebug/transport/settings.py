"""How to talk to a server: headers, TLS and patience."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from servedebug.core.advice import option
from servedebug.core.errors import UsageError, unreadable
from servedebug.core.text import one_line

DEFAULT_TIMEOUT = 30.0
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_NOT_IN_A_HEADER = re.compile(r"[^\t -~\xa0-\xff]")


class Settings(NamedTuple):
    headers: Mapping[str, str] = {}
    cacert: str | None = None
    cert: str | None = None
    key: str | None = None
    insecure: bool = False
    timeout: float = DEFAULT_TIMEOUT
    use_proxies: bool = True

    def validated(self) -> Settings:
        for name, value in self.headers.items():
            if not _HEADER_NAME.fullmatch(name) or _NOT_IN_A_HEADER.search(value):
                raise UsageError(f"the header {one_line(name, 40)!r} has a character that HTTP can't carry. Remove it.")
        for path in filter(None, (self.cacert, self.cert, self.key)):
            if not (os.path.exists(path) and os.access(path, os.R_OK)):
                raise unreadable(f"can't read the certificate or key {path}. Check the path.")
        if self.key and not self.cert:
            raise UsageError(f"{option('--key')} needs the client certificate too. Pass {option('--cert')}.")
        return self
