"""The fields of config.pbtxt.

tritonclient has them too, but only those of its own release, and importing them takes longer than a whole `lint`.
"""

from servedebug.core import dtypes
from servedebug.formats.proto.text_blocks import Schema

NEWEST_KNOWN = (2, 73)
ROOT = "Config"
_TENSOR = (
    "name:string data_type:DataType dims:int64[] reshape:Reshape is_shape_tensor:bool is_non_linear_format_io:bool"
)
_MESSAGES = {
    ROOT: (
        "name:string platform:string backend:string runtime:string version_policy:VersionPolicy max_batch_size:int32 "
        "input:Input[] output:Output[] batch_input:BatchInput[] batch_output:BatchOutput[] optimization:Optimization "
        "dynamic_batching:DynamicBatching| sequence_batching:SequenceBatching| ensemble_scheduling:Ensembling| "
        "instance_group:InstanceGroup[] default_model_filename:string cc_model_filenames:string{string} "
        "metric_tags:string{string} parameters:Parameter{string} model_warmup:Warmup[] model_operations:Operations "
        "model_transaction_policy:TransactionPolicy model_repository_agents:Agents response_cache:Switch "
        "model_metrics:Metrics"
    ),
    "VersionPolicy": "latest:Latest| all:All| specific:Specific|",
    "Latest": "num_versions:uint32",
    "All": "",
    "Specific": "versions:int64[]",
    "Input": f"{_TENSOR} format:Format allow_ragged_batch:bool optional:bool",
    "Output": f"{_TENSOR} label_filename:string",
    "Reshape": "shape:int64[]",
    "BatchInput": "kind:BatchInputKind target_name:string[] data_type:DataType source_input:string[]",
    "BatchOutput": "target_name:string[] kind:BatchOutputKind source_input:string[]",
    "Optimization": (
        "graph:Graph priority:Priority cuda:Cuda execution_accelerators:Accelerators input_pinned_memory:Switch "
        "output_pinned_memory:Switch gather_kernel_buffer_threshold:uint32 eager_batching:bool"
    ),
    "Switch": "enable:bool",
    "Graph": "level:int32",
    "Cuda": "graphs:bool busy_wait_events:bool graph_spec:GraphSpec[] output_copy_stream:bool",
    "GraphSpec": "batch_size:int32 input:GraphShape{string} graph_lower_bound:LowerBound",
    "GraphShape": "dim:int64[]",
    "LowerBound": "batch_size:int32 input:GraphShape{string}",
    "Accelerators": "gpu_execution_accelerator:Accelerator[] cpu_execution_accelerator:Accelerator[]",
    "Accelerator": "name:string parameters:string{string}",
    "DynamicBatching": (
        "preferred_batch_size:int32[] max_queue_delay_microseconds:uint64 preserve_ordering:bool "
        "priority_levels:uint64 default_priority_level:uint64 default_queue_policy:QueuePolicy "
        "priority_queue_policy:QueuePolicy{uint64}"
    ),
    "QueuePolicy": (
        "timeout_action:TimeoutAction default_timeout_microseconds:uint64 allow_timeout_override:bool "
        "max_queue_size:uint32"
    ),
    "SequenceBatching": (
        "direct:Direct| oldest:Oldest| max_sequence_idle_microseconds:uint64 control_input:ControlInput[] "
        "state:State[] iterative_sequence:bool"
    ),
    "Direct": "max_queue_delay_microseconds:uint64 minimum_slot_utilization:float",
    "Oldest": (
        "max_candidate_sequences:int32 preferred_batch_size:int32[] max_queue_delay_microseconds:uint64 "
        "preserve_ordering:bool"
    ),
    "ControlInput": "name:string control:Control[]",
    "Control": (
        "kind:ControlKind int32_false_true:int32[] fp32_false_true:float[] bool_false_true:bool[] data_type:DataType"
    ),
    "State": (
        "input_name:string output_name:string data_type:DataType dims:int64[] initial_state:InitialState[] "
        "use_same_buffer_for_input_output:bool use_growable_memory:bool"
    ),
    "InitialState": "data_type:DataType dims:int64[] zero_data:bool| data_file:string| name:string",
    "Ensembling": "step:Step[] max_inflight_requests:uint32",
    "Step": (
        "model_name:string model_version:int64 input_map:string{string} output_map:string{string} "
        "model_namespace:string"
    ),
    "InstanceGroup": (
        "name:string kind:InstanceKind count:int32 rate_limiter:RateLimiter gpus:int32[] "
        "secondary_devices:SecondaryDevice[] profile:string[] passive:bool host_policy:string"
    ),
    "RateLimiter": "resources:Resource[] priority:uint32",
    "Resource": "name:string global:bool count:uint32",
    "SecondaryDevice": "kind:DeviceKind device_id:int64",
    "Parameter": "string_value:string",
    "Warmup": "name:string batch_size:uint32 inputs:WarmupInput{string} count:uint32",
    "WarmupInput": "data_type:DataType dims:int64[] zero_data:bool| random_data:bool| input_data_file:string|",
    "Operations": "op_library_filename:string[]",
    "TransactionPolicy": "decoupled:bool",
    "Agents": "agents:Agent[]",
    "Agent": "name:string parameters:string{string}",
    "Metrics": "metric_control:MetricControl[]",
    "MetricControl": "metric_identifier:MetricIdentifier histogram_options:Histogram|",
    "MetricIdentifier": "family:string",
    "Histogram": "buckets:float[]",
}
_ENUMS = {
    "DataType": (
        "TYPE_INVALID TYPE_BOOL TYPE_UINT8 TYPE_UINT16 TYPE_UINT32 TYPE_UINT64 TYPE_INT8 TYPE_INT16 TYPE_INT32 "
        "TYPE_INT64 TYPE_FP16 TYPE_FP32 TYPE_FP64 TYPE_STRING TYPE_BF16"
    ),
    "Format": "FORMAT_NONE FORMAT_NHWC FORMAT_NCHW",
    "BatchInputKind": (
        "BATCH_ELEMENT_COUNT BATCH_ACCUMULATED_ELEMENT_COUNT BATCH_ACCUMULATED_ELEMENT_COUNT_WITH_ZERO "
        "BATCH_MAX_ELEMENT_COUNT_AS_SHAPE BATCH_ITEM_SHAPE BATCH_ITEM_SHAPE_FLATTEN"
    ),
    "BatchOutputKind": "BATCH_SCATTER_WITH_INPUT_SHAPE",
    "Priority": "PRIORITY_DEFAULT PRIORITY_MAX PRIORITY_MIN",
    "TimeoutAction": "REJECT DELAY",
    "ControlKind": "CONTROL_SEQUENCE_START CONTROL_SEQUENCE_READY CONTROL_SEQUENCE_END CONTROL_SEQUENCE_CORRID",
    "InstanceKind": "KIND_AUTO KIND_GPU KIND_CPU KIND_MODEL",
    "DeviceKind": "KIND_NVDLA",
}
SCHEMA = Schema(_MESSAGES, _ENUMS)

NO_TYPE = "TYPE_INVALID"
# Triton's name for each of our types.
TYPE_NAMES = {dtypes.from_spelling(name): name for name in SCHEMA.enums["DataType"] if name != NO_TYPE}
