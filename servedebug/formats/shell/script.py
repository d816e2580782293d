"""Find the calls of curl and grpcurl in a script or a pasted block. The text is parsed, never run."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from servedebug.core import limits
from servedebug.formats.shell import notebook
from servedebug.formats.shell.syntax import Parser, ShellError, ShellPipeline, SimpleCommand, Style, Word, WordPart
from servedebug.formats.shell.values import Argument, ShellVariables, Stream, Surroundings, unknown_stream
from servedebug.formats.shell.windows import windows_words

MENTION = re.compile(r"(?<![\w.-])(?:grp)?curl(?:\.exe)?[ \t\\\xa0]")
_PROGRAM = re.compile(r"(?:.*[/\\])?(curl|grpcurl)(?:\.exe)?")
_WINDOWS_PROMPT = r"(?:PS ?)?[A-Z]:\\[^>\n]{0,200}>|PS ?>"
_PROMPT = re.compile(
    rf"[ \t]*(?:\([\w.-]{{1,40}}\) ?)?(?P<prompt>{_WINDOWS_PROMPT}|\$(?=[ \t\xa0]|curl)|[%>\u276f] |(?:In ?\[\d*\]: )?!"
    r"|\[[^\]\n]{1,100}@[^\]\n]{1,100}\][$#]|[\w.-]{1,60}@[\w.-]{1,80}[: ][^$#%\n]{0,200}[$#%](?= |$)"
    r"|(?:ba)?sh-[0-9.]{1,9}[$#]|[~/][\w/.-]{0,200} ?[$#] |\u279c +\S+ (?:git:\(\S+\) (?:\u2717 )?)?)[ \t\xa0]*",
    re.M,
)
_ROOT_PROMPT = re.compile(r"[ \t]*(?P<prompt>#) (?=(?:grp)?curl )")
_WHOLE_LINE = re.compile(r"(?:[^\n\\]+|\\[ \t]*\n|\\)*\n?")
_WINDOWS_CALL = re.compile(r"[ \t]*(?:& *)?curl(?P<exe>\.exe)?[ \t]")
# Only these may open a quote that runs over several lines. Any other line may be output or prose, apostrophes and all.
_MAY_RUN_ON = re.compile(r"[ \t]*(?:\w+=|(?:export|local|readonly|declare|echo|printf|cat|tee|read)\s)|.*<<")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=", re.A)
_DECLARATIONS = ("export", "local", "readonly", "declare")
_OPENING, _TURNING, _CLOSING = (
    ("if", "for", "while", "until", "case", "{"),
    ("else", "elif"),
    ("fi", "done", "esac", "}"),
)
_TESTS = ("[", "[[", "test")
_KEYWORDS = (*_OPENING, *_TURNING, *_CLOSING, "then", "do", "!")
LOCAL_WRAPPERS = ("time", "sudo", "env", "command", "exec", "nohup", "watch", "timeout", "nice", "winpty", "xargs")
REMOTE_WRAPPERS = ("kubectl", "k", "oc", "microk8s", "docker", "docker-compose", "podman", "nerdctl")
_MOST_FAILURES = 200  # a quote that never closes costs a search to the end of the text
_SHELLS = ("sh", "bash", "/bin/sh", "/bin/bash", "ssh")


class ShellCall(NamedTuple):
    """One call of curl or grpcurl; or, with `problem`, a line that has one and can't be read."""

    program: str
    arguments: list[Argument]
    surroundings: Surroundings
    start: int
    remote: bool = False  # it runs in a container, whose files may not be ours
    problem: str | None = None


@dataclass
class Script:
    text: str
    calls: list[ShellCall] = field(default_factory=list)
    assignments: list[tuple[str, Argument]] = field(default_factory=list)
    slips: list[tuple[int, str]] = field(default_factory=list)  # of copying, in lines that hold a call
    typed: list[tuple[int, int]] = field(default_factory=list)  # in a transcript, what follows each prompt
    call_lines: list[tuple[int, int]] = field(default_factory=list)
    assignment_lines: list[tuple[int, int]] = field(default_factory=list)

    def line_of(self, offset: int) -> int:
        return self.text.count("\n", 0, offset) + 1


def read_script(text: str, folder: str = "") -> Script:
    """`folder` is where the text was saved, which is searched for the files that it names."""
    script = ScriptReader(text, ShellVariables(folder)).read()
    if script.calls:
        return script
    return ScriptReader(text, ShellVariables(folder)).read(_ROOT_PROMPT)  # so `# curl` was no comment


class ScriptReader:
    """Follows a text's variables, folders and pipes. A subclass may look for other programs than curl."""

    mention = MENTION  # a line with this may run on over several, and is reported if it can't be read

    def __init__(self, text: str, values: ShellVariables) -> None:
        self.script, self.values = Script(text), values
        self._blocks: list[set[str]] = []  # the variables set inside each open if, loop or function
        self._failures = 0
        self._is_tested = False
        # The folders to go back to: at the end of each open block and subshell, at popd, and at `cd -`.
        self._before_blocks: list[str] = []
        self._before_subshells: list[str] = []
        self._pushed: list[str] = []
        self._previous = ""

    def read(self, prompts: re.Pattern[str] = _PROMPT) -> Script:
        text, position = self.script.text, 0
        while position < len(text):
            prompt = prompts.match(text, position)
            start = prompt.end() if prompt else position
            calls_before, assignments_before = len(self.script.calls), len(self.script.assignments)
            end = self._line(start, prompt["prompt"] if prompt else "")
            if len(self.script.calls) > calls_before:
                self.script.call_lines.append((start, end))
            if len(self.script.assignments) > assignments_before:
                self.script.assignment_lines.append((start, end))
            if prompt and (prompt["prompt"] != "> " or MENTION.match(text, start)):  # curl -v starts lines so too
                self.script.typed.append((start, end))
            position = max(end, position + 1)
        return self.script

    def _line(self, start: int, prompt: str) -> int:
        """Returns where the line ends."""
        text = self.script.text
        whole = _WHOLE_LINE.match(text, start)
        assert whole is not None
        line = whole.group()
        has_call = self.mention.search(line) is not None and _may_be_command(line)
        try:
            if style := self.windows_style(line, prompt):
                words, end = windows_words(text, start, style)
                self._pipeline(ShellPipeline([SimpleCommand(words)], ";"))
                return end
            may_run_on = (has_call or _MAY_RUN_ON.match(line)) and self._failures < _MOST_FAILURES
            limit = len(text) if may_run_on else whole.end()
            parser = Parser(text, start, limit, prompted=bool(prompt))
            pipelines = parser.line()
            if prompt.endswith("!"):
                notebook.fill_in(text[start : parser.position], pipelines)
        except ShellError as error:
            self._failures += bool(has_call or _MAY_RUN_ON.match(line))
            if has_call:
                self._add(ShellCall("curl", [], self.values.surroundings, start, problem=str(error)))
            elif assignment := _ASSIGNMENT.search(line):
                self.values.variables.pop(assignment[1], None)
            return whole.end()
        if has_call:
            self.script.slips += parser.slips
        for pipeline in pipelines:
            self._follow_subshells(pipeline.brackets)
            self._pipeline(pipeline)
        self._follow_subshells(parser.brackets)
        return parser.position

    def _follow_subshells(self, brackets: str) -> None:
        for bracket in brackets:
            if bracket == "(":
                self._before_subshells.append(self.values.surroundings.directory)
            elif self._before_subshells:
                self._go_to(self._before_subshells.pop())

    def _change_folder(self, program: str, operands: list[str]) -> None:
        current = self.values.surroundings.directory
        if program == "pushd":
            self._pushed.append(current)
        if program == "popd":
            self._go_to(self._pushed.pop() if self._pushed else current)
        elif operands == ["-"]:
            self._go_to(self._previous)
        else:
            self._go_to(os.path.join(current, operands[-1]) if operands else "$HOME")
        self._previous = current

    def _go_to(self, directory: str) -> None:
        self.values.surroundings = replace(self.values.surroundings, directory=directory)

    def windows_style(self, line: str, prompt: str) -> Style | None:
        return _windows_style(line, prompt)

    def _add(self, call: ShellCall) -> None:
        limits.CALLS.enforce(len(self.script.calls) + 1, "the number of calls in the text")
        self.script.calls.append(call)

    def _pipeline(self, pipeline: ShellPipeline) -> None:
        stream = self.values.surroundings.stdin
        # What follows && is meant to run, unless a test in the same list decides that.
        is_tested = self._is_tested and pipeline.after == "&&"
        self._is_tested = is_tested or any(word.text in _TESTS for word in pipeline.commands[0].words[:1])
        for command in pipeline.commands:
            self._substitutions(command)
            certain = pipeline.after != "||" and not is_tested
            stream = self._command(command, self.values.input(command, stream), certain)

    def _substitutions(self, command: SimpleCommand) -> None:
        """The calls inside $(...)."""
        for word in command.words:
            for part in word.parts:
                for pipeline in part.pipelines or ():
                    if self.mention.search(part.text):
                        self._pipeline(pipeline)

    def _command(self, command: SimpleCommand, stdin: Stream, certain: bool) -> Stream:
        """Takes in what a command does, and returns what it prints."""
        words = self._after_keywords(command.words)
        declares = bool(words) and words[0].text in _DECLARATIONS
        if declares or all(map(_is_assignment, words)):
            for word in filter(_is_assignment, words):
                self._assign(word, certain)
            return unknown_stream("nothing is piped in")
        while _is_assignment(words[0]):  # these are for the program alone, and not for the words after them
            self.script.assignments.append((words[0].text.partition("=")[0], self.values.joined(_value_word(words[0]))))
            words = words[1:]
        arguments = self.values.arguments(words)
        if not arguments:
            return stdin
        self.find_call(arguments, stdin)
        printed = self.values.output(command, arguments, stdin)
        self._side_effects(command, arguments, printed)
        if arguments[0].text in ("cd", "pushd") and not certain:
            self._go_to("${a cd that may not run}")
        return printed

    def _after_keywords(self, words: list[Word]) -> list[Word]:
        """A variable or a folder set in a branch or a loop is known inside it, and not after it."""
        while words and words[0].text in _KEYWORDS:
            keyword, words = words[0].text, words[1:]
            if keyword in (*_TURNING, *_CLOSING) and self._blocks:
                for name in self._blocks.pop():
                    self.values.variables.pop(name, None)
                if os.path.normpath(self._before_blocks.pop()) != os.path.normpath(self.values.surroundings.directory):
                    self._go_to("${a cd inside a block}")
            if keyword in (*_OPENING, *_TURNING):
                self._before_blocks.append(self.values.surroundings.directory)
                self._blocks.append(set())
            if keyword == "for" and words:
                self.values.variables.pop(words[0].text, None)
                return []
        return words

    def _assign(self, word: Word, certain: bool) -> None:
        name = word.text.partition("=")[0]
        value = self.values.joined(_value_word(word))
        self.script.assignments.append((name, value))
        if name.endswith("+") or not certain:
            self.values.variables.pop(name.rstrip("+"), None)
        else:
            self._set(name, value)

    def _set(self, name: str, value: Argument) -> None:
        self.values.variables[name] = value
        if self._blocks:
            self._blocks[-1].add(name)

    def find_call(self, arguments: list[Argument], stdin: Stream) -> None:
        """Is given each command that the text runs."""
        first = arguments[0].text
        is_wrapper = first in (*LOCAL_WRAPPERS, *REMOTE_WRAPPERS, *_SHELLS)
        candidates = arguments if is_wrapper else arguments[:1]
        texts = [argument.text for argument in candidates]
        after_dashes = texts.index("--") if "--" in texts and first in REMOTE_WRAPPERS else 0  # a pod may be "curl"
        surroundings = replace(self.values.surroundings, stdin=stdin)
        start, remote = arguments[0].word.start, any(text in REMOTE_WRAPPERS for text in texts[:2])
        for index in range(after_dashes, len(texts)):
            program = _PROGRAM.fullmatch(texts[index])
            is_last_name = not any(_PROGRAM.fullmatch(text) for text in texts[index + 1 : index + 2])
            if program and is_last_name and (index or len(arguments) > 1):
                problem = None
                if "ssh" in texts[:index]:
                    problem = "it goes through ssh, whose far side takes off a second layer of quotes"
                self._add(ShellCall(program[1], arguments[index + 1 :], surroundings, start, remote, problem))
                return
            if index and MENTION.search(texts[index]):
                self._inner_script(arguments[index], start)
                return

    def _inner_script(self, argument: Argument, start: int) -> None:
        """The text of `sh -c '...'` is read in place, which is exact only where its quotes hide nothing."""
        text, word = self.script.text, argument.word
        is_verbatim = text[word.start + 1 : word.end - 1] == argument.text
        try:
            if not is_verbatim:
                raise ShellError("it is quoted inside another command")
            pipelines = Parser(text, word.start + 1, word.end - 1).line(closing="")
        except ShellError as error:
            self._add(ShellCall("curl", [], self.values.surroundings, start, problem=str(error)))
            return
        outer, self.values.variables = self.values.variables, {}
        for pipeline in pipelines:
            self._pipeline(pipeline)
        self.values.variables = outer

    def _side_effects(self, command: SimpleCommand, arguments: list[Argument], printed: Stream) -> None:
        values, name = self.values, arguments[0].text
        operands = [argument.text for argument in arguments[1:] if not argument.text.startswith("-")]
        if name in ("read", "unset"):
            for operand in operands:
                values.variables.pop(operand, None)
        if name in ("cd", "pushd", "popd"):
            self._change_folder(name, [argument.text for argument in arguments[1:]])
        if name == "tee" and len(operands) == len(arguments) - 1 == 1:
            values.surroundings = values.surroundings.writing(operands[0], printed)
        for operator, word in command.redirections:
            if operator in (">", "1>", ">|"):
                values.surroundings = values.surroundings.writing(values.joined(word).text, printed)
            elif operator in (">>", "1>>"):
                appended = unknown_stream("the text builds its file in several steps")
                values.surroundings = values.surroundings.writing(values.joined(word).text, appended)


def _may_be_command(line: str) -> bool:
    """Not a comment, and not a sentence such as "Here's how to use curl"."""
    first = line.split(None, 1)[0]
    is_sentence = re.fullmatch(r"[A-Z][a-z']*[,:]?|[-*]|[0-9]+\.", first)
    return not (first.startswith("#") or is_sentence)


def _windows_style(line: str, prompt: str) -> Style | None:
    call = _WINDOWS_CALL.match(line)
    if call is None:
        return None
    if prompt.startswith("PS"):
        return "powershell"
    if ":\\" in prompt or re.search(r'\^[ \t]*\n|\^"http|\{\s*""\w', line):
        return "cmd"
    if not call["exe"]:
        return None
    is_quoted_for_cmd = re.search(r'"[\[{\s]+\\"', line) and not re.search(r"[$`]", line)
    return "cmd" if is_quoted_for_cmd else "powershell"


def _is_assignment(word: Word) -> bool:
    return bool(word.parts and not word.parts[0].quoted and _ASSIGNMENT.match(word.parts[0].text))


def _value_word(assignment: Word) -> Word:
    name, _, rest = assignment.parts[0].text.partition("=")
    parts = [WordPart(rest, False), *assignment.parts[1:]] if rest else assignment.parts[1:]
    return Word(parts, assignment.start + len(name) + 1, assignment.end)
