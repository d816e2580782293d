"""Match a requested output with the signature's."""

from servedebug.core.findings import Effect
from servedebug.core.model import TensorSpec
from servedebug.core.repairs import Path, Put, repair
from servedebug.core.request import Request
from servedebug.core.text import listing, quote
from servedebug.diagnosis.names import by_spelling


def report_unknown_output(request: Request, name: str, path: Path | None, effect: Effect) -> TensorSpec | None:
    """The output of that name, or None after a finding."""
    signature = request.signature
    if signature is None or not signature.outputs:
        return None
    if spec := signature.output(name):
        return spec
    guess = by_spelling(name, list(signature.outputs))
    meant = guess[0].name if guess else signature.outputs[0].name if len(signature.outputs) == 1 else None
    certain = len(signature.outputs) == 1 or bool(guess and guess[1] != "other-name")
    request.add(
        "unknown-output",
        effect,
        f"the model has no output {quote(name)}",
        f"Did you mean {quote(meant, 200)}?"
        if meant
        else f"Its outputs are {listing(spec.name for spec in signature.outputs)}.",
        cause=guess[1] if guess else "other-name",
        tensor=name,
        path=path,
        expected=meant,
        actual=name,
        repair=repair(f"renamed the output {quote(name)} to {quote(meant)}", Put(path, meant), safe=certain)
        if meant and path
        else None,
    )
    return None
