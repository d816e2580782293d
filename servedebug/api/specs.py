"""A signature on disk, in any server's form."""

import json
import os
from dataclasses import replace

from servedebug.api.options import is_pasted
from servedebug.core.errors import UsageError, unreadable
from servedebug.core.model import DEFAULT_SIGNATURES, Model, ModelList
from servedebug.core.text import listing
from servedebug.core.wire import Route
from servedebug.readers.files import read_text
from servedebug.servers import KINDS, server_for
from servedebug.servers.base import MALFORMED, Server

_FORMS = (
    "a SavedModel, a Triton model or repository, a saved metadata response, "
    "saved_model_cli output or `describe --json` output"
)


def load_spec(spec: str | os.PathLike[str], route: Route) -> Model | ModelList:
    path = os.fspath(spec)
    pasted = path != "-" and is_pasted(path)
    label = "pasted text" if pasted else path
    if os.path.basename(path) == "saved_model.pb" and os.path.isfile(path):
        path = os.path.dirname(path) or "."
    try:
        found = (
            _load_folder(path, route) if os.path.isdir(path) else _load_text(path if pasted else read_text(path), label)
        )
    except OSError as error:
        raise unreadable(f"can't read {label}: {error.strerror}. Check its permissions.") from None
    except MALFORMED as error:
        raise unreadable(
            f"{label} is damaged, or not all there ({type(error).__name__}: {str(error)[:60]}). Save it again."
        ) from None
    if found is None:
        raise unreadable(f"{label} holds no signature. Pass {_FORMS}.")
    return found if found.source or isinstance(found, ModelList) else replace(found, source=label)


def _load_folder(path: str, route: Route) -> Model | ModelList | None:
    # A Triton model's version folder never holds saved_model.pb itself, so the cheaper reader can go first.
    return next(filter(None, (server_for(kind).load_folder(path, route) for kind in ("tfserving", "triton"))), None)


def _load_text(text: str, label: str) -> Model | None:
    from servedebug.core.snapshot import from_snapshot, is_snapshot

    document = json.loads(text) if text.lstrip().startswith("{") else None
    if document is not None and is_snapshot(document):
        model = from_snapshot(document)
        if server_for(model.server).names_signatures or model.signatures:
            return model
        raise ValueError("no signature")
    return next(
        filter(
            None,
            (
                server_for(kind).load_text(text, document, label)
                for kind in sorted(KINDS, key=lambda k: k != "tfserving")
            ),
        ),
        None,
    )


def adapted(model: Model, server: Server, signature: str | None) -> Model:
    """One server's signature, for a request to another."""
    chosen = model.signature(signature)
    if chosen is None:
        raise UsageError(
            f"which signature is this for? Pass --signature with one of {listing(s.name for s in model.signatures)}."
        )
    name = (
        chosen.name
        if server.names_signatures and chosen.name not in DEFAULT_SIGNATURES
        else DEFAULT_SIGNATURES[not server.names_signatures]
    )
    return replace(model, server=server.kind, signatures=(chosen._replace(name=name),), server_version=None)
