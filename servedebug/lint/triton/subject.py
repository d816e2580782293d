"""One model under inspection: what is known of it so far, and what has been found."""

import os
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from servedebug.core.advice import switch
from servedebug.core.findings import Effect, Finding
from servedebug.core.limits import MOST_OF_A_KIND
from servedebug.core.shapes import Shape
from servedebug.core.text import closest
from servedebug.formats.proto.text_blocks import Block
from servedebug.lint.folders import excused, finding_in_text
from servedebug.lint.triton.interface import Interface
from servedebug.lint.triton.schema import ROOT, SCHEMA
from servedebug.servers.releases import Release, TritonImage

CONFIG = "config.pbtxt"
SIDES = ("input", "output")
ASK_THE_SERVER = "Only loading it settles this. If it fails, pipe the server's log to `servedebug explain -`."
RUN_IT = f"Pass {switch('--run')} to run its start-up code."
_MOST_CANDIDATES = 50


@dataclass
class Subject:
    name: str
    folder: str | None  # None for a config on its own
    file: str  # the config, whether or not it exists
    release: Release | None = None
    image: TritonImage | None = None
    no_weights: bool = False  # it is in a checkout, which may lack its weights
    text: str | None = None  # None without a config
    config: Block = field(default_factory=lambda: Block(SCHEMA, ROOT))  # auto-completed, once the model is read
    readable: bool = True  # False where the text is too damaged to hold it to any rule
    backend: str = ""
    platform: str = ""
    filename: str = ""  # of the model, in each version folder
    on_disk: list[int] = field(default_factory=list)
    served: list[int] = field(default_factory=list)
    interface: Interface | None = None  # of the version that `config` was completed for
    provisional: str | None = None  # why the served signature may differ from `config`
    completes_unseen: bool = False  # auto-completion that we can't follow may add to `config`
    unsure_outputs: set[str] = field(default_factory=set)  # filled in with sizes that the runtime may know better
    run_python: Callable[["Subject", str], None] | None = None  # with --run, starts a model.py in place of reading it
    findings: list[Finding] = field(default_factory=list)
    echoes: dict[Finding, str] = field(default_factory=dict)  # see Verdict
    _reported: set[tuple[object, ...]] = field(default_factory=set)
    _counts: Counter[Effect] = field(default_factory=Counter)

    @property
    def is_ensemble(self) -> bool:
        return "ensemble_scheduling" in self.config

    @property
    def fails(self) -> bool:
        return self._counts[Effect.REFUSED] > 0

    @property
    def batches(self) -> bool | None:
        if "max_batch_size" in self.config.unknown:
            return None
        return bool(self.config["max_batch_size"] > 0)

    def path(self, *parts: str) -> str:
        return os.path.join(self.folder or "", *parts)

    def older_than(self, release: Release) -> bool:
        """Whether the server is known to be from before that release."""
        return self.release is not None and self.release < release

    @property
    def may_lack_weights(self) -> bool:
        """Whether an absent model file is excused. That of these backends is code or settings, and no weights."""
        is_code = self.backend in ("python", "vllm") or self.filename.endswith(".py") or self.is_ensemble
        is_stray_folder = self.text is None and not self.on_disk
        return self.no_weights and not is_code and not is_stray_folder

    def add(self, finding: Finding) -> None:
        is_policy_at_fault = (
            finding.code == "version-policy" and not self.config["version_policy"]["specific"]["versions"]
        )
        if self.may_lack_weights and not is_policy_at_fault:
            finding = excused(finding)
        # Each served version is held to the same config, and may find the same fault in it.
        place = (finding.message, finding.file, finding.line, finding.column)
        if place not in self._reported and self.has_room(finding.effect):
            self._reported.add(place)
            self._counts[finding.effect] += 1
            self.findings.append(finding)

    def has_room(self, effect: Effect) -> bool:
        """A flood is cut short by effect, so that the outcome stays the same."""
        return self._counts[effect] < MOST_OF_A_KIND

    def report(
        self, effect: Effect, code: str, at: int | None, message: str, help: str, tensor: str | None = None
    ) -> None:
        """A finding at an offset in the config."""
        if not self.has_room(effect):
            return
        if at is None or self.text is None:
            file = self.folder if self.text is None else self.file
            self.add(Finding(code, effect, message, help, tensor=tensor, file=file))
            return
        self.add(finding_in_text(Finding(code, effect, message, help, tensor=tensor, file=self.file), self.text, at))

    def refuse(self, code: str, at: int | None, message: str, help: str, tensor: str | None = None) -> None:
        """Triton is certain to refuse the model."""
        self.report(Effect.REFUSED, code, at, message, help, tensor)

    def refuse_as_written(self, code: str, at: int | None, message: str, help: str, tensor: str | None = None) -> None:
        """Triton refuses it, unless auto-completion that we can't follow mends it first."""
        if self.completes_unseen:
            self.report(Effect.RISKY, code, at, f"{message}, unless auto-completion changes that", help, tensor)
        else:
            self.refuse(code, at, message, help, tensor)

    def warn(self, code: str, at: int | None, message: str, help: str, tensor: str | None = None) -> None:
        """It loads, and probably isn't what was meant."""
        self.report(Effect.ALTERED, code, at, message, help, tensor)

    def doubt(self, at: int | None, message: str, help: str = ASK_THE_SERVER) -> None:
        """Loading hangs on something that the files can't settle."""
        self.report(Effect.UNKNOWN, "load-unchecked", at, message, help)


def refused_if(certain: bool) -> Effect:
    return Effect.REFUSED if certain else Effect.RISKY


def meant_among(name: str, candidates: list[str]) -> str | None:
    """The candidate that a name misspells. Among very many, guessing would take long and tell little."""
    return closest(name, candidates, 0.6) if len(candidates) <= _MOST_CANDIDATES else None


def dims_of(block: Block, name: str = "dims") -> Shape | None:
    """None where a size is unknown."""
    return None if name in block.unknown else tuple(block[name])


def model_dims(tensor: Block) -> Shape | None:
    """The sizes that the model itself sees, without the batch."""
    if "reshape" in tensor.unknown:
        return None
    if "reshape" in tensor:
        return dims_of(tensor["reshape"], "shape")
    return dims_of(tensor)
