"""Error texts that belong to no one server, a file for each of those who write them."""

from servedebug.explain.writers import (
    clients,
    devices,
    gateways,
    harmless,
    json_parsers,
    language_models,
    model_files,
    onnx_runtime,
    python,
    pytorch,
    tensorflow,
)

# These quote words that a server's patterns would take for the server's own.
BEFORE_SERVERS = (*clients.UNREADABLE_ANSWERS, *model_files.PLACEHOLDERS)
WHILE_LOADING = devices.WHILE_LOADING
PARSERS = json_parsers.PATTERNS
# What a model's own code or runtime raises, after the server has let the request through.
INSIDE_MODELS = (
    *model_files.PATTERNS,
    *language_models.PATTERNS,
    *onnx_runtime.PATTERNS,
    *pytorch.PATTERNS,
    *tensorflow.PATTERNS,
    *devices.PATTERNS,
    *python.PATTERNS,
)
AROUND_SERVERS = (*clients.PATTERNS, *gateways.PATTERNS, *harmless.PATTERNS)
