"""The order in which an ensemble's steps can run."""

from collections.abc import Collection, Iterable, Sequence


def running_order(
    given: Iterable[str], reads: Sequence[Collection[str]], writes: Sequence[Collection[str]]
) -> list[int]:
    """The places of the steps that the `given` tensors lead to, each after those that it reads from.

    `reads` and `writes` name each step's tensors. As in Triton, a step that reads nothing never runs.
    """
    readers: dict[str, list[int]] = {}
    for place, names in enumerate(reads):
        for name in set(names):
            readers.setdefault(name, []).append(place)
    lacking = [len(set(names)) for names in reads]
    order: list[int] = []
    new_tensors = list(given)
    while new_tensors:
        ready = []
        for name in new_tensors:
            for place in readers.pop(name, ()):
                lacking[place] -= 1
                if not lacking[place]:
                    ready.append(place)
        order += sorted(ready)
        new_tensors = [name for place in ready for name in writes[place]]
    return order
