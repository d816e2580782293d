"""What can be said of an error whose cause we don't know: who wrote it, and which command would show more."""

import re
import shlex

from servedebug.core.advice import command, either, option, switch
from servedebug.core.cause import Cause, Writer
from servedebug.core.text import shorten
from servedebug.explain.hints import hint_for
from servedebug.explain.patterns import RELEASES_DIFFER, UNEXPLAINED
from servedebug.explain.texts import ErrorText

# Exceptions that come from the code as it is written, whatever data it is given.
_SLIP_IN_CODE = re.compile(
    r"\b(?:Name|UnboundLocal|Import|ModuleNotFound|Syntax|Indentation)Error\b|module '[\w.]+' has no attribute|"
    r"\(\) (?:takes|missing \d+ required|got (?:an unexpected|multiple))|' object is not callable|"
    r"'TritonPythonModel' object has no attribute"
)
_EXCEPTION = re.compile(r"\b[A-Za-z]*(?:Error|Exception|Exit) ?: ")
_ANSWER = re.compile(
    r"(?:InferenceServerException: \[[\w.]+\]|^\[(?:[45]\d\d|StatusCode\.\w+)\]|[\"']error[\"'] ?: ?[\"']|"
    r"details ?= ?\"|StatusRuntimeException: \w+:|"
    r"rpc error: code = \w+ desc =) ?(?P<words>.+?)(?:[\"'] ?\}|\" debug_error_string|\" ?>|$)"
)
_BARE_ERROR = re.compile(
    r"(?:\b[A-Z]\w{0,60}(?:Error|Exception)(?: ?: |\()|what\(\): |Check failed: |"
    r"\b(?:Invalid argument|INVALID_ARGUMENT|Failed precondition|FAILED_PRECONDITION|Internal|INTERNAL): ).+"
)
_GATEWAY = re.compile(r"(?i)\bserver: (?:istio-)?envoy|\bnginx\b|\bawselb\b|\bcloudflare\b|<html")
_CLIENT_LIBRARY = re.compile(r"tritonclient|tensorflow_serving|InferenceServer|Infer(?:Input|Result)|\bgrpc\b")
_BACKEND_FILE = re.compile(r"\b(?:python_be|pb_stub|onnxruntime|libtorch|tensorrt|logging)\.cc:|TensorRT|\[TRT\]")
_LOG_LINE = re.compile(r"^.{0,60}?\b[EF](?:\d{4} \S+ +\d+)? (?:\d+ )?\S+:\d+\] \"?(?P<words>.+?)\"?$")
_LONGEST_WORDS = 300

_REQUEST, _REPOSITORY = either("REQUEST", ""), either("REPOSITORY", "")
_RUN_PYTHON = command("send", _REQUEST, option("--spec", "MODEL"), switch("--run"), switch("--pdb"))
_RUN_GRAPH = command("check", _REQUEST, option("--spec", "MODEL"), switch("--run"))
_RUN_START = command("lint", _REPOSITORY, switch("--run"))
_CHECK = command("check", _REQUEST)
_WATCH_TRAFFIC = "`servedebug proxy` shows whether any is refused, and `servedebug lint .` checks the models' files."
_WHOLE_LOG = f"Pass the server's whole log to {command('explain')}, as an earlier line may give the reason."


def is_slip_in_code(text: str) -> bool:
    return bool(_SLIP_IN_CODE.search(text))


def raised_by_python(text: str) -> bool:
    return bool(_EXCEPTION.search(text))


def blame(text: str) -> str:
    if is_slip_in_code(text):
        return "That is a slip in the code, which no request can mend."
    return _after_hint(text, "The text doesn't show whether the model or the data that it got is at fault.")


def next_step(message: ErrorText) -> str:
    """For an error inside a model that runs by itself."""
    if re.search(r"Failed to process the request\(s\)|\.py\(\d+\): ", message.whole):
        return f"{_RUN_PYTHON} stops at the exception, without a server."
    if re.search(r"onnx runtime error|Non-zero status code|\[\[(?:\{\{|Node:)", message.whole):
        return f"{_RUN_GRAPH} tries the request on the model file, and names the input."
    if message.exception:
        return f"{_CHECK} compares the request with the model's signature."
    return _WHOLE_LOG


def why_not_loaded(reason: ErrorText) -> Cause:
    words = _words(reason.exception or reason.whole) or "no reason is given"
    if reason.is_unpickling:
        help = "Compare the releases of Python, joblib and the model's library with those that saved it."
        message = f"its pickle can't be read, most often as another release wrote it: {words}"
        return Cause("model-unavailable", RELEASES_DIFFER, message, help, writer="model-code")
    if raised_by_python(words) or reason.exception:
        help = f"No request is involved. {_RUN_START} runs the start-up code without a server."
        if reason.exception:
            help = "No request is involved. Load the model in Python, inside the server's image, to see it fail there."
        message = f"it didn't load, as its start-up code raised {words}"
        return Cause("model-unavailable", UNEXPLAINED, message, _after_hint(words, help), writer="model-code")
    help = _after_hint(words, f"No request is involved. {command('lint', _REPOSITORY)} checks its files.")
    return Cause("model-unavailable", UNEXPLAINED, f"it didn't load: {words}", help, writer="server")


def clue_in(message: ErrorText, logged: str | None = None) -> Cause | None:
    """For a text that no pattern matches. `logged` are its words, if a log marks them as an error."""
    if answer := _ANSWER.search(message.exception or message.whole):
        help = f"The text doesn't show whether the request is at fault. {_CHECK} compares it with the signature."
        return _clue("server", f"the server answered: {_words(answer['words'])}", help)
    if message.exception or (raised_by_python(message.whole[:80]) and _CLIENT_LIBRARY.search(message.whole)):
        return _raised_in_client(message)
    if _GATEWAY.search(message.whole):
        help = f"{command('describe', option('--url', 'URL'))} says what answers at that address."
        return _clue("gateway", "a gateway or a web server wrote this, and not the model's server", help)
    if line := _LOG_LINE.match(message.whole):
        logged = line["words"]
    if not logged:
        return _of_unknown_writer(message)
    writer: Writer = "backend" if _BACKEND_FILE.search(message.whole) else "server"
    help = f"The line doesn't show whether a request is at fault. {_WATCH_TRAFFIC}"
    return _clue(writer, f"the {writer} logged: {_words(logged)}", help)


def _of_unknown_writer(message: ErrorText) -> Cause | None:
    """An exception's line, or a status, without what stood around it."""
    error = _BARE_ERROR.search(message.whole)
    if error is None:
        return None
    help = f"The text doesn't show who wrote it. Pass the whole traceback or log to {command('explain')}."
    if is_slip_in_code(error[0]):
        help = f"{blame(error[0])} {help}"
    return _clue(None, f"the error is {_words(error[0])}", help)


def _raised_in_client(message: ErrorText) -> Cause:
    words = _words(message.exception or message.whole)
    script = shlex.quote(message.frame.file) if message.frame else "CLIENT.py"
    help = f"`servedebug watch python {script}` shows each call that it makes, and each answer."
    if "'NoneType'" in words:
        help = f"tritonclient's as_numpy() gives None for an output that the answer lacks. {help}"
    return _clue("client", f"a Python program raised {words}", f"No server wrote this. {help}")


def _clue(writer: Writer | None, message: str, help: str) -> Cause:
    return Cause("unchecked", UNEXPLAINED, message, _after_hint(message, help), writer=writer)


def _after_hint(words: str, help: str) -> str:
    return f"{hint_for(words)} {help}".lstrip()


def _words(text: str) -> str:
    return shorten(re.split(r" ?At: ?\S+\.py\(", text)[0], _LONGEST_WORDS)
