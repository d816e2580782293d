"""Compare tf.Example features with those that the model parses."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from math import prod
from typing import Any

from servedebug.core.advice import option
from servedebug.core.binary import as_bytes
from servedebug.core.findings import Effect, Finding, counted
from servedebug.core.model import Feature, TensorSpec
from servedebug.core.repairs import Move, Path, Put, Repair, repair
from servedebug.core.request import Request, Tensor
from servedebug.core.text import listing, plural, quote
from servedebug.diagnosis.spelling import meant_names

Example = dict[str, list[Any]]
_EXAMPLE_NAME = re.compile(r"(?<![a-z])(tf)?examples?(?![a-z])(?!_?(id|text|name))", re.I)
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,17})(\.[0-9]{1,30})?")
_EXACT_IN_FLOAT32 = 2**24


def takes_examples(spec: TensorSpec) -> bool:
    """Whether an input holds serialized tf.Example messages: the graph shows it, or else the names suggest it."""
    if spec.dtype != "bytes":
        return False
    return bool(spec.features or _EXAMPLE_NAME.search(f"{spec.name} {spec.graph_name}"))


def report_unseen(request: Request, spec: TensorSpec) -> None:
    request.add(
        "unchecked",
        Effect.UNKNOWN,
        "the features that the model parses can't be seen from here, so their names and types weren't checked",
        f"Pass the SavedModel's folder as {option('--spec')}.",
        cause="hidden-features",
        tensor=spec.name,
    )


def kind_of_feature(value: Any) -> str | None:
    if isinstance(value, (str, bytes)):
        return "bytes"
    if isinstance(value, float):
        return "float32"
    return "int64" if isinstance(value, int) else None


def check_examples(
    request: Request,
    examples: list[Example],
    features: tuple[Feature, ...],
    path_of: Callable[[int, str | None], Path],
    editable: bool,
) -> None:
    alike: dict[tuple[str | None, str], list[Finding]] = {}
    for row, example in enumerate(examples):
        for finding in _faults(example, features, lambda name: path_of(row, name)):  # noqa: B023
            alike.setdefault((finding.tensor, finding.help), []).append(finding)
    for repeats in alike.values():
        request.findings.append(replace(counted(repeats), repair=_joined_repair(repeats) if editable else None))


def _joined_repair(repeats: list[Finding]) -> Repair | None:
    """One repair for every row. A feature of the shared context is edited once."""
    first = repeats[0].repair
    if first is None:
        return None
    edits = {repr(edit): edit for finding in repeats if finding.repair for edit in finding.repair.edits}
    return first._replace(edits=tuple(edits.values()))


def _faults(
    example: Example, features: tuple[Feature, ...], path_of: Callable[[str | None], Path]
) -> Iterator[Finding]:
    known = {feature.name: feature for feature in features}
    absent = [name for name in known if name not in example]
    strangers = [name for name in example if name not in known]
    guesses = meant_names(strangers, absent)
    for name in strangers:
        meant = guesses.get(name)
        if meant:
            absent.remove(meant)
        yield _unknown(name, known, meant, path_of(name))
    for name in absent:
        if known[name].required:
            help = f"Add it to every example, as {known[name].dtype}."
            yield Finding(
                "wrong-feature",
                Effect.REFUSED,
                f"the required feature {quote(name)} is missing",
                help,
                cause="missing",
                tensor=name,
                path=path_of(None),
            )
    for name in filter(known.__contains__, example):
        if fault := _value_fault(known[name], example[name], path_of(name)):
            yield fault


def _unknown(name: str, known: dict[str, Feature], meant: str | None, path: Path) -> Finding:
    needed = meant is not None and known[meant].required
    help, mend = f"Its features are {listing(known)}.", None
    if meant:
        help = f"Did you mean {quote(meant)}?"
        summary = f"renamed the feature {quote(name)} to {quote(meant)}"
        mend = repair(summary, Move(path, (*path[:-1], meant)), safe=needed)
    return Finding(
        "wrong-feature",
        Effect.REFUSED if needed else Effect.ALTERED,
        f"the model parses no feature {quote(name)}",
        help,
        cause="unknown",
        tensor=name,
        path=path,
        at_key=True,
        repair=mend,
    )


def _retyped(value: Any, dtype: str) -> Any:
    """The same number as the feature's type; None if it would change, or is no number."""
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        value = float(value) if "." in value else int(value)
    if dtype == "float32" and isinstance(value, float):
        return value
    if dtype == "int64" and isinstance(value, int):
        return value
    if dtype == "bytes" or not isinstance(value, (int, float)) or not abs(value) <= _EXACT_IN_FLOAT32:
        return None
    if dtype == "float32":
        return float(value)
    return int(value) if float(value).is_integer() else None


def _retyping(feature: Feature, values: list[Any], path: Path) -> Repair | None:
    cast = [_retyped(value, feature.dtype) for value in values]
    if None in cast:
        return None
    edit = Put(path, cast if len(cast) > 1 else cast[0])
    return repair(f"rewrote the feature {quote(feature.name)} as {feature.dtype}", edit, safe=True)


def _value_fault(feature: Feature, values: list[Any], path: Path) -> Finding | None:
    name = quote(feature.name)
    kind = kind_of_feature(values[0]) if values else None
    if kind and kind != feature.dtype:
        return Finding(
            "wrong-feature",
            Effect.REFUSED,
            f"the feature {name} is sent as {kind}, and the model parses it as {feature.dtype}",
            'In JSON, 39 is an int64 feature, 39.0 a float one and "39" bytes.',
            cause="wrong-type",
            tensor=feature.name,
            path=path,
            expected=feature.dtype,
            actual=kind,
            repair=_retyping(feature, values, path),
        )
    if (
        feature.shape is not None
        and -1 not in feature.shape
        and len(values) != prod(feature.shape)
        and (values or feature.required)
    ):
        want, have = plural(prod(feature.shape), "value"), plural(len(values), "value")
        message = f"the feature {name} has {have}, and the model parses {want}"
        return Finding(
            "wrong-feature",
            Effect.REFUSED,
            message,
            f"Send {want}.",
            cause="wrong-length",
            tensor=feature.name,
            path=path,
            expected=want,
            actual=have,
        )
    return None


def check_serialized(request: Request, tensor: Tensor) -> None:
    from servedebug.formats.proto.tf_example import is_framed, read_example

    values = tensor.values
    assert values is not None and tensor.spec is not None and tensor.spec.features is not None
    examples = [read_example(as_bytes(values.at(index))) for index in range(values.count)]
    if None in examples:
        # TensorFlow's own parser is laxer than protobuf's, and takes an Example that is cut between two features.
        unread = (as_bytes(values.at(index)) for index, example in enumerate(examples) if example is None)
        request.add(
            "wrong-feature",
            Effect.BREAKS if all(map(is_framed, unread)) else Effect.REFUSED,
            f"{quote(tensor.label)} takes serialized tf.Example messages, and has something else",
            f"Send the bytes of tf.train.Example(...).SerializeToString(). {request.rules.bytes_help}".strip(),
            cause="tf-example-expected",
            tensor=tensor.key,
            path=tensor.path_of(values.path_of(examples.index(None))),
            count=examples.count(None),
        )
        return
    parsed = [example for example in examples if example is not None]
    check_examples(request, parsed, tensor.spec.features, lambda row, _: tensor.path_of(values.path_of(row)), False)
