"""Triton's command line, read as its getopt_long reads it. Each fault here makes it print its usage and exit."""

import re
from collections.abc import Iterator
from itertools import combinations

from servedebug.core.findings import Effect, Finding
from servedebug.core.text import closest, listing
from servedebug.lint.launch.docker import OPTIONS as DOCKERS_OPTIONS
from servedebug.lint.launch.launch import Launch, LaunchWord, shown
from servedebug.servers.releases import Release, tag_of

# The flags that each release added. A ? marks one that takes a boolean, and a # one that takes a number.
_ADDED: dict[Release, str] = {
    (1, 12): """help id model-repository model-store model-control-mode load-model repository-poll-secs#
        exit-on-error? exit-timeout-secs# strict-model-config? strict-readiness? log-verbose log-info? log-warning?
        log-error? allow-http? http-port# http-thread-count# allow-grpc? grpc-port# grpc-infer-allocation-pool-size#
        allow-metrics? allow-gpu-metrics? metrics-port# trace-file trace-level trace-rate#
        pinned-memory-pool-byte-size# min-supported-compute-capability""",
    (1, 13): "cuda-memory-pool-byte-size",
    (2, 2): "backend-config backend-directory grpc-use-ssl? grpc-root-cert grpc-server-cert grpc-server-key",
    (2, 7): "buffer-manager-thread-count#",
    (2, 8): "grpc-use-ssl-mutual? repoagent-directory",
    (2, 9): "grpc-infer-response-compression-level",
    (2, 11): "host-policy allow-sagemaker? sagemaker-port# sagemaker-safe-port-range sagemaker-thread-count#",
    (2, 13): """grpc-keepalive-time# grpc-keepalive-timeout# grpc-keepalive-permit-without-calls?
        grpc-http2-max-ping-strikes# grpc-http2-max-pings-without-data#
        grpc-http2-min-recv-ping-interval-without-data#""",
    (2, 14): "rate-limit rate-limit-resource",
    (2, 15): "metrics-interval-ms# response-cache-byte-size#",
    (2, 16): "allow-vertex-ai? vertex-ai-port# vertex-ai-thread-count# vertex-ai-default-model",
    (2, 19): "trace-count# trace-log-frequency#",
    (2, 21): "http-address grpc-address",
    (2, 23): "log-format",
    (2, 24): "disable-auto-complete-config model-load-thread-count#",
    (2, 25): "model-load-gpu-limit",
    (2, 26): "log-file allow-cpu-metrics? reuse-http-port? reuse-grpc-port?",
    (2, 32): "cache-config cache-directory model-namespacing?",
    (2, 33): """metrics-config trace-config grpc-restricted-protocol grpc-header-forward-pattern
        http-header-forward-pattern""",
    (2, 34): "metrics-address",
    (2, 40): "http-restricted-api cuda-virtual-address-size",
    (2, 42): "model-load-retry-count# grpc-max-connection-age# grpc-max-connection-age-grace#",
    (2, 46): "model-config-name",
    (2, 47): "enable-peer-access?",
    (2, 56): "grpc-max-response-pool-size#",
    (2, 57): "grpc-infer-thread-count#",
    (2, 59): "http-max-input-size#",
    (2, 68): "allow-client-shm?",
}
_FIRST_WITHOUT = {
    **dict.fromkeys(("api-version", "allow-model-control", "allow-poll-model-repository", "http-health-port"), (2, 0)),
    **dict.fromkeys(("grpc-stream-infer-thread-count", "grpc-infer-thread-count"), (2, 0)),
    **dict.fromkeys(("tf-add-vgpu", "tf-allow-soft-placement", "tf-gpu-memory-fraction"), (2, 2)),
}
_NEWEST_READ: Release = (2, 72)
_LOAD_MODEL_NEEDS_EXPLICIT: Release = (2, 47)
_SINCE = {flag.rstrip("?#"): release for release, flags in _ADDED.items() for flag in flags.split()}
_WITHOUT_VALUE = ("help", "disable-auto-complete-config")
_TRUE = ("true", "on", "1")
_NUMBER = r"\s*[-+]?[0-9].*"  # the server reads the digits at the start, and ignores the rest
_KINDS = {"?": ("true|false|on|off|1|0", "true or false"), "#": (_NUMBER, "a number")}
# What a value must match, in any letter case, and how to say so.
_VALUES = {flag[:-1]: _KINDS[flag[-1]] for flags in _ADDED.values() for flag in flags.split() if flag[-1] in _KINDS}
_VALUES |= {
    "log-verbose": (f"true|false|{_NUMBER}", "a number"),
    "log-format": ("(?-i:default|ISO8601)", "default or ISO8601"),
    "model-control-mode": ("none|poll|explicit", "none, poll or explicit"),
    "rate-limit": ("execution_count|off", "execution_count or off"),
    "backend-config": ("[^,]+,[^=]+=.+|[^,=]+=[^,]+", "BACKEND,SETTING=VALUE"),
    "cuda-memory-pool-byte-size": (f"{_NUMBER}:{_NUMBER}", "GPU:BYTES, such as 0:67108864"),
    "model-config-name": (".+", "a name"),
}
_PORTS = {"http": 8000, "grpc": 8001, "metrics": 8002}


class TritonFlags:
    """The values of a launch's flags, and their faults."""

    def __init__(self, launch: Launch, release: Release | None) -> None:
        self.launch, self.release = launch, release
        self.findings: list[Finding] = []
        self.is_whole = not launch.has_more_flags  # False if there may be flags that we can't see or read
        self._is_after_a_placeholder = False
        self._values: dict[str, list[LaunchWord]] = {}
        self._known = [flag for flag in (*_SINCE, *_FIRST_WITHOUT) if self._has(flag)]
        words = iter(launch.arguments or ())
        for word in words:
            self._read(word, words)
        self._check_together()

    def every(self, flag: str) -> list[LaunchWord]:
        return self._values.get(flag, [])

    def last(self, flag: str, default: str = "") -> str:
        return self.every(flag)[-1].text if self.every(flag) else default

    def is_on(self, flag: str, default: bool) -> bool:
        return self.last(flag).lower() in _TRUE if self.every(flag) else default

    @property
    def mode(self) -> str | None:
        """None where a variable hides it."""
        mode = self.last("model-control-mode", "none" if self.is_whole else "").lower()
        return mode if mode in ("none", "poll", "explicit") else None

    def _has(self, flag: str) -> bool:
        if self.release is None:
            return flag in _SINCE
        is_added = flag in _SINCE and self.release >= _SINCE[flag]
        return is_added or self.release < _FIRST_WITHOUT.get(flag, (0, 0))

    def _report(self, at: LaunchWord, message: str, help: str, effect: Effect = Effect.REFUSED) -> None:
        self.findings.append(self.launch.source.finding("launch-flag", effect, at, message, help))

    def _read(self, word: LaunchWord, later: Iterator[LaunchWord]) -> None:
        written, has_value, value = word.text.partition("=")
        if word.holding(written).unknown:
            self.is_whole = False
            self.findings.append(self.launch.source.unknown_flags(word, written))
            return
        if not written.startswith("--"):
            self._stray(word)
            return
        flag = self._flag_for(word.holding(written)) if written != "--" else None
        if flag in _WITHOUT_VALUE:
            self._values[flag] = [word]
            if has_value:
                self._report(word, f"--{flag} takes no value", f"Write --{flag} alone.")
        elif flag and has_value:
            self._take(flag, word.holding(value))
        elif flag:
            self._take_next(flag, word, later)

    def _stray(self, word: LaunchWord) -> None:
        if not self.is_whole or self._is_after_a_placeholder:  # it may belong to a word that we couldn't read
            return
        written = word.text.partition("=")[0]
        help = "Give each flag one value, with no space beside its =. To load several models, repeat --load-model."
        if DOCKERS_OPTIONS.fullmatch(word.text):
            help = "Put Docker's own options before the image's name."
        elif meant := closest(written, self._known, 0.9):
            help = f"Write --{meant}, with two plain dashes."
        self._report(word, f"Triton refuses {shown(written or '=')}, which is no flag and no flag's value", help)
        self.is_whole = not (written.startswith("-") or "model" in written or written in ("", "="))

    def _flag_for(self, word: LaunchWord) -> str | None:
        """The flag that a word names, or is the only one to start with."""
        name = word.text[2:]
        matches = [name] if name in self._known else sorted({flag for flag in self._known if flag.startswith(name)})
        if len(matches) == 1 or matches == ["model-repository", "model-store"]:
            return matches[0]
        if matches:
            self._report(word, f"{word.text} is the start of several flags: {listing(matches)}", "Write it in full.")
            self.is_whole = False
            return None
        return self._unknown_flag(word)

    def _unknown_flag(self, word: LaunchWord) -> str | None:
        """Returns the flag that was evidently meant, so that the rest can be checked."""
        name = word.text[2:]
        title = f"Triton {tag_of(self.release) or ''}".strip() if self.release else "Triton"
        message, meant = f"{title} has no flag {shown(word.text)}", closest(name, self._known, 0.85)
        is_certain = self.release is not None and self.release <= _NEWEST_READ
        if name in _SINCE:
            help, meant = f"Use an image from {tag_of(_SINCE[name])} on, or leave the flag out.", name
        elif name in _FIRST_WITHOUT:
            help = f"Leave it out: it went in {tag_of(_FIRST_WITHOUT[name])}."
        elif meant:
            help = f"Write --{meant}."
            is_slip = "_" in name or closest(name, [meant], 0.93) is not None  # which no release would have as a flag
            is_certain = is_certain or is_slip
        elif DOCKERS_OPTIONS.fullmatch(word.text):
            help, is_certain = "Put Docker's own options before the image's name.", True
        else:
            help = "Leave it out. `tritonserver --help` lists the flags of your build."
        self._report(word, message, help, Effect.REFUSED if is_certain else Effect.RISKY)
        self.is_whole = self.is_whole and meant is not None
        return meant

    def _take_next(self, flag: str, word: LaunchWord, later: Iterator[LaunchWord]) -> None:
        value = next(later, None)
        if value and value.text.startswith("="):
            self._report(word, f"--{flag} has a space before its =, so Triton takes the = for its value", "Remove it.")
            self._take(flag, value.holding(value.text[1:]) if value.text != "=" else next(later, value))
        elif value is None or value.text.startswith("--"):
            fate = ", so Triton takes the next flag for it" if value else ""
            # A flag that takes any text accepts the next flag, which is then lost.
            is_refused = value is None or flag in _VALUES or flag in ("model-repository", "model-store", "load-model")
            example = "true" if _VALUES.get(flag) == _KINDS["?"] else "VALUE"
            effect = Effect.REFUSED if is_refused else Effect.RISKY
            self._report(word, f"--{flag} has no value{fate}", f"Write --{flag}={example}.", effect)
            self.is_whole = self.is_whole and value is None and flag in _VALUES
        else:
            self._take(flag, value)

    def _take(self, flag: str, value: LaunchWord) -> None:
        self._is_after_a_placeholder = value.unknown is not None
        pattern, wanted = _VALUES.get(flag, (".*", ""))
        if not value.unknown and not re.fullmatch(pattern, value.text, re.I | re.S):
            self._report(value, f"--{flag} doesn't take {shown(value.text)}", f"It takes {wanted}.")
        self._values.setdefault("model-repository" if flag == "model-store" else flag, []).append(value)

    def _check_together(self) -> None:
        names = self.every("load-model")
        if names and self.mode in ("none", "poll"):
            self._load_model_without_its_mode(names[0])
        elif len({name.text for name in names if not name.unknown}) > 1 and "*" in [name.text for name in names]:
            self._report(names[0], "--load-model=* must be the only --load-model", "Keep either * or the names.")
        if self.every("cache-config") and self.every("response-cache-byte-size"):
            message = "--response-cache-byte-size can't be given with --cache-config"
            self._report(self.every("cache-config")[0], message, "Keep only --cache-config.")
        if self.is_whole:
            self._check_ports()

    def _load_model_without_its_mode(self, at: LaunchWord) -> None:
        help = "Add --model-control-mode=explicit, or leave --load-model out."
        if self.release and self.release < _LOAD_MODEL_NEEDS_EXPLICIT:
            message = "without --model-control-mode=explicit, this release ignores --load-model and loads every model"
            self._report(at, message, help, Effect.ALTERED)
        elif self.release:
            self._report(at, "Triton refuses --load-model without --model-control-mode=explicit", help)
        else:
            message = "without --model-control-mode=explicit, Triton refuses --load-model, and before 24.06 ignores it"
            self._report(at, message, help, Effect.BREAKS)

    def _check_ports(self) -> None:
        places = {}
        for service, port in _PORTS.items():
            if self.is_on(f"allow-{service}", True):
                usual = self.last("http-address", "0.0.0.0") if service == "metrics" else "0.0.0.0"
                places[service] = (self.last(f"{service}-address", usual), self.last(f"{service}-port", str(port)))
        for first, second in combinations(places, 2):
            at = (self.every(f"{second}-port") or self.every(f"{first}-port") or [self.launch.start])[-1]
            if places[first] == places[second] and not at.unknown:
                message = f"the {first} and {second} services both get the port {places[first][1]}"
                self._report(at, message, "Give each its own. The usual ones are 8000, 8001 and 8002.")
