"""Whether two names are one name written in two ways, or mean different things."""

import re
from collections.abc import Callable, Collection, Iterable
from difflib import SequenceMatcher
from functools import cache, lru_cache

from servedebug.core.text import bare, closest

_LONGEST_NAME = 200
_REMEMBERED = 1 << 15  # names, as a wide model's inputs are each compared with many
_SHORTEST_SLIP = 4  # in a shorter word one letter is the meaning: top_k and top_p, ids and idx
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+|[^\W\d_a-zA-Z]+")
_GRAPH_DECORATION = re.compile(r"^serving_default_|:0$")
# Sharing one of these doesn't make two names a pair.
_GENERIC_WORDS = frozenset({"input", "inputs", "output", "outputs", "in", "out", "data", "tensor", "layer"})
_SYNONYMS = (
    {"tokentypeids", "segmentids", "inputtypeids", "inputsegment", "typeids"},
    {"attentionmask", "inputmask", "mask"},
    {"inputids", "inputwordids", "inputtoken", "tokenids"},
    {"textinput", "prompt"},
)


@lru_cache(_REMEMBERED)
def words_of(name: str) -> tuple[str, ...]:
    """The lower-case words and numbers of snake_case, camelCase or kebab-case."""
    return tuple(word.lower() for word in _WORD.findall(name[:_LONGEST_NAME]))


def numbers_of(name: str) -> list[str]:
    return [word for word in words_of(name) if word.isdigit()]


@lru_cache(_REMEMBERED)
def undecorated(name: str) -> str:
    """A graph tensor's name without what TensorFlow adds to the signature's key."""
    return _GRAPH_DECORATION.sub("", name)


def same_letters(first: str, second: str) -> bool:
    """Whether only letter case and separators differ. x_1_0 is not x_10."""
    return bare(first) == bare(second) != "" and numbers_of(first) == numbers_of(second)


class ByLetters:
    """Finds the names that have the same letters as another, without going through them all."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names: dict[str, list[str]] = {}
        for name in names:
            self._names.setdefault(bare(name), []).append(name)

    def like(self, name: str) -> list[str]:
        return [other for other in self._names.get(bare(name), ()) if same_letters(name, other)]


def guess_name(name: str, absent: Collection[str], in_the_graph: Collection[str] = ()) -> tuple[str, str] | None:
    """Which of the absent names a written one probably stands for, and why. The likelier mistakes are tried first.

    `in_the_graph` are those whose tensor has the written name inside the model.
    """
    tests: tuple[tuple[str, Callable[[str], bool]], ...] = (
        ("letter-case", lambda other: other.lower() == name.lower()),
        ("typo", lambda other: same_letters(name, other)),
        ("graph-name", lambda other: other in in_the_graph or same_letters(undecorated(name), undecorated(other))),
        ("old-merlin-name", lambda other: re.sub(r"__(nnzs|lengths)$", "__offsets", name) == other),
        ("typo", lambda other: is_slip(name, other)),
        ("other-name", lambda other: any({_stem(name), _stem(other)} <= group for group in _SYNONYMS)),
    )
    for cause, test in tests:
        matches = [other for other in absent if test(other)]
        if len(matches) == 1:
            return matches[0], cause

    # input_2 for input_1 is another input, not a slip of the finger.
    typo = closest(name, [other for other in absent if numbers_of(other) == numbers_of(name)], 0.8)
    if typo and not means_something_else(name, typo):
        return typo, "typo"
    longer = [other for other in absent if len(name) > 3 and bare(other).startswith(bare(name))]
    if len(longer) == 1 and not means_something_else(name, longer[0]):
        return longer[0], "other-name"
    return None


def meant_names(written: Collection[str], absent: Collection[str]) -> dict[str, str]:
    """For each written name that probably stands for an absent one, that name. None is given twice."""
    meant: dict[str, str] = {}
    for name in written:
        guess = guess_name(name, absent) if absent else None
        if guess and guess[0] not in meant.values():
            meant[name] = guess[0]
    return meant


@lru_cache(_REMEMBERED)
def _stem(name: str) -> str:
    return bare(undecorated(name))


def same_name(written: str, meant: str) -> bool:
    """Whether `written` can only be `meant`."""
    return same_letters(undecorated(written), undecorated(meant)) or is_slip(written, meant)


def is_slip(written: str, meant: str) -> bool:
    """Whether one letter is lost, added, changed or swapped, and makes no other word."""
    ours, theirs = words_of(written), words_of(meant)
    if len(ours) != len(theirs) or max(len(written), len(meant)) > _LONGEST_NAME:
        return False
    differing = [(mine, right) for mine, right in zip(ours, theirs) if mine != right]
    if len(differing) != 1:
        return False
    mine, right = differing[0]
    if not (mine + right).isalpha() or not (mine + right).isascii():
        return False
    if _is_plural(mine, right):
        return True
    if len(right) < _SHORTEST_SLIP and not _is_short_slip(mine, right):
        return False
    if not _one_edit_apart(mine, right) or _is_word(mine):
        return False
    # Coined names differ at an end to tell things apart: xmin and ymin, posx and posy.
    return _is_word(right) or (mine[0], mine[-1]) == (right[0], right[-1])


def _is_short_slip(mine: str, right: str) -> bool:
    """In a word of three letters, only a lost or a doubled letter."""
    return len(right) == 3 and len(mine) != 3 and set(mine) <= set(right)


def means_something_else(written: str, other: str) -> bool:
    """Whether two names are alike because they are a pair, as is_female and is_male are."""
    if same_name(written, other):
        return False
    ours, theirs = ({word for word in words_of(name) if not word.isdigit()} for name in (written, other))
    only_ours, only_theirs = ours - theirs, theirs - ours
    if not only_ours or not only_theirs:
        return False  # one name only says more than the other
    if any(_abbreviates(mine, right) or _abbreviates(right, mine) for mine in only_ours for right in only_theirs):
        return False
    if not (ours & theirs) - _GENERIC_WORDS and not _look_alike(only_ours, only_theirs):
        return False
    if any(_lacks_a_letter(mine, right) for mine in only_ours for right in only_theirs):
        return False
    # A long non-word beside a word is a bad misspelling of it.
    misspelt = any(len(word) >= _SHORTEST_SLIP and not _is_word(word) for word in only_ours)
    return not (misspelt and any(map(_is_word, only_theirs)))


def _lacks_a_letter(mine: str, right: str) -> bool:
    return len(mine) == len(right) - 1 and _one_edit_apart(mine, right) and not _is_word(mine)


def _look_alike(ours: set[str], theirs: set[str]) -> bool:
    return SequenceMatcher(None, "".join(sorted(ours)), "".join(sorted(theirs))).ratio() >= 0.6


def _is_plural(first: str, second: str) -> bool:
    short, long = sorted((first, second), key=len)
    return len(short) > 1 and long == short + "s"


def _abbreviates(short: str, long: str) -> bool:
    """As img does image."""
    letters = iter(long)
    return len(short) > 1 and short[0] == long[0] and all(letter in letters for letter in short)


def _one_edit_apart(first: str, second: str) -> bool:
    at = next((place for place, pair in enumerate(zip(first, second)) if pair[0] != pair[1]), None)
    if at is None:
        return abs(len(first) - len(second)) == 1
    first, second = first[at:], second[at:]
    swapped = first[1::-1] + first[2:]
    return first[1:] == second[1:] or first[1:] == second or first == second[1:] or swapped == second


@cache
def _dictionary() -> bytes:
    """A JSON object of English words. Searching its text takes a tenth of the time that SpellChecker() does."""
    import gzip
    from importlib.resources import files

    return gzip.decompress((files("spellchecker") / "resources" / "en.json.gz").read_bytes())


@lru_cache(4096)
def _is_word(word: str) -> bool:
    return f'"{word}"'.encode(errors="replace") in _dictionary()
