"""Telling credentials from other headers, and keeping them out of output."""

import re
from collections.abc import Iterable, Mapping

_SECRET_NAME = re.compile(r"auth|cookie|token|secret|key|passw|session|signature|credential|jwt|assertion|^sig$", re.I)
HIDDEN = "REDACTED"


def is_credential(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def without_credentials(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if not is_credential(name)}


def redact_url(url: str) -> str:
    url = re.sub(r"^([\w+]+://)?[^/]*@", r"\1", url)
    return re.sub(r"([?&])([^=&]+)=([^&]*)", lambda m: f"{m[1]}{m[2]}={HIDDEN if is_credential(m[2]) else m[3]}", url)


def secrets_of(headers: Mapping[str, str]) -> list[str]:
    """The values that a server might echo back, without a leading scheme such as Bearer."""
    values = (value.split(None, 1)[-1] for name, value in headers.items() if is_credential(name) and value.strip())
    return [value for value in values if len(value) >= 4]


def scrub(text: str, secrets: Iterable[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, HIDDEN)
    return text
