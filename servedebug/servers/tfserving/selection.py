"""Which signature a request runs."""

from collections.abc import Callable

from servedebug.core.findings import Effect
from servedebug.core.model import Model, Signature
from servedebug.core.repairs import Move, Put, repair
from servedebug.core.request import Request
from servedebug.core.text import closest, listing, quote
from servedebug.diagnosis.names import is_required
from servedebug.diagnosis.spelling import same_name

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
    meant, certain = _meant(names, fitting, named, asked or (stray[1] if stray and stray[1] in names else None))
    request.signature = model.signature(meant) if meant else None
    edits = (Move((stray[0],), None), Put((KEY,), meant)) if stray and stray[1] == meant else (Put((KEY,), meant),)
    if chosen in names:  # the server runs it, so nothing that we find against the other signature is certain
        message, request.doubtful = f"the request runs the signature {quote(chosen)}, not {quote(asked)}", True
    elif named:
        message = f"the model has no signature {quote(chosen)}"
    else:
        message = f"the model has no signature {quote(chosen)}, which a request without signature_name runs"
    request.add(
        "unknown-signature",
        Effect.REFUSED,
        message,
        f'Set "{KEY}" to {quote(meant)}.' if meant in names else f'Set "{KEY}" to one of {listing(names)}.',
        cause="not-named" if not named else "other-name",
        path=(KEY,),
        expected=meant,
        actual=named,
        repair=repair(f"set {KEY} to {quote(meant)}", *edits, safe=certain) if meant in names else None,
    )


def _meant(names: list[str], fitting: list[str], named: str | None, stated: str | None) -> tuple[str | None, bool]:
    """The signature that was probably meant, and whether it can be no other."""
    if stated:
        return stated, True
    if named and (near := closest(named, names)):
        return near, same_name(named, near)
    if len(fitting) == 1:
        return fitting[0], True
    return (DEFAULT if DEFAULT in fitting else None), False


def point_at_better(request: Request, model: Model, given: set[str], ignores_extra: bool) -> None:
    """Report inputs that aren't those of the signature that runs, and are exactly those of another."""
    chosen = request.signature
    if chosen is None:
        return
    own = {spec.name for spec in chosen.inputs}
    lacking = sorted(spec.name for spec in chosen.inputs if spec.name not in given and is_required(request, spec))
    odd = sorted(given - own) + lacking
    better = [each for each in model.signatures if given == {spec.name for spec in each.inputs}]
    if not odd or not better:
        return

    meant = better[0].name
    help, mend = f'Set "{KEY}" to one of {listing(each.name for each in better)}.', None
    if len(better) == 1:
        help = f'Set "{KEY}" to {quote(meant)}.'
        mend = repair(f"set {KEY} to {quote(meant)}", Put((KEY,), meant), safe=False)
    effect = Effect.REFUSED
    if ignores_extra and not lacking:
        effect = Effect.ALTERED
    else:
        request.signature = better[0]  # so that no rename is suggested
    request.add(
        "unknown-signature",
        effect,
        f"the inputs {listing(sorted(given))} are those of the signature {quote(meant)}, "
        f"and the request runs {quote(chosen.name)}, which takes {listing(sorted(own))}",
        help,
        cause="other-signature-fits",
        tensor=odd[0],
        path=(KEY,),
        expected=meant,
        actual=chosen.name,
        repair=mend,
    )
