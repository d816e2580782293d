"""The file of --batching_parameters_file."""

from servedebug.core.findings import Finding
from servedebug.formats.proto.text_blocks import Schema
from servedebug.lint.tfserving.config_text import ConfigText

_DEFAULT_BATCH_LIMIT = 1000
_SCHEMA = Schema(
    {
        "Batching": "max_batch_size:Number batch_timeout_micros:Number max_enqueued_batches:Number "
        "num_batch_threads:Number max_execution_batch_size:Number thread_pool_name:Text "
        "enable_large_batch_splitting:Flag allowed_batch_sizes:int64[] pad_variable_length_inputs:bool",
        "Number": "value:int64",
        "Text": "value:string",
        "Flag": "value:bool",
    },
    {},
)


def check_batching_file(path: str) -> list[Finding]:
    config = ConfigText(path, _SCHEMA, "Batching")
    root = config.root
    sizes = root["allowed_batch_sizes"]
    limits = {"max_batch_size": _DEFAULT_BATCH_LIMIT}
    if root["enable_large_batch_splitting"]["value"] and "max_execution_batch_size" in root:
        limits["max_execution_batch_size"] = 0
    if not (sizes and config.is_whole) or root.unknown & {*limits, "allowed_batch_sizes"}:
        return config.findings
    for field, default in limits.items():
        limit = root[field]["value"] if field in root else default
        if sizes[-1] != limit and not root[field].unknown:
            message = f"the last of allowed_batch_sizes is {sizes[-1]}, and it must equal {field}, which is {limit}"
            help = f"Write {field} {{ value: {sizes[-1]} }}, or end the sizes with {limit}. Otherwise every load fails."
            config.refuse("config-scheduling", root.at("allowed_batch_sizes", len(sizes) - 1), message, help)
    return config.findings
