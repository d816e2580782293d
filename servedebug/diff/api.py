"""`diff`: what changed between two models or repositories, and whether clients break."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from servedebug.core.errors import ModelError
from servedebug.core.model import Listing, Model, ModelList
from servedebug.core.options import Options, Spec, TargetKeywords, options_from
from servedebug.core.text import one_line, quote
from servedebug.describe.api import describe_with, served_versions, with_descriptions
from servedebug.diff.changes import limit_changes, signature_changes
from servedebug.diff.result import Diff, Difference
from servedebug.servers.registry import server_for
from servedebug.target.naming import with_subject
from servedebug.target.two_servers import with_own_credentials

if TYPE_CHECKING:
    from typing_extensions import Unpack


def diff(
    old: Spec,
    new: Spec,
    *,
    model: str | None = None,
    old_version: str | int | None = None,
    new_version: str | int | None = None,
    old_token: str | None = None,
    new_token: str | None = None,
    old_headers: Mapping[str, str] | None = None,
    new_headers: Mapping[str, str] | None = None,
    **keywords: Unpack[TargetKeywords],
) -> Diff:
    """Compare two models, each a URL, a path, a name or a Model; or two repositories or servers, model by model."""
    options = options_from(keywords, model=model)
    old_side, new_side = (
        with_subject(options, subject)._replace(model_version=options.model_version if version is None else version)
        for subject, version in ((old, old_version), (new, new_version))
    )
    old_side, new_side = with_own_credentials(
        options, (old_side, new_side), (old_token, new_token), (old_headers, new_headers)
    )
    before, after = _sides(old_side, new_side)
    if isinstance(before, ModelList) and isinstance(after, ModelList):
        changes = list(_list_changes(before, after))
    else:
        assert isinstance(before, Model) and isinstance(after, Model)
        changes = list(_model_changes(before, after))
    return Diff(before, after, sorted(changes, key=lambda change: not change.breaking))


def _sides(old: Options, new: Options) -> tuple[Model, Model] | tuple[ModelList, ModelList]:
    """Two lists stay lists, unless a version or a signature is asked for, which only a model has."""
    is_about_one = old.model_version is not None or new.model_version is not None or bool(old.signature)
    before, after = (describe_with(side, listing_will_do=not is_about_one) for side in (old, new))
    if isinstance(before, ModelList) and isinstance(after, ModelList) and not _each_has_one(before, after):
        if not after.complete:  # a server that lists no models can still be asked for those of the other side
            after = after._replace(models=_listed_again(before, new))
        if not before.complete:
            before = before._replace(models=_listed_again(after, old))
        return with_descriptions(before, old), with_descriptions(after, new)
    return _one_model(before, after, old), _one_model(after, before, new)


def _names(models: ModelList) -> set[str]:
    return {entry.name for entry in models.models}


def _each_has_one(old: ModelList, new: ModelList) -> bool:
    """Two servers of one model each, as in a canary, are compared whatever they call it."""
    are_live = all("://" in side.source and not side.described for side in (old, new))
    return are_live and len(_names(old)) == len(_names(new)) == 1


def _one_model(side: Model | ModelList, other: Model | ModelList, options: Options) -> Model:
    if isinstance(side, Model):
        return side
    if isinstance(other, Model) and other.name in _names(side):
        options = options._replace(model=other.name)
    found = describe_with(options, listing_will_do=False)
    assert isinstance(found, Model)
    return found


def _listed_again(known: ModelList, options: Options) -> tuple[Listing, ...]:
    listings: list[Listing] = []
    for name in sorted(_names(known)):
        with suppress(ModelError):
            model = describe_with(options._replace(model=name))
            assert isinstance(model, Model)
            listings += model.versions or [Listing(name, model.version, "AVAILABLE")]
    return tuple(listings)


def _model_changes(old: Model, new: Model, name: str | None = None) -> Iterator[Difference]:
    yield from (Difference(None, *change, name) for change in limit_changes(old, new))
    paired = set()
    for signature in old.signatures:
        twin = new.signature(signature.name)
        if twin is None and old.server != new.server and signature is old.signature():
            twin = new.signature()  # servers call their default signatures by different names
        if twin is None:
            yield Difference(signature.name, None, True, f"the signature {quote(signature.name)} was removed", name)
            continue
        paired.add(twin.name)
        layout = server_for(new.server).responses.layout_changes(signature, twin) if old.server == new.server else {}
        yield from (Difference(signature.name, *change, name) for change in signature_changes(signature, twin, layout))
    for signature in new.signatures:
        if signature.name not in paired:
            yield Difference(signature.name, None, False, f"the signature {quote(signature.name)} was added", name)


def _list_changes(old: ModelList, new: ModelList) -> Iterator[Difference]:
    before, after = served_versions(old), served_versions(new)
    old_models, new_models = _by_name_and_version(old), _by_name_and_version(new)
    reasons = {entry.name: entry.reason for entry in reversed(new.models) if entry.reason}
    for name in sorted(before.keys() | after.keys()):
        if name not in after:
            why = f": {one_line(reasons[name], 300)}" if name in reasons else ""
            yield Difference(None, None, True, f"the model {quote(name)} is no longer served{why}", name)
        elif name not in before:
            yield Difference(None, None, False, f"the model {quote(name)} was added", name)
        else:
            yield from _version_changes(name, before[name], after[name])
            yield from _described_changes(name, old_models.get(name, {}), new_models.get(name, {}))


def _by_name_and_version(models: ModelList) -> dict[str | None, dict[str | None, Model]]:
    found: dict[str | None, dict[str | None, Model]] = {}
    for model in models.described:
        found.setdefault(model.name, {})[model.version] = model
    return found


def _version_changes(name: str, old: list[str | None], new: list[str | None]) -> Iterator[Difference]:
    if None in old or None in new:  # a checkout without version folders says nothing about versions
        return
    for version in old:
        if version not in new:
            yield Difference(None, None, True, f"version {version} of {quote(name)} is no longer served", name)
    for version in new:
        if version not in old:
            yield Difference(None, None, False, f"version {version} of {quote(name)} was added", name)


def _described_changes(
    name: str, before: dict[str | None, Model], after: dict[str | None, Model]
) -> Iterator[Difference]:
    """A client gets the highest version, or one that it names."""
    if not before:
        message = f"the old side doesn't show the signature of {quote(name)}, so it wasn't compared"
        yield Difference(None, None, False, message, name)
        return
    if not after:
        message = f"the signature of {quote(name)} can no longer be read; `describe` of that model says why"
        yield Difference(None, None, True, message, name)
        return
    highest = (list(before)[-1], list(after)[-1])
    yield from _model_changes(before[highest[0]], after[highest[1]], name)
    for version in before:
        if version in after and (version, version) != highest:
            for change in _model_changes(before[version], after[version], name):
                yield change._replace(message=f"in version {version}, {change.message}")
