"""What the words of an unknown error mean in general. A hint names the kind of fault, and never who made it."""

import re

# The first that matches counts, so Python's own exceptions come before the words that any library may use.
_HINTS = {
    r"'NoneType'": "A value is None: a look-up found nothing, a decoder failed, or a function returned nothing.",
    r"\bKeyError\b": "A dictionary lacks that key: print its keys, and mind that bytes aren't equal to text.",
    r"string indices must be integers|'str' object has no attribute '(?:get|items|keys)'": (
        "The code has a string where it expects a dictionary, as when JSON is encoded twice or not parsed."
    ),
    r"list indices must be integers|'list' object has no attribute '(?:get|items|keys)'": (
        "The code has a list where it expects a dictionary, as when it is given a whole batch."
    ),
    r"values to unpack": "A result or a shape has more or fewer parts than the code expects, such as a batch's.",
    r"\bIndexError\b": "A list or an array is shorter than the code expects. It may be empty, or be a batch of one.",
    r"' object (?:has no attribute|is not (?:subscriptable|iterable))": (
        "A value has another type than the code expects there, or comes from another release of its library."
    ),
    r"No such file or directory|FileNotFoundError": (
        "A file isn't at that path for the process. In a container, check the mounts, and use an absolute path."
    ),
    r"(?i)permission denied|operation not permitted": "The process's user isn't allowed to do that.",
    r"(?i)out of memory|MemoryError|(?:failed|unable) to allocate|RESOURCE_EXHAUSTED: ": "Memory ran out.",
    r"(?i)\b(?:unsupported|incompatible|mismatched) version|version (?:mismatch|\S+ is not supported)": (
        "Two releases don't fit: compare the one that wrote the model or the code with the one that runs it."
    ),
    r"(?i)\b(?:shapes?|dimensions?|dims|rank|axis|\d-?D tensor)\b": (
        "A tensor has another shape than this step takes. Check the batch dimension and the order of the axes."
    ),
    r"(?i)\b(?:dtype|data[ -]?type|scalar type)\b": "A tensor has another type than this step takes.",
    r"(?i)\b(?:cuda|cudnn|cublas)[ _](?:runtime )?(?:error|failure|status)": (
        "A call to the GPU failed. The first such error in the log counts, as later ones follow from it."
    ),
}


def hint_for(words: str) -> str:
    return next((hint for regex, hint in _HINTS.items() if re.search(regex, words)), "")
