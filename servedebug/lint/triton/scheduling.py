"""The rules for batching, instances, the cache and metrics. Triton applies them before auto-completion."""

from servedebug.formats.proto.text_blocks import Block
from servedebug.lint.triton.dims import dims_text
from servedebug.lint.triton.subject import Subject

_CODE = "config-scheduling"


def check_scheduling(subject: Subject) -> None:
    config = subject.config
    if config["max_batch_size"] < 0:
        message = f"max_batch_size can't be {config['max_batch_size']}"
        help = "Write max_batch_size: 0 for no batching, or the largest batch to take."
        if (needed := _largest_batch_named(config)) > 1:
            help = f"Write max_batch_size: {needed} or more, as the config asks for batches of {needed}."
        subject.refuse(_CODE, config.at("max_batch_size"), message, help)
    if "dynamic_batching" in config:
        _check_preferred_sizes(subject, config["dynamic_batching"])
        _check_priorities(subject, config["dynamic_batching"])
        _check_ordering(subject, config["dynamic_batching"])
    if "sequence_batching" in config:
        _check_preferred_sizes(subject, config["sequence_batching"]["oldest"])
        _check_slots(subject, config["sequence_batching"]["direct"])
    _check_cache(subject)
    for control in config["model_metrics"]["metric_control"]:
        _check_metric(subject, control)
    if not subject.is_ensemble:
        for group in config["instance_group"]:
            _check_instances(subject, group)
        _check_host_needs(subject)


def _largest_batch_named(config: Block) -> int:
    batchers = (config["dynamic_batching"], config["sequence_batching"]["oldest"])
    preferred = [size for batcher in batchers for size in batcher["preferred_batch_size"]]
    return int(max([0, *preferred, *(sample["batch_size"] for sample in config["model_warmup"])]))


def _check_preferred_sizes(subject: Subject, batcher: Block) -> None:
    limit, sizes = subject.config["max_batch_size"], batcher["preferred_batch_size"]
    for index, (size, _) in enumerate(batcher.values.get("preferred_batch_size", ())):
        at = batcher.at("preferred_batch_size", index)
        if size is None:
            continue
        if size <= 0:
            subject.refuse(_CODE, at, f"a preferred_batch_size can't be {size}", "Write sizes of 1 or more.")
        elif size > limit >= 0 and subject.batches is not None:
            fitting = tuple(each for each in sizes if 0 < each <= limit)
            lower = f"Write preferred_batch_size: {dims_text(fitting)}" if fitting else "Remove preferred_batch_size"
            message = f"the preferred_batch_size {size} is above the max_batch_size of {limit}"
            subject.refuse(
                _CODE, at, message, f"{lower}, or raise max_batch_size to {max(sizes)} if the model can batch."
            )
            return


def _check_priorities(subject: Subject, batcher: Block) -> None:
    levels, default = batcher["priority_levels"], batcher["default_priority_level"]
    if not levels:
        return
    if not 1 <= default <= levels and "default_priority_level" not in batcher.unknown:
        field = "default_priority_level" if "default_priority_level" in batcher else "priority_levels"
        message = f"with {levels} priority_levels, default_priority_level must be from 1 to {levels}, and is {default}"
        subject.refuse(_CODE, batcher.at(field), message, f"Write default_priority_level: {levels}.")
    for level, entry in batcher.entries("priority_queue_policy").items():
        if not 1 <= level <= levels and not entry.unknown:
            message = f"a priority_queue_policy is for level {level}, and the levels go from 1 to {levels}"
            subject.refuse(_CODE, entry.at("key"), message, f"Write a key from 1 to {levels}.")


def _check_ordering(subject: Subject, batcher: Block) -> None:
    if not batcher["preserve_ordering"]:
        return
    at = batcher.at("preserve_ordering")
    if batcher["priority_levels"] > 1:
        help = "Remove preserve_ordering or priority_levels."
        subject.refuse(_CODE, at, "preserve_ordering can't go with several priority_levels", help)
    for policy in (batcher["default_queue_policy"], *batcher["priority_queue_policy"].values()):
        if policy["default_timeout_microseconds"] and policy["timeout_action"] == "DELAY":
            message = "preserve_ordering can't go with the timeout_action DELAY"
            help = "Write timeout_action: REJECT, or remove preserve_ordering."
            subject.refuse(_CODE, policy.at("timeout_action"), message, help)


def _check_slots(subject: Subject, direct: Block) -> None:
    share = direct["minimum_slot_utilization"]
    if share < 0 or share > 1:
        message = f"minimum_slot_utilization is {share:g}, and must be from 0 to 1"
        subject.refuse(_CODE, direct.at("minimum_slot_utilization"), message, "Write a share, such as 0.5.")


def _check_cache(subject: Subject) -> None:
    config = subject.config
    if not config["response_cache"]["enable"]:
        return
    at, help = config["response_cache"].at("enable"), "Remove response_cache."
    if "sequence_batching" in config:
        subject.refuse(_CODE, at, "response_cache can't go with sequence_batching", help)
    if config["model_transaction_policy"]["decoupled"]:
        subject.refuse(_CODE, at, "response_cache can't go with a decoupled model", help)


def _check_metric(subject: Subject, control: Block) -> None:
    if not control["metric_identifier"]["family"]:
        help = 'Add metric_identifier { family: "..." }.'
        subject.refuse(_CODE, control.start, "a metric_control names no family", help)
    if "buckets" not in control["histogram_options"]:
        help = "Add histogram_options { buckets: [ ... ] }."
        subject.refuse(_CODE, control.start, "a metric_control has no buckets", help)


def _check_instances(subject: Subject, group: Block) -> None:
    kind = group["kind"]
    if kind in ("KIND_CPU", "KIND_MODEL") and group["gpus"]:
        message = f"an instance_group of {kind} can't list gpus"
        subject.refuse(_CODE, group.at("gpus"), message, "Remove gpus, or write kind: KIND_GPU.")
    elif group["gpus"]:
        message = f"the instance_group loads only on a host with GPU {', '.join(map(str, group['gpus']))}"
        subject.doubt(group.at("gpus"), message, "On another host, remove gpus and write kind: KIND_AUTO.")
    elif kind == "KIND_GPU":
        message = "KIND_GPU loads only on a host with a GPU"
        subject.doubt(group.at("kind"), message, "To run on any host, write kind: KIND_AUTO.")
    if not group["profile"] or not subject.backend:
        return
    if subject.platform != "tensorrt_plan":
        subject.refuse(_CODE, group.at("profile"), "a profile is only for TensorRT models", "Remove profile.")


def _check_host_needs(subject: Subject) -> None:
    config = subject.config
    accelerators = config["optimization"]["execution_accelerators"]
    if subject.backend in ("onnxruntime", "tensorflow"):
        for accelerator in accelerators["gpu_execution_accelerator"] + accelerators["cpu_execution_accelerator"]:
            message = f"the accelerator {accelerator['name']} hangs on the host, and on how the backend was built"
            subject.doubt(accelerator.at("name"), message)
    operations = config["model_operations"]
    for index, library in enumerate(operations["op_library_filename"]):
        subject.doubt(operations.at("op_library_filename", index), f"the host must have the library {library}")
    if strategy := config.entries("parameters").get("TRITON_BATCH_STRATEGY_PATH"):
        subject.doubt(strategy.at("key"), "the host must have the library of this batching strategy")
