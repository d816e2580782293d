"""Characters that a stream has broken, because a model made text of each token alone."""

from collections.abc import Sequence

from servedebug.core.binary import as_bytes, as_text
from servedebug.core.output import Output
from servedebug.core.text import plural


def note_broken_characters(outputs: Sequence[Output]) -> None:
    for output in outputs:
        if output.dtype != "bytes" or output.has_own_shape:  # only a stream's pieces are stacked by us
            continue
        pieces = output.data.reshape(-1).tolist()
        lost = sum(piece.count("\ufffd") for piece in pieces if isinstance(piece, str))
        if lost:
            output.note(
                f"the text has {plural(lost, 'replacement character')} (U+FFFD). A character may span several tokens, "
                "and is broken if each is decoded alone. In the model, decode all the tokens so far together, and "
                "send what is new once it doesn't end in U+FFFD"
            )
        elif any(isinstance(piece, bytes) for piece in pieces) and as_text(b"".join(map(as_bytes, pieces))):
            output.note(
                "some characters are split between pieces, as they span several tokens. A client must join the "
                "bytes before it decodes them, as codecs.getincrementaldecoder does"
            )
