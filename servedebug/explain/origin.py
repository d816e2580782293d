"""Which model raised an error, and whether it is inside the one that the client called."""

import re
from collections.abc import Iterable
from typing import NamedTuple

_NAME = r"[^'\s|\"]{1,200}"
_ENSEMBLE = re.compile(rf"in ensemble '({_NAME})', ")
_CALLED = re.compile(rf"Model ({_NAME}) - Error when running inference")
_INSTANCE = re.compile(rf"for model(?: instance)? '({_NAME})', message|for model instance '({_NAME})'")
_INSTANCE_SUFFIX = re.compile(r"(?:_\d+){0,2}(?:_[cg]pu\d*)?")
_MODEL = re.compile(
    rf"(?:(?:for|but|load|request to) model|model(?= '\S+', tensor)|(?:inputs|<= \d+|'|dimension|autofill) for) "
    rf"'({_NAME})'"
)
_MODEL_FOLDER = re.compile(r"/([^\s/]{1,200})/\d+/[^\s:]{1,300}\.py\(\d+\): ")


class ErrorOrigin(NamedTuple):
    model: str | None = None
    ensembles: tuple[str, ...] = ()  # those around it, from the one that the client called inwards
    is_called_by_code: bool = False

    @property
    def is_inner(self) -> bool:
        return self.is_called_by_code or bool(self.ensembles and self.model)

    @property
    def phrase(self) -> str:
        if self.is_called_by_code:
            return f'the inner model "{self.model}", which another model calls'
        return f'the step "{self.model}" of the ensemble "{self.ensembles[-1]}"'


def ensembles_in(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_ENSEMBLE.findall(text)))


def origin_of(text: str, known: Iterable[str] = ()) -> ErrorOrigin:
    """`known` are names of models, which settle where an instance's number starts."""
    ensembles = ensembles_in(text)
    if called := _CALLED.search(text):
        return ErrorOrigin(called[1], ensembles, is_called_by_code=True)
    folders = _MODEL_FOLDER.findall(text)
    if instance := _INSTANCE.search(text):
        return ErrorOrigin(_model_of(instance[1] or instance[2], [*folders, *known]), ensembles)
    named = [name for name in (*_MODEL.findall(text), *folders) if name not in ensembles]
    return ErrorOrigin(next(iter(named), None), ensembles)


def _model_of(instance: str, known: list[str]) -> str:
    """An instance is named for its model and one or two numbers, and a model's own name may end in a number too."""
    for name in sorted(known, key=len, reverse=True):
        if instance.startswith(f"{name}_") and _INSTANCE_SUFFIX.fullmatch(instance, len(name)):
            return name
    return re.sub(rf"(?<=.){_INSTANCE_SUFFIX.pattern}$", "", instance)
