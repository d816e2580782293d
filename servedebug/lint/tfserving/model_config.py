"""The file of --model_config_file, usually called models.config."""

from typing import NamedTuple

from servedebug.core.findings import Effect
from servedebug.core.text import quote
from servedebug.formats.proto.text_blocks import Block, Schema
from servedebug.lint.tfserving.config_text import ConfigText

_CODE = "model-list"
_SCHEMA = Schema(
    {
        "Server": "model_config_list:List| custom_model_config:Any|",
        "List": "config:Model[]",
        "Model": "name:string base_path:string model_type:ModelType model_platform:string "
        "model_version_policy:Policy version_labels:int64{string} logging_config:Logging",
        "Policy": "latest:Latest| all:All| specific:Specific|",
        "Latest": "num_versions:uint32",
        "All": "",
        "Specific": "versions:int64[]",
        "Logging": "log_collector_config:Collector sampling_config:Sampling custom_logging_config:Any",
        "Collector": "type:string filename_prefix:string",
        "Sampling": "sampling_rate:float attributes:int32 per_task_sampling_configs:TaskSampling[]",
        "TaskSampling": "dc:string task_index:int32 sampling_rate:float",
        "Any": "type_url:string value:string",
    },
    {"ModelType": "MODEL_TYPE_UNSPECIFIED TENSORFLOW OTHER"},
)


class ModelEntry(NamedTuple):
    name: str
    base_path: str  # empty where it is absent or a placeholder
    policy: Block
    labels: dict[str, int]
    block: Block


class ModelConfigFile(ConfigText):
    @property
    def entries(self) -> list[ModelEntry]:
        blocks = self.root["model_config_list"]["config"]
        return [
            ModelEntry(each["name"], _base_path(each), each["model_version_policy"], each["version_labels"], each)
            for each in blocks
        ]


def _base_path(block: Block) -> str:
    return "" if "base_path" in block.unknown else block["base_path"]


def read_model_config(path: str, has_other_platforms: bool = False) -> ModelConfigFile:
    """With the faults that the file alone shows. --platform_config_file can add platforms."""
    config = ModelConfigFile(path, _SCHEMA, "Server")
    if "custom_model_config" in config.root:
        message = "TF Serving doesn't support custom_model_config"
        config.refuse(_CODE, config.root.at("custom_model_config"), message, "List the models in model_config_list.")
    if not config.is_whole:
        return config
    if not (config.entries or config.findings):
        help = 'Add config { name: "..." base_path: "/models/..." model_platform: "tensorflow" }.'
        config.report(Effect.ALTERED, _CODE, 0, "the file lists no model, so TF Serving serves none", help)
    names = set()
    for entry in config.entries:
        if entry.name in names and "name" not in entry.block.unknown:
            help = "Keep one entry. To serve several versions, give it a model_version_policy."
            config.refuse(_CODE, entry.block.at("name"), f"the model {quote(entry.name)} is listed twice", help)
        names.add(entry.name)
        _check_path(config, entry)
        _check_platform(config, entry, has_other_platforms)
        _check_labels(config, entry)
    return config


def _check_path(config: ModelConfigFile, entry: ModelEntry) -> None:
    path = entry.base_path
    if "base_path" in entry.block.unknown or path.startswith("/") or "://" in path:
        return
    message = f"the base_path of {quote(entry.name)} is relative, and TF Serving wants an absolute path or a URI"
    if not path:
        message = f"the model {quote(entry.name)} has no base_path"
    help = f"Write base_path: {quote('/models/' + entry.name)}, or wherever the server sees its version folders."
    config.refuse(_CODE, entry.block.at("base_path"), message, help)


def _check_platform(config: ModelConfigFile, entry: ModelEntry, has_other_platforms: bool) -> None:
    block, label = entry.block, f"the model {quote(entry.name)}"
    if block.unknown & {"model_platform", "model_type"}:
        return
    platform, has_type = block["model_platform"], block["model_type"] != "MODEL_TYPE_UNSPECIFIED"
    if platform and has_type:
        message = f"{label} has both model_type and model_platform"
        config.refuse(_CODE, block.at("model_type"), message, "Remove model_type.")
    elif not (platform or has_type):
        config.refuse(_CODE, block.start, f"{label} has no model_platform", 'Add model_platform: "tensorflow".')
    elif block["model_type"] == "OTHER":
        help = 'Write model_platform: "tensorflow" in its place.'
        config.refuse(_CODE, block.at("model_type"), f"{label} has the model_type OTHER, which is none", help)
    elif platform not in ("", "tensorflow") and not has_other_platforms:
        message = f"{label} asks for the platform {quote(platform)}, and without --platform_config_file there is none"
        config.refuse(_CODE, block.at("model_platform"), message, 'Write model_platform: "tensorflow".')


def _check_labels(config: ModelConfigFile, entry: ModelEntry) -> None:
    if "specific" not in entry.policy or entry.policy["specific"].unknown:
        return
    for label, pair in entry.block.entries("version_labels").items():
        if not pair.unknown and pair["value"] not in entry.policy["specific"]["versions"]:
            message = f"the label {quote(label)} is for version {pair['value']}, which the policy doesn't serve"
            help = f"Add versions: {pair['value']} to specific, or move the label."
            config.report(Effect.ALTERED, "version-policy", pair.at("value"), message, help)
