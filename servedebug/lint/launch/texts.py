"""The commands in a README or a Makefile, as a script whose lines keep their numbers."""

import re

from servedebug.lint.launch.launch import HERE

_FENCE = re.compile(r"[\s>]*(?:[-*] |\d+\. )?(```|~~~)")
_OTHER_LANGUAGE = re.compile(r" *(?:ya?ml|docker(?:file)?|json|python|cpp|proto(?:buf)?|pbtxt)\b", re.I)
COMPOSE = re.compile(r"""^["']?services["']?[ \t]*:""", re.M)
_YAML = re.compile(r"^```ya?ml *\n([^`]*)^```", re.M | re.I)
_MOST_BLOCKS = 50
_INLINE = re.compile(r"(?<!`)(`+)([^`]+)\1")
_BARE_COMMAND = re.compile(r"(?:\$ |sudo )*(?:docker|nvidia-docker|podman|tritonserver|tensorflow_model_server) ")
_MAKE_ASSIGNMENT = re.compile(r"^(?:export )?(\w+)[ \t]*(:{0,2}|[?+])=[ \t]*(.*?)[ \t]*(?:#.*)?$")
_MAKE_CONDITION = re.compile(r" *(if(?=n?(?:eq|def)\b)|else\b|endif\b)")
_CONDITION_IN_A_SHELL = {"if": "if true; then", "else": "else", "endif": "fi"}
_END_OF_A_SENTENCE = re.compile(r"(?: [a-z]+){3}[.:]\s*$")
_MAKE_VARIABLE = re.compile(r"\$\$|\$\((?:shell )([^()]*)\)|\$\((\w+)\)")


def code_in_markdown(text: str) -> str:
    """Fenced and indented blocks, and a line's inline command. Prose becomes blank."""
    lines, is_fenced, is_other_language, goes_on = [], False, False, False
    for line in text.split("\n"):
        fence = _FENCE.match(line)
        if fence and line.count(fence[1]) == 1:
            is_other_language = not is_fenced and bool(_OTHER_LANGUAGE.match(line, fence.end()))
            is_fenced, line = not is_fenced, ""
        elif is_other_language:
            line = ""
        elif not (is_fenced or goes_on or _is_bare_command(line) or _is_indented_code(line)):
            spans = [span for span in _INLINE.finditer(line) if _is_whole_command(span[2])]
            line = " " * spans[0].start(2) + spans[0][2] if spans else ""
        goes_on = line.rstrip().endswith("\\")
        lines.append(line)
    return "\n".join(lines)


def compose_in_markdown(text: str) -> list[str]:
    """Each fenced block of services, after as many blank lines as keep its line numbers."""
    blocks = [block for block in _YAML.finditer(text) if COMPOSE.search(block[1])]
    return ["\n" * text.count("\n", 0, block.start(1)) + block[1] for block in blocks[:_MOST_BLOCKS]]


def _is_bare_command(line: str) -> bool:
    return bool(_BARE_COMMAND.match(line)) and not _END_OF_A_SENTENCE.search(line[-200:])


def _is_indented_code(line: str) -> bool:
    return line.startswith(("    ", "\t")) and not re.match(r"\s*(?:[-*] |\d+\. |`|[A-Z][a-z]+ )", line)


def _is_whole_command(code: str) -> bool:
    """A sentence also quotes pieces, such as `tritonserver --log-verbose=1`."""
    return bool(
        _BARE_COMMAND.match(code) and re.search(r" run |--model[-_](?:repo|store|base|config_file)\S*[= ]", code)
    )


def commands_in_makefile(text: str) -> str:
    """Make's variables as a shell's."""
    lines, goes_on = [], False
    for line in text.split("\n"):
        line = _MAKE_VARIABLE.sub(_as_in_a_shell, line)
        assignment = _MAKE_ASSIGNMENT.match(line)
        if goes_on or line.startswith("\t"):
            if not goes_on:
                line = re.sub(r"^\t[@+-]*", lambda prefix: " " * len(prefix[0]), line)
            if not line.endswith("\\"):
                line += f" ; cd {HERE}"  # each line of a recipe has a shell of its own
        elif assignment and not line.endswith("\\"):
            line = _assignment_in_a_shell(*assignment.groups())
        elif condition := _MAKE_CONDITION.match(line):
            line = _CONDITION_IN_A_SHELL[condition[1]]
        elif re.match(r"[^#=]*:\s*[^\s#]", line) and not line.startswith("."):
            line = "make"  # a target's prerequisites may make the models
        else:
            line = ""
        goes_on = line.endswith("\\")
        lines.append(line)
    return "\n".join(lines)


def _assignment_in_a_shell(name: str, sign: str, value: str) -> str:
    value = value.replace('"', "")
    if sign == "?":
        return f'{name}="${{{name}:-{value}}}"'
    if sign == "+":
        return f'{name}="${{{name}}} {value}"'
    return f'{name}="{value}"'


def _as_in_a_shell(found: re.Match[str]) -> str:
    if found[0] == "$$":
        return "$"
    return f"$({found[1]})" if found[1] else f"${{{found[2]}}}"
