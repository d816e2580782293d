"""TF Serving's command line. It reads only --flag=value, and carries on past any other word."""

import re

from servedebug.core.findings import Effect, Finding
from servedebug.core.text import closest
from servedebug.lint.launch.docker import OPTIONS as DOCKERS_OPTIONS
from servedebug.lint.launch.launch import Launch, LaunchWord, shown


def _names(text: str) -> list[str]:
    return text.split()


_NUMBERS = _names("""
    port grpc_max_threads rest_api_port rest_api_num_threads rest_api_timeout_in_ms
    model_config_file_poll_wait_seconds num_load_threads num_unload_threads max_num_load_retries
    load_retry_interval_micros file_system_poll_wait_seconds tensorflow_session_parallelism
    tensorflow_intra_op_parallelism tensorflow_inter_op_parallelism num_request_iterations_for_warmup
    num_tflite_pools num_tflite_interpreters_per_pool
""")
_BOOLEANS = _names("""
    rest_api_enable_cors_support allow_version_labels_for_unavailable_models enable_batching
    enable_per_model_batching_parameters flush_filesystem_caches use_alts_credentials enable_model_warmup version
    remove_unused_fields_from_bundle_metagraph prefer_tflite_model enable_signature_method_name_check
    xla_cpu_compilation_enabled xla_gpu_compilation_enabled enable_profiler skip_initialize_tpu
    enable_grpc_healthcheck_service enable_serialization_as_tensor_content
""")
_TEXTS = _names("""
    grpc_socket_path grpc_channel_arguments model_name model_base_path model_config_file batching_parameters_file
    tensorflow_session_config_file ssl_config_file platform_config_file saved_model_tags monitoring_config_file
    thread_pool_factory_config_file mixed_precision per_process_gpu_memory_fraction
""")
_ALL = (*_NUMBERS, *_BOOLEANS, *_TEXTS)
# Without these the server loads something else than was meant, or nothing.
_DECISIVE = ("model_name", "model_base_path", "model_config_file")


class TfServingFlags:
    """The values of a launch's flags, of which the last wins, and their faults."""

    def __init__(self, launch: Launch) -> None:
        self.launch = launch
        self.findings: list[Finding] = []
        self.is_whole = not launch.has_more_flags  # False if there may be flags that we can't see
        self.values: dict[str, LaunchWord] = {}
        words = list(launch.arguments or ())
        while words:
            self._read(words.pop(0), words)
        rest, grpc = self.values.get("rest_api_port"), self.text("port", "8500")
        if rest and rest.text == grpc and grpc != "0":
            message = f"REST and gRPC both get the port {grpc}, so TF Serving leaves REST off"
            self._report(rest, message, "Give each its own, such as 8501 and 8500.", Effect.ALTERED)

    def text(self, flag: str, default: str = "") -> str:
        return self.values[flag].text if flag in self.values else default

    def is_off(self, flag: str) -> bool:
        """Whether a boolean that is off by default is certainly still off."""
        return self.text(flag, "false" if self.is_whole else "").lower() in ("false", "0")

    def _report(self, at: LaunchWord, message: str, help: str, effect: Effect) -> None:
        self.findings.append(self.launch.source.finding("launch-flag", effect, at, message, help))

    def _read(self, word: LaunchWord, later: list[LaunchWord]) -> None:
        written, has_value, value = word.text.partition("=")
        flag = written.removeprefix("--")
        if word.holding(written).unknown:
            self.is_whole = False
            self.findings.append(self.launch.source.unknown_flags(word, written))
        elif written.startswith("--") and flag in _ALL and (has_value or flag in _BOOLEANS):
            self._take(flag, word.holding(value if has_value else "true"))
        else:
            self._ignored(word, later)

    def _take(self, flag: str, value: LaunchWord) -> None:
        self.values[flag] = value
        if value.unknown:
            return
        if flag in _NUMBERS and not re.fullmatch(r"\s*[-+]?[0-9]+\s*", value.text):
            self._report(value, f"--{flag} doesn't take {shown(value.text)}", "It takes a number.", Effect.REFUSED)
        elif flag in _BOOLEANS and value.text.lower() not in ("true", "false", "1", "0"):
            self._report(value, f"--{flag} doesn't take {shown(value.text)}", "It takes true or false.", Effect.REFUSED)

    def _ignored(self, word: LaunchWord, later: list[LaunchWord]) -> None:
        written, has_value, value = word.text.partition("=")
        meant = closest(written, _ALL, 0.85)
        is_dockers = DOCKERS_OPTIONS.fullmatch(word.text) is not None
        if written.startswith("-") and not has_value and later and not later[0].text.startswith("-"):
            value = later.pop(0).text  # one slip, and not two
        help = "Leave it out. `tensorflow_model_server --help` lists the flags."
        if is_dockers and self.launch.container:
            help = "Put Docker's own options before the image's name."
        elif meant:
            example = f"={shown(value)[1:-1] or 'VALUE'}" if value or meant not in _BOOLEANS else ""
            help = f"It reads only this spelling: --{meant}{example}."
        elif written == "tensorflow_model_server":
            help = "Leave it out: the image starts the server itself, and takes only its flags."
        effect = Effect.BREAKS if meant in _DECISIVE else Effect.ALTERED
        self._report(word, f"TF Serving ignores {shown(written)}, and starts without it", help, effect)
