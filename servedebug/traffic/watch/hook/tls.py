"""The certificates that a client connects with, which fetching the signature needs too."""

from __future__ import annotations

import os
from weakref import WeakKeyDictionary

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .patching import Patcher

_MOST_AUTHORITIES = 10  # more than this is a public bundle, which `watch` has too

# A context doesn't give its files back, so they are noted as it loads them.
_loaded: WeakKeyDictionary[Any, dict[str, Any]] = WeakKeyDictionary()


def observe(patcher: Patcher, ssl: Any) -> None:
    def on_authority(context: Any, cafile: Any = None, capath: Any = None, cadata: Any = None) -> None:
        _loaded.setdefault(context, {}).update(files(cacert=cafile or capath))

    def on_certificate(context: Any, certfile: Any = None, keyfile: Any = None, password: Any = None) -> None:
        _loaded.setdefault(context, {}).update(files(cert=certfile, key=keyfile))

    patcher.observe(ssl.SSLContext, "load_verify_locations", on_authority)
    patcher.observe(ssl.SSLContext, "load_cert_chain", on_certificate)


def files(**paths: Any) -> dict[str, Any]:
    return {name: os.path.abspath(os.fsdecode(path)) for name, path in paths.items() if path}


def settings_of(context: Any) -> dict[str, Any]:
    """`cacert`, `cert` and `key` are paths, and `cacert_pem` is the text itself."""
    if not hasattr(context, "get_ca_certs"):
        return {}
    import ssl

    settings = _loaded.setdefault(context, {})
    if "cacert" not in settings and "cacert_pem" not in settings:
        authorities = _authorities_of(context)
        if len(authorities) > _MOST_AUTHORITIES:
            authorities = []
        settings["cacert_pem"] = "".join(map(ssl.DER_cert_to_PEM_cert, authorities))
    return {**settings, "insecure": context.verify_mode == ssl.CERT_NONE}


def _authorities_of(context: Any) -> list[bytes]:
    try:
        return list(context.get_ca_certs(binary_form=True))
    except NotImplementedError:  # it uses the system's own store
        return []
