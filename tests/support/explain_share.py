"""How many recorded refusals `explain` knows: `python -m tests.support.explain_share`."""

from typing import NamedTuple

import servedebug
from tests.support.recordings import field, recorded, replaying


class Shares(NamedTuple):
    refusals: int
    recognised: int
    decidable: int
    agreeing: int  # one of the first three causes has a code that `check` gives


def shares(server, url):
    refusals = [
        (case, servedebug.explain(field(case, "response"))) for case in recorded(server) if case["status"] != 200
    ]
    decidable = [(case, found) for case, found in refusals if case["decidable"]]
    agreeing = 0
    for case, found in decidable:
        report = servedebug.check(field(case, "body"), url=url + case["path"], headers=case.get("headers"))
        agreeing += bool({cause.code for cause in found.causes[:3]} & {finding.code for finding in report.findings})
    return Shares(len(refusals), sum(found.recognized for _, found in refusals), len(decidable), agreeing)


if __name__ == "__main__":
    for name in ("triton", "tfserving"):
        with replaying(name) as mock:
            print(name, shares(name, mock.url))
