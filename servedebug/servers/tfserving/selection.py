"""Which signature a request runs."""

from collections.abc import Callable

from servedebug.core.findings import Effect
from servedebug.core.model import Model, Signature
from servedebug.core.repairs import Move, Put, repair
from servedebug.core.request import Request
from servedebug.core.text import closest, listing, quote

DEFAULT = "serving_default"
KEY = "signature_name"


def select(
    request: Request,
    model: Model | None,
    named: str | None,
    asked: str | None,
    suits: Callable[[Signature], bool],
    stray: tuple[str, str] | None = None,
) -> None:
    """`named` is in the request, `asked` is the user's flag, and `stray` is a misspelt key with its value."""
    if model is None:
        return
    names = [signature.name for signature in model.signatures]
    chosen = named or DEFAULT
    if chosen in names and asked in (None, chosen):
        request.signature = model.signature(chosen)
        return
    fitting = [signature.name for signature in model.signatures if len(names) == 1 or suits(signature)]
    stated = asked or (stray[1] if stray and stray[1] in names else None) or (closest(named, names) if named else None)
    meant = stated or (DEFAULT if DEFAULT in fitting else fitting[0] if len(fitting) == 1 else None)
    request.signature = model.signature(meant) if meant else None
    edits = (Move((stray[0],), None), Put((KEY,), meant)) if stray and stray[1] == meant else (Put((KEY,), meant),)
    if chosen in names:  # the server runs it, so nothing that we find against the other signature is certain
        message, request.doubtful = f"the request runs the signature {quote(chosen)}, not {quote(asked)}", True
    else:
        message = f"the model has no signature {quote(chosen)}" + (
            "" if named else ", which a request without signature_name runs"
        )
    request.add(
        "unknown-signature",
        Effect.REFUSED,
        message,
        f'Set "{KEY}" to {quote(meant)}.' if meant in names else f'Set "{KEY}" to one of {listing(names)}.',
        cause="not-named" if not named else "other-name",
        path=(KEY,),
        expected=meant,
        actual=named,
        repair=repair(f"set {KEY} to {quote(meant)}", *edits, safe=bool(stated) or len(fitting) == 1)
        if meant in names
        else None,
    )
