"""The outputs that a request asks for, and whether Triton can write them."""

from math import prod
from typing import Any

from servedebug.core import dtypes
from servedebug.core.advice import command, option
from servedebug.core.findings import Effect
from servedebug.core.model import Model, TensorSpec
from servedebug.core.repairs import Move, Path, Put, Wrap, repair
from servedebug.core.request import Request
from servedebug.core.text import quote
from servedebug.diagnosis.output_names import report_unknown_output
from servedebug.diagnosis.ragged_columns import pairs
from servedebug.diagnosis.spelling import words_of
from servedebug.diagnosis.syntax import report_ignored, report_repeated
from servedebug.formats.json.nested import as_list, expanded, is_list
from servedebug.servers.envelope import report_type
from servedebug.servers.openinference.entries import report_unnamed_output
from servedebug.servers.triton.parameters import COUNT, FLAG, SCALAR, SHARED_MEMORY, note_shared_memory, read_known
from servedebug.servers.triton.versions import Rule, Version

_MOST_RANKED = 1_000_000
_KINDS = {"classification": COUNT, "binary_data": FLAG, **SHARED_MEMORY}


def read(request: Request, root: dict[str, Any], model: Model | None, grpc: bool) -> None:
    listed, path = root.get("outputs", []), ("outputs",)
    if not is_list(listed):
        edit = Move(path, None) if listed is None else Wrap(path)
        report_type(
            request, listed, path, "a list", repair=repair('made "outputs" a list, or removed it', edit, safe=True)
        )
        return
    named = set()
    for index, entry in enumerate(as_list(listed)):
        here = (*path, index)
        name = entry.get("name") if isinstance(entry, dict) else None
        if not isinstance(name, str):
            report_unnamed_output(request, entry, here)
            return
        if name in named:
            _report_repeat(request, name, here, model, expanded(listed[:index] + listed[index + 1 :]))
            continue
        named.add(name)
        spec = report_unknown_output(request, name, (*here, "name"), Effect.REFUSED)
        report_repeated(request, entry, here, name)
        given = read_known(request, entry, here, _KINDS | {"binary_data": SCALAR} if grpc else _KINDS, name)
        request.outputs.append({"name": name} | ({"parameters": expanded(given)} if given else {}))
        for key in [key for key in entry if key not in ("name", "parameters")][:20]:
            report_ignored(request, key, here, (*here, "parameters", key) if key in _KINDS else None, name)
        if "shared_memory_region" in given:
            clash = _clash_with_shared_memory(given, grpc)
            if clash:
                message = f"the output {quote(name)} can't have both shared_memory_region and {clash}"
                request.refuse("invalid-parameter", message, "Remove one.", tensor=name, path=(*here, "parameters"))
            else:
                note_shared_memory(request, name, here, Version.of(model))
        elif (
            spec
            and spec.dtype not in dtypes.HALVES
            and request.parameters.get("binary_data_output")
            and "binary_data" not in given
            and not grpc
        ):
            message = f"binary_data_output doesn't apply to a listed output, so {quote(name)} comes back as JSON"
            request.warn(
                "ignored-key",
                message,
                'Give the output "parameters": {"binary_data": true}.',
                cause="listed-output",
                tensor=name,
                path=here,
            )


def _clash_with_shared_memory(given: dict[str, Any], grpc: bool) -> str | None:
    if "classification" in given:
        return "classification"
    return "binary_data" if given.get("binary_data") is True and not grpc else None


def _report_repeat(request: Request, name: str, path: Path, model: Model | None, others: list[Any]) -> None:
    version = Version.of(model)
    request.add(
        "duplicate-name",
        version.effect(Rule.REFUSES_REPEATED_OUTPUT, otherwise=Effect.ALTERED),
        f"the output {quote(name)} is asked for twice",
        version.advice(Rule.REFUSES_REPEATED_OUTPUT, "List it once."),
        tensor=name,
        path=path,
        repair=repair(f"removed a repeat of the output {quote(name)}", Put(("outputs",), others), safe=True),
    )


def _subject(name: str) -> list[str]:
    """A name without the word that says which way the tensor goes."""
    return [word for word in words_of(name) if word not in ("in", "input", "out", "output")]


def _unsent(request: Request, dtype: str | None) -> list[TensorSpec]:
    assert request.signature is not None
    sent = {tensor.name for tensor in request.tensors}
    return [
        spec for spec in request.signature.inputs if spec.optional and spec.dtype == dtype and spec.name not in sent
    ]


def _hangs_on_unsent(request: Request, spec: TensorSpec) -> bool:
    """Whether the model might leave out even an output that is asked for."""
    return bool(_unsent(request, spec.dtype))


def _may_be_absent(request: Request, spec: TensorSpec) -> bool:
    """A model needn't produce every output. One named after an optional input, not sent, probably won't be."""
    subject = _subject(spec.name)
    names_something = any(not word.isdigit() for word in subject)
    return names_something and any(_subject(other.name) == subject for other in _unsent(request, spec.dtype))


def review(request: Request, model: Model) -> None:
    signature = request.signature
    if signature is None or request.form not in ("entries", "generate"):
        return
    as_json = request.over_http
    for index, output in enumerate(request.outputs):
        spec, given, path = signature.output(output["name"]), output.get("parameters", {}), ("outputs", index)
        if spec is None or "shared_memory_region" in given:
            continue
        effect = Effect.BREAKS if _hangs_on_unsent(request, spec) else Effect.REFUSED
        if COUNT[1](given.get("classification")) and given["classification"]:
            _review_classes(
                request, model, spec, given["classification"], (*path, "parameters", "classification"), effect
            )
        elif spec.dtype in dtypes.HALVES and as_json and given.get("binary_data", False) is False:
            _report_half(request, spec, effect, (*path, "parameters", "binary_data"))
    if as_json and not request.outputs and request.parameters.get("binary_data_output") is not True:
        for spec in signature.outputs:
            if spec.dtype in dtypes.HALVES:
                _report_half(
                    request,
                    spec,
                    Effect.NOTE if _may_be_absent(request, spec) else Effect.RISKY,
                    ("parameters", "binary_data_output"),
                )


def _report_half(request: Request, spec: TensorSpec, effect: Effect, switch: Path) -> None:
    mend = repair(f"asked for {quote(spec.name)} as binary data", Put(switch, True), safe=True)
    can_switch = request.form == "entries" and effect is not Effect.NOTE
    message = f"the output {quote(spec.name)} is {spec.dtype}, which Triton can't write as JSON"
    if effect is not Effect.REFUSED:
        message += ", so the request fails if the model produces it"
    owner = "request" if len(switch) == 2 else "output"
    request.add(
        "unwritable-output",
        effect,
        message,
        f"Set {quote(switch[-1])}: true in the {owner}'s parameters on /infer, or ask only for other outputs.",
        cause="needs-binary",
        tensor=spec.name,
        path=switch[:2],
        repair=mend if can_switch else None,
    )


def _review_classes(request: Request, model: Model, spec: TensorSpec, wanted: int, path: Path, effect: Effect) -> None:
    name = quote(spec.name)
    if spec.dtype in ("bool", "bytes", *dtypes.HALVES):
        crash = " On a BYTES output it crashes Triton before 2.59.1." if spec.dtype == "bytes" else ""
        mend = repair(f"removed classification from {name}", Move(path, None), safe=False)
        message = f"the output {name} is {spec.dtype}, which Triton can't rank"
        request.add(
            "unwritable-output",
            effect,
            message,
            f"Remove classification.{crash}",
            cause="classification",
            tensor=spec.name,
            path=path,
            repair=mend,
        )
        return
    shape = (spec.shape or (-1,))[bool(model.max_batch_size) :]
    version = Version.of(model)
    if -1 not in shape and prod(shape) > _MOST_RANKED and version.has(Rule.LIMITS_CLASSIFICATION) is not False:
        request.add(
            "unwritable-output",
            version.effect(Rule.LIMITS_CLASSIFICATION, otherwise=Effect.ALTERED),
            f"the output {name} has over {_MOST_RANKED:,} values, which is too many to rank",
            version.advice(
                Rule.LIMITS_CLASSIFICATION, f"Remove classification, and use {command('send', option('--top', 'K'))}."
            ),
            cause="classification",
            tensor=spec.name,
            path=path,
        )
    one_row = any(pair.marks.size == 2 for pair in pairs(request))
    if model.max_batch_size == 0 and len(shape) > 1 and shape[0] != 1 and not one_row:
        message = f"the model doesn't batch, so Triton ranks all the rows of {name} together"
        help = f"Remove classification, and rank each row with {command('send', option('--top', 'K'))}."
        request.warn("ignored-key", message, help, cause="ranked-across-rows", tensor=spec.name, path=path)
    elif -1 not in shape and wanted > prod(shape):
        message = f"classification asks for {wanted} classes, and {name} has {prod(shape)}"
        request.warn(
            "ignored-key",
            message,
            f"Ask for at most {prod(shape)}.",
            cause="too-many-classes",
            tensor=spec.name,
            path=path,
        )
