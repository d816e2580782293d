"""Requests against their saved answers, and --update."""

import os
import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from dataclasses import replace

from servedebug.compare.outputs import Criteria, of_answers
from servedebug.compare.result import Comparison
from servedebug.compare.saved_side import SavedSide
from servedebug.compare.sides import ServedSide
from servedebug.core.advice import marked, switch
from servedebug.core.errors import ModelError, RequestError, ServerError, UsageError, unreadable
from servedebug.core.options import Options
from servedebug.core.output import Output
from servedebug.core.progress import progress
from servedebug.core.result import Result
from servedebug.core.text import listing, plural, quote
from servedebug.core.wire import Reply
from servedebug.decode.saved import decode_saved
from servedebug.formats import lfs
from servedebug.formats.files import read_bytes, suffix_of
from servedebug.inputs import images
from servedebug.running.runner import CannotRun
from servedebug.target.resolver import Resolver
from servedebug.transport.credentials import scrub_array
from servedebug.verify.folders import SavedTest, tests_in
from servedebug.verify.outcomes import stopped_by, with_answer
from servedebug.verify.result import TestResult

_UPDATE = switch("--update")
_UNNAMED = "output"  # what an array that was saved without a name is read as
_TABLE_SUFFIXES = ("csv", "tsv", "txt", "parquet")


def saved_tests(folder: str, options: Options, criteria: Criteria, update: bool) -> Generator[TestResult, None, None]:
    deadline = time.monotonic() + options.wait
    by_model = tests_in(folder, None if options.model is None else str(options.model))
    # One model's folder or URL would otherwise be sent the other models' requests, and save its answers as theirs.
    if len(by_model) > 1 and (only := _only_model(options)):
        by_model = tests_in(folder, only)
    with progress("tests", sum(map(len, by_model.values()))) as advance:
        for place, (model, tests) in enumerate(by_model.items()):
            own = options._replace(model=model, wait=max(deadline - time.monotonic(), 0))
            for result in _of_model(model, tests, own, criteria, update, is_first=place == 0):
                yield result
                advance(1)


def _only_model(options: Options) -> str | None:
    """The model that --spec, the URL or the environment names. A service's APIs may each have a folder."""
    target = Resolver(options._replace(wait=0, run=False)).resolve(listing_will_do=True)
    return None if target.server and target.server.single_model else target.route.model


def _of_model(
    model: str, tests: list[SavedTest], options: Options, criteria: Criteria, update: bool, is_first: bool
) -> Iterator[TestResult]:
    sides: list[tuple[Options, ServedSide]] = []
    with ExitStack() as resources:
        for files in tests:
            own = _options_for(files.request or "", options)
            side = next((side for used, side in sides if used == own), None)
            if side is None:
                sides.append((own, side := ServedSide(model, own)))
                error = resources.enter_context(side.pipeline).resolver.resolve().error
                # With no server at all, every test would fail in the same words.
                if is_first and isinstance(error, ServerError) and error.code != "model-loading":
                    raise error
            yield _tested(files, side, model, criteria, update)


def _options_for(path: str, options: Options) -> Options:
    """A folder may hold requests of several forms, and the options for photos or tables are only for those."""
    suffix = suffix_of(path.removesuffix(".gz"))
    if suffix not in images.SUFFIXES:
        options = options._replace(normalize=None, fit=None, bgr=False, background=None)
    if suffix not in _TABLE_SUFFIXES:
        options = options._replace(columns=None, no_header=False)
    if suffix not in _TABLE_SUFFIXES or suffix == "parquet":
        options = options._replace(lines=Options().lines, quotes=Options().quotes)
    return options


def _tested(files: SavedTest, side: ServedSide, model: str, criteria: Criteria, update: bool) -> TestResult:
    if files.request is None:
        help = "Delete it, or put its request back beside it."
        return TestResult(model, files.expected, "uncertain", "this saved answer has no request", help)
    test = TestResult(model, files.request, "passed", "")
    try:
        test, outputs = _answered(files.request, side, test)
    except (ModelError, ServerError) as error:
        return stopped_by(error, test)
    except CannotRun as error:
        return replace(test, outcome="uncertain", message="only a real server can run it", help=marked(error))
    except UsageError as error:
        return replace(test, outcome="failed", message="the request can't be sent", help=marked(error))
    if not test.ok:
        return replace(test, message=f"{test.message}, so it wasn't saved") if update else test

    is_new = not os.path.exists(files.expected)
    if is_new:
        help = f"If the model is right as it is, run this again with {_UPDATE}, and commit {files.expected}."
        test = replace(test, outcome="failed", message=f"it has no saved answer, which {_UPDATE} writes", help=help)
    else:
        test = _compared(files.expected, outputs, criteria, test, update)
    if test.ok or not update:  # An answer that agrees is left alone, so that its file has no needless history.
        return test
    Result(outputs).save(files.expected)
    if is_new:
        return replace(test, outcome="passed", message="the answer was saved", help=None, updated="created")
    message = f"the new answer was saved, as {marked(test.message)}"
    return replace(test, outcome="passed", message=message, help=None, updated="changed")


def _answered(path: str, side: ServedSide, test: TestResult) -> tuple[TestResult, list[Output]]:
    """The outputs of each request in a file, in order. Those after the first have its number: "2/scores"."""
    outputs: list[Output] = []
    count = 0
    for count, payload in enumerate(side.pipeline.payloads_in(path), 1):
        case = side.pipeline.case(payload)
        if case.target.error:
            raise case.target.error
        # A table has no batch size of its own. A body is sent as a client would send it, so a lower limit fails it.
        result = side.answer(case, may_split=payload.data is not None)
        test = with_answer(result, test)
        if not test.ok:
            return test, []
        prefix = f"{count}/" if count > 1 else ""
        # A saved answer holds no credential that the model echoed, so the new one is compared without it too.
        outputs += [replace(each, name=prefix + each.name, data=scrub_array(each.data)) for each in result.outputs]
    if not count:
        raise UsageError(f"{path} holds no request. Write one in it, or delete it.")
    return test, outputs


def _compared(expected: str, outputs: list[Output], criteria: Criteria, test: TestResult, update: bool) -> TestResult:
    accept = f"A is the saved answer, and B the new one. If the change is intended, run this again with {_UPDATE}."
    try:
        saved = SavedSide(expected, _saved_outputs(expected))
        # A model without any of the outputs that --output names is compared in all of its own.
        known = {output.name for output in (*saved.outputs, *outputs)}
        criteria = criteria._replace(names=tuple(name for name in criteria.names if name in known))
        comparison = of_answers(saved, SavedSide(test.model, outputs), test.payload, criteria, same_request=True)
    except (UsageError, RequestError) as error:
        help = f"{marked(error)} Or write it anew with {_UPDATE}."
        return replace(test, outcome="failed", message="the saved answer can't be read", help=help)

    _fail_renamed(comparison)
    # The arrays of every test together may not fit in memory.
    test = replace(test, outputs=[replace(output, arrays=None) for output in comparison.outputs])
    if differing := [output.name for output in test.outputs if not output.ok]:
        return replace(test, outcome="failed", message=f"the answer changed in {listing(differing, 3)}", help=accept)
    paired = {output.paired_with for output in test.outputs}
    added = [] if criteria.names else [output.name for output in outputs if output.name not in paired]
    if added and update:
        return replace(test, outcome="failed", message=f"the answer gained {listing(added, 3)}")
    message = f"the answer is the same in {plural(len(test.outputs), 'output')}"
    if added:
        message += f", and has gained {listing(added, 3)}"
    return replace(test, message=message)


def _saved_outputs(path: str) -> list[Output]:
    data = read_bytes(path)
    if data.startswith(lfs.START):
        raise unreadable(f"{path} {lfs.PROBLEM}. {lfs.HELP}")
    if not data.startswith((b"PK", b"\x93NUMPY")):
        raise unreadable(f"{path} is no NumPy file. Restore it.")
    return decode_saved(Reply(data), None, None).outputs


def _fail_renamed(comparison: Comparison) -> None:
    """`compare` pairs outputs by shape where their names differ, but a client reads them by name."""
    for place, output in enumerate(comparison.outputs):
        is_unnamed = output.name == _UNNAMED and len(comparison.outputs) == 1
        if output.ok and output.paired_with != output.name and not is_unnamed:
            message = f"it has the same values, and is now called {quote(output.paired_with)}"
            help = "Clients that read it by name will break."
            comparison.outputs[place] = replace(output, ok=False, cause="renamed", message=message, help=help)
