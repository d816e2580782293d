"""A failed run as findings: the model's own line, the calls that led to it, and the tensors that it had."""

from __future__ import annotations

import linecache
import os
import re
import shlex
import sys
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from servedebug.core.advice import command, either, marked, option, switch
from servedebug.core.findings import Effect, Finding
from servedebug.core.text import closest, listing, one_line, quote, shorten
from servedebug.running.messages import Answer, Frame, RunFailure
from servedebug.transport.credentials import remember_quoted

_MOST_FRAMES = 12
_LONGEST_EXCERPT = 200
_LIBRARY = re.compile(r"[\\/](site-packages|dist-packages|lib[\\/]python3[.0-9]*)[\\/]")
_TRAILER = re.compile(r"\n\s*\[\[|\nOriginal stack|\nErrors may")
# ONNX Runtime's status, and the C++ file and function that threw.
_PREAMBLE = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : \w+ : (Non-zero status code returned )?|\S+\.(?:h|cc):\d+ .*?\) (?:const )?"
)
# By the failure's kind: what the model did, and the finding's cause.
_WORDING = {
    "refused": ("refuses the request: {}", "refused"),
    "raised": ("raises {}", "exception"),
    "returned": ("answers with an error: {}", "returned-error"),
    "contract": ("breaks a rule of the backend: {}", "backend-rule"),
    "no-answer": ("never answers: {}", "no-answer"),
    "timeout": ("takes too long: {}", "timeout"),
    "crash": ("crashes its process ({})", "crash"),
    "not-loaded": ("won't load: {}", "not-loaded"),
    "unsupported": ("can't be run here, so the outcome is uncertain: {}", "not-run"),
}
_SEND_IT = "Only a real server settles this. Send the request to one."
# A pattern for the failure's text, and the help for it. These hold where a run shows more than a server's log does.
_HELP = (
    (
        r"No module named",
        f"Install it in this Python, or pass {option('--python')} with the model's own. The server needs it too.",
    ),
    (
        r"No such file or directory: '[^/]",
        "The working directory is the server's. Build the path from os.path.dirname(__file__).",
    ),
    (
        r"'triton_python_backend_utils' has no attribute '[A-Z].*<module>|cannot import name .* from 'triton_python",
        "Its classes exist only once model.py is imported, so use them inside methods. "
        "For annotations, start the file with `from __future__ import annotations`.",
    ),
    (r"\.initialize\(\) (takes|missing)", "Declare it as initialize(self, args)."),
    (r"\.execute\(\) (takes|missing)", "Declare it as execute(self, requests)."),
    (r"TritonPythonModel.__init__\(\) missing", "Triton passes the class no arguments. Set it up in initialize."),
    (r"auto_complete_config\(\) (takes|missing)", "Declare it as a @staticmethod that takes the config alone."),
    (r"has no attribute 'TritonPythonModel'", "Name the model's class TritonPythonModel."),
    (r"NumPy dtype is not supported", "Give text as an array of dtype=object, and numbers in a plain type."),
    (r"Tensor\(arg0: str", "Pass a name and an array, without keywords. np.array() makes one of a list or a scalar."),
    (r"Expected a list|Number of InferenceResponse", "Return a list with one InferenceResponse for each request."),
    (
        r"Expected an 'InferenceResponse'",
        "Wrap each request's tensors in pb_utils.InferenceResponse(output_tensors=[...]).",
    ),
    (
        r"must return a valid pb.ModelConfig",
        "End auto_complete_config by returning the config object that it was given.",
    ),
    (r"does not implement `execute`", "Give the class TritonPythonModel a method execute(self, requests)."),
    (r"execute returned no response", "Return a list with one InferenceResponse for each request."),
    (r"never sent the final flag", "End with sender.send(flags=pb_utils.TRITONSERVER_RESPONSE_COMPLETE_FINAL)."),
    (r"every instance waits", "Call another model, or give this one a second instance in its instance_group."),
    (r"does not match size of output", "Return the shape that the output's reshape has, after the batch axis."),
    (r"didn't start in this run", "Send the sequence's first request before it, in the same command."),
    (r"EXECUTION_ENV_PATH", f"Unpack that environment, and pass its bin/python as {option('--python')}."),
)


def runtime_words(error: str) -> str:
    """What TensorFlow or ONNX Runtime said, without the place in its own source."""
    return one_line(_PREAMBLE.sub("", _TRAILER.split(error)[0][:2000]), 180)


def of_answer(answer: Answer) -> list[Finding]:
    """What was only imitated on the way to an answer."""
    return [_doubt("unchecked", doubt) for doubt in dict.fromkeys(answer.doubts)]


def of_start(failure: RunFailure | None, doubts: Sequence[str], path: str) -> list[Finding]:
    found = [replace(_doubt("load-unchecked", doubt), file=path) for doubt in doubts]
    return found + of_failure(failure) if failure else found


def _doubt(code: str, what: str) -> Finding:
    return Finding(code, Effect.UNKNOWN, f"the run leaves the outcome uncertain: {what}", _SEND_IT, cause="imitated")


def of_failure(failure: RunFailure) -> list[Finding]:
    """The failure, and then that of another model which led to it."""
    remember_quoted(failure.summary)
    wording, cause = _WORDING[failure.kind]
    if failure.kind == "raised" and not failure.frames:
        wording, cause = "fails: {}", "graph-error"
    who = quote(failure.model) if failure.model else "the model"
    if failure.at_load:
        who = f"while it loads, {who}"
    message = f"{who} {wording.format(one_line(failure.summary, 300))}"
    if failure.written_by:
        step, output, _ = map(quote, failure.written_by)
        message = f"{who} refuses what {step} gave as {output}: {one_line(failure.summary, 300)}"
    finding = Finding(*_code_and_effect(failure), message, _help(failure), cause=cause)

    own = _own_frames(failure)
    finding = replace(finding, details=_details(failure, own[-1] if own else None))
    if own:
        finding = at_frame(finding, own[-1])
    earlier = failure.after
    if earlier and earlier.kind == "refused":
        earlier = earlier.after
    return [finding, *of_failure(earlier)] if earlier and earlier.frames else [finding]


def _code_and_effect(failure: RunFailure) -> tuple[str, Effect]:
    if failure.kind == "unsupported":
        return "load-unchecked" if failure.at_load else "unchecked", Effect.UNKNOWN
    effect = Effect.BREAKS if failure.kind == "timeout" else Effect.REFUSED
    if failure.kind == "not-loaded":
        return "model-unavailable", effect
    return "bad-model-file" if failure.at_load else "model-failed", effect


def at_frame(finding: Finding, frame: Frame) -> Finding:
    """Underline the expression that was running, or else the whole statement."""
    line = _source(frame)
    remember_quoted(line)
    start, end = len(line) - len(line.lstrip()), len(line)
    if frame.span:
        start, end = (len(line.encode()[:offset].decode(errors="ignore")) for offset in frame.span)
    finding = replace(finding, file=_shown(frame.file), line=frame.line, column=start + 1)
    if not line:
        return finding
    # The indentation is left out, so that more of the statement fits a terminal.
    before = line[:start].lstrip()[-_LONGEST_EXCERPT:]
    excerpt = (before + line[start : start + _LONGEST_EXCERPT]).replace("\t", " ")
    return replace(finding, excerpt=(excerpt, len(before)), width=end - start)


def with_places(mismatches: Sequence[Finding], answer: Answer) -> list[Finding]:
    """Point each finding about an output at the line that built the tensor, which the run has seen."""
    made = {tensor.name: tensor for response in answer.responses for tensor in response}
    strays = {tensor.name: tensor for tensor in answer.dropped}
    placed = []
    for finding in mismatches:
        tensor = made.get(finding.tensor or "")
        if tensor is None and finding.tensor and strays:
            meant = closest(finding.tensor, strays, 0.6) or next(iter(strays))
            tensor = strays[meant]
            help = (
                f"The model returns {listing(strays)}, which Triton drops, as it isn't in the config. "
                f"Name the tensor {quote(finding.tensor)} in model.py, or rename the output in config.pbtxt."
            )
            finding = replace(finding, help=help)
        placed.append(at_frame(finding, tensor.built_at) if tensor and tensor.built_at else finding)
    return placed


def _own_frames(failure: RunFailure) -> list[Frame]:
    """The frames of the repository's own code, without those of libraries."""
    root = os.path.join(os.path.dirname(failure.folder or ""), "")
    inside = [frame for frame in failure.frames if frame.file.startswith(root)]
    return [frame for frame in inside if not _LIBRARY.search(frame.file, len(root))]


def _source(frame: Frame) -> str:
    linecache.checkcache(frame.file)
    return linecache.getline(frame.file, frame.line).rstrip()


def _shown(path: str) -> str:
    """The path from the working directory, if the file lies below that."""
    return path.removeprefix(os.path.join(os.getcwd(), ""))


def _details(failure: RunFailure, pointed_at: Frame | None) -> tuple[str, ...]:
    lines = []
    # A comprehension is a frame of its own, on the same line.
    frames = [list(same)[-1] for _, same in groupby(failure.frames, key=lambda frame: frame[:2])]
    if frames != [pointed_at] and frames:
        lines.append("traceback, the innermost call last:")
        if len(frames) > _MOST_FRAMES:
            lines.append(f"  and {len(frames) - _MOST_FRAMES:,} calls before these")
        for frame in frames[-_MOST_FRAMES:]:
            file = _LIBRARY.split(_shown(frame.file))[-1]
            lines += [f"  {file}:{frame.line}, in {frame.function}", f"    {shorten(_source(frame).strip(), 100)}"]
    for label, tensors in (("input", failure.inputs), ("variable", failure.variables)):
        lines += [f"{label}: {shorten(tensor, 120)}" for tensor in tensors[:20]]
    return tuple(line for line in lines if line.strip())


def _help(failure: RunFailure) -> str:
    called = failure.after
    if called and called.kind in ("unsupported", "no-answer", "timeout"):
        return _help(called)
    if called:
        return (
            f"Its call to {quote(called.model)} had failed: {one_line(called.summary).rstrip('.')}. "
            "exec() doesn't raise, so look at has_error() of what it returns."
        )
    if failure.written_by:
        step, _, ensemble = failure.written_by
        name = ensemble or "ENSEMBLE"
        trace = command("trace", either("REQUEST", "request"), either(f"-m {shlex.quote(name)}", f"model={name!r}"))
        return f"Look at {quote(step)}, as Triton blames the step that only reads it. {trace} shows every tensor."
    if miss := failure.miss:
        meant = closest(miss.name, miss.names, 0.6)
        advice = f"Did you mean {quote(meant)}?" if meant else f"They are {listing(miss.names)}."
        return f"It looked for {quote(miss.name)} among {miss.among}, and got None. {advice}"
    for pattern, help in _HELP:
        if re.search(pattern, f"{failure.summary} {failure.text}", re.S):
            return _shadowing(failure) or help
    return _shadowing(failure) or _help_for_kind(failure)


def _shadowing(failure: RunFailure) -> str | None:
    """The model's folders come last on sys.path, so a helper that is named as a standard module is never found."""
    own = _own_frames(failure)
    if not (own and failure.summary.startswith(("ImportError", "AttributeError", "ModuleNotFoundError"))):
        return None
    for name in re.findall(r"'(\w+)", failure.summary):
        folders = (os.path.dirname(own[-1].file), failure.folder or "")
        if name in sys.stdlib_module_names and any(os.path.exists(os.path.join(at, f"{name}.py")) for at in folders):
            return f"Python's own module {name} comes before the model's {name}.py. Rename that file."
    return None


def _help_for_kind(failure: RunFailure) -> str:
    if failure.kind == "unsupported":
        return _SEND_IT
    if failure.kind == "timeout":
        return f"If it is only slow, raise {option('--timeout')}. A server would wait for ever."
    if failure.kind == "crash":
        return "Look at the native code that it calls. A server would answer that its stub process is not healthy."
    if failure.kind == "returned":
        return "The text is the model's own. Look at why it took this branch."
    if failure.kind == "not-loaded":
        return f"Run {command('lint', either(shlex.quote(_shown(failure.folder or '')), ''))} for every fault."

    from servedebug.explain.causes import causes_of
    from servedebug.explain.patterns import UNEXPLAINED

    for cause in causes_of(failure.text, "triton")[:1]:
        if cause.cause != UNEXPLAINED:
            return marked(cause.help)
    if failure.frames:
        return f"Pass {switch('--pdb')} to stop at this line, and look at its variables."
    return "Check the values against what the model was trained on."
