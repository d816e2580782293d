"""Where in a model's files the fault lies that a server's error speaks of."""

import os
import re
from collections.abc import Sequence

from servedebug.core.findings import Effect, Finding, faults_in
from servedebug.formats.proto.text_tokens import tokens
from servedebug.lint.triton.inspection import Inspector, parent_of
from servedebug.lint.triton.layout import is_model


def place_of(path: str, model: str | None, names: Sequence[str], code: str | None = None) -> Finding | None:
    """A finding with the file, and where it has one, the line; `names` are the tensors, fields or values in the error.

    `path` is a repository, a model's folder or its config. One of `lint`'s own findings is preferred, as it has help:
    first one of the error's own `code`, then one about the same names.
    """
    folder = _folder_of(path, model)
    if folder is None:
        return None
    subject = Inspector().model(folder)
    faults = faults_in(subject.findings)
    alike = [finding for finding in faults if finding.code == code]
    if found := _about(alike, names) or next(iter(alike), None) or _about(faults + subject.findings, names):
        return found
    words = tokens(subject.text) if subject.text and subject.readable else []
    written = {token.text.strip("\"'"): token.at for token in reversed(words)}
    for name in names:
        if name and name in written:
            subject.report(Effect.NOTE, "load-unchecked", written[name], f"{name} is written here", "Correct it.")
            return subject.findings[-1]
    return None


def _about(findings: list[Finding], names: Sequence[str]) -> Finding | None:
    for name in filter(None, names):
        word = re.compile(rf"(?<!\w){re.escape(name)}(?!\w)")
        for finding in findings:
            if finding.tensor == name or word.search(finding.message):
                return finding
    return None


def _folder_of(path: str, model: str | None) -> str | None:
    own = path if os.path.isdir(path) else parent_of(path)
    if model is None:
        return own if is_model(own) else None
    # A step that failed lies beside the ensemble that was named.
    repository = parent_of(own) if is_model(own) else own
    named = os.path.normpath(os.path.join(repository, os.path.basename(model)))
    if os.path.isdir(named):
        return named
    return own if is_model(own) and Inspector().model(own).config["name"] == model else None
