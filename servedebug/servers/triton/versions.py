"""Which of Triton's request rules hold in which release."""

from enum import Enum
from typing import NamedTuple

from servedebug.core.findings import Effect
from servedebug.core.model import Model
from servedebug.servers.releases import Release, parse_release, release_text

BASELINE: Release = (2, 51)  # an unknown release is taken to be this or a later one


class Span(NamedTuple):
    """The releases that have a rule, and a sentence on those that don't."""

    since: Release
    elsewhere: str
    before: Release | None = None


class Rule(Enum):
    RAW_REQUESTS = Span((2, 21), "Triton before 2.21 has no raw binary requests.")
    KNOWS_BF16 = Span((2, 22), "Triton before 2.22 has no BF16.")
    CHECKS_PARAMETERS = Span((2, 32), "Triton before 2.32 ignores such a parameter.")
    REFUSES_FLOAT_PARAMETERS = Span((2, 32), "Triton 2.43 and later take it.", before=(2, 43))
    UNSIGNED_PRIORITY = Span((2, 36), "Triton before 2.36 takes only int64_param.")
    GENERATE = Span((2, 39), "Triton has it from 2.39.")
    PYTHON_TAKES_TEXT_SEQUENCE_ID = Span((2, 45), "The Python backend takes a string from Triton 2.45.")
    # These two came in one of the releases from 2.45 to 2.51, so a server between them may do either.
    PYTHON_REFUSES_BF16 = Span((2, 0), "Triton 2.51 takes it.", before=(2, 45))
    PYTHON_TAKES_BF16 = Span((2, 51), "The Python backend takes it in Triton 2.51, and not in 2.44.")
    CHECKS_BYTE_SIZE = Span((2, 47), "Triton before 2.47 doesn't check this, and can answer 200 with wrong values.")
    GENERATE_CHECKS_ID = Span((2, 49), "Triton before 2.49 takes it as a parameter.")
    GENERATE_TAKES_LISTS = Span((2, 51), "Triton takes several numbers there from 2.51.")
    CHECKS_SEQUENCE_ID_TYPE = Span((2, 54), "Triton refuses it from 2.54, and before that leaves it to the backend.")
    LIMITS_NESTING = Span((2, 58), "Triton before 2.58 takes any depth.")
    LIMITS_DECODED_INPUT = Span((2, 59), "Triton before 2.59 has no such limit.")
    LIMITS_JSON = Span((2, 62), "Triton before 2.62 has no such limit.")
    LIMITS_INFLATED_BODY = Span((2, 65), "Triton before 2.65 has no such limit.")
    LIMITS_CLASSIFICATION = Span((2, 66), "Triton before 2.66 has no such limit.")
    LIMITS_GENERATE = Span((2, 68), "Triton before 2.68 has no such limit.")
    GENERATE_REFUSES_EMPTY_LISTS = Span((2, 68), "Triton before 2.68 reads it as an empty tensor.")
    SHARED_MEMORY_IS_OFF = Span((2, 68), "From Triton 2.68 it also needs --allow-client-shm=true.")
    REFUSES_REPEATED_OUTPUT = Span((2, 69), "Triton before 2.69 ignores the repeat.")
    CHECKS_HEADER_LENGTH = Span((2, 70), "Triton before 2.70 reads it as 0, which means a raw binary request.")


class Version(NamedTuple):
    """What is known of one server's release."""

    release: Release | None

    @classmethod
    def of(cls, model: Model | None) -> "Version":
        return cls(parse_release(model.server_version if model else None))

    @property
    def title(self) -> str:
        if self.release is None:
            return "Triton"
        return f"Triton {release_text(self.release)}"

    def has(self, rule: Rule) -> bool | None:
        """None if the release is unknown, and those from the baseline on differ among themselves."""
        span = rule.value
        if self.release is None and span.since > BASELINE:
            return None
        release = self.release or BASELINE
        return span.since <= release and (span.before is None or release < span.before)

    def effect(self, rule: Rule, otherwise: Effect) -> Effect:
        """What becomes of a request that `rule` refuses, and that releases without it treat as `otherwise`."""
        holds = self.has(rule)
        if holds:
            return Effect.REFUSED
        if holds is None and otherwise is Effect.ALTERED:
            return Effect.RISKY
        return otherwise

    def advice(self, rule: Rule, help: str) -> str:
        """`help`, and where other releases differ, unless this one is known to have the rule."""
        if self.release is not None and self.has(rule):
            return help
        return f"{help} {rule.value.elsewhere}"
