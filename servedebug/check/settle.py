"""Settle what each finding means for the outcome.

A rule gives a finding the effect that it has on the server that the rule is for, in the release that is known or
assumed. Whether that holds here depends on the evidence.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from servedebug.core.advice import marked
from servedebug.core.catalogue import Stage
from servedebug.core.findings import Effect, Finding
from servedebug.target.target import Basis

_ONCE_IT_RUNS = {Effect.BREAKS: Effect.RUNS_WRONG, Effect.RISKY: Effect.ALTERED, Effect.UNKNOWN: Effect.NOTE}


class Proof(NamedTuple):
    """What running the model, or following its graph, showed. It speaks only of what happens inside the model."""

    runs: bool = False
    confirmed: tuple[Finding, ...] = ()  # the findings that turned out to be why it fails
    reason: str = ""  # a sentence for the help of the findings that this settles
    refuted: tuple[Finding, ...] = ()  # the findings that turned out not to hold
    borne_out: tuple[Finding, ...] = ()  # those that hold as they are, so that they need no hedge


class Evidence(NamedTuple):
    basis: Basis
    front: bool = False  # a backend that we can't see gets the body
    gateway: bool = False  # something before the server may rewrite the path
    doubtful: bool = False  # the body was read under an assumption that the server may not share
    provisional: bool = False  # the signature that is served may differ from the one on disk
    proof: Proof = Proof()


def settle(findings: Sequence[Finding], evidence: Evidence) -> list[Finding]:
    """The findings with the effects that the evidence bears out. `outcome_of` them is the verdict."""
    standing = [finding for finding in findings if not _is_among(finding, evidence.proof.refuted)]
    return [_within_evidence(_with_proof(finding, evidence.proof), evidence) for finding in standing]


def _is_among(finding: Finding, findings: tuple[Finding, ...]) -> bool:
    return any(finding is other for other in findings)


def _with_proof(finding: Finding, proof: Proof) -> Finding:
    """The help ends with what the proof showed, or else with the finding's own hedge."""
    effect, ending = finding.effect, finding.hedge
    if _is_among(finding, proof.confirmed):
        effect, ending = Effect.REFUSED, proof.reason
    elif _is_among(finding, proof.borne_out):
        ending = ""
    elif proof.runs and finding.stage >= Stage.TENSOR and finding.effect in _ONCE_IT_RUNS:
        effect, ending = _ONCE_IT_RUNS[finding.effect], proof.reason
    if effect is finding.effect and not ending and not finding.hedge:
        return finding
    return replace(finding, effect=effect, help=f"{marked(finding.help)} {ending}".strip(), hedge="")


def _within_evidence(finding: Finding, evidence: Evidence) -> Finding:
    if finding.effect is not Effect.REFUSED:
        return finding
    if _is_certain(finding, evidence):
        return finding
    return replace(finding, effect=Effect.BREAKS)


def _is_certain(finding: Finding, evidence: Evidence) -> bool:
    if evidence.front:
        return False
    if finding.stage is not Stage.ROUTE and evidence.doubtful:
        return False
    if evidence.basis is Basis.GUESSED:
        return finding.stage is Stage.SYNTAX  # no server reads broken JSON
    if finding.hangs_on_sight and evidence.basis is not Basis.SEEN:
        return False
    if finding.code == "wrong-url":
        return not evidence.gateway
    return not (evidence.provisional and finding.stage >= Stage.TENSOR)
