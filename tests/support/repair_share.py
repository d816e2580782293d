"""The share of recorded refusals that `fix` repairs: `python -m tests.support.repair_share`."""

import re

import servedebug
from tests.support.recordings import field, recorded, replaying

_OUTSIDE_THE_BODY = {
    "wrong-url",
    "unknown-model",
    "unknown-version",
    "model-unavailable",
    "wrong-header",
    "wrong-framing",
}
_INVENTS = re.compile(r"filled the missing input")
_DISCARDS = re.compile(r"dropped|removed the ignored")


def repaired(case, url, unsafe):
    return servedebug.fix(field(case, "body"), url=url + case["path"], headers=case.get("headers"), unsafe=unsafe)


def refusals_in_json(server, url):
    for case in recorded(server):
        if case["status"] != 200 and "body" in case:
            report = servedebug.check(field(case, "body"), url=url + case["path"], headers=case.get("headers"))
            if not {finding.code for finding in report.findings} & _OUTSIDE_THE_BODY:
                yield case


def keeps_the_data(fixed):
    """A request that passes only because its inputs were swapped for zeros isn't repaired."""
    summaries = [entry["message"] for entry in fixed.applied]
    filled = sum(1 for summary in summaries if _INVENTS.search(summary))
    swapped = filled and any(map(_DISCARDS.search, summaries))
    return fixed.ok and bool(summaries) and not swapped and filled < max(len(fixed.report.rows), 1)


def share(server, url):
    """Refusals with their fault in a JSON body; those repaired safely; those repaired with --unsafe."""
    cases = list(refusals_in_json(server, url))
    return len(cases), *(sum(keeps_the_data(repaired(case, url, unsafe)) for case in cases) for unsafe in (False, True))


if __name__ == "__main__":
    for name in ("triton", "tfserving"):
        with replaying(name) as mock:
            total, safely, unsafely = share(name, mock.url)
        print(
            f"{name}: {total} refusals, {safely} ({safely / total:.0%}) safe, "
            f"{unsafely} ({unsafely / total:.0%}) with --unsafe"
        )
