"""The limits and request rules of TensorRT-LLM and vLLM."""

from servedebug.explain.patterns import (
    RELEASES_DIFFER,
    Rows,
)

_limit = Rows("too-large")
_parameter = Rows("invalid-parameter")
_failed = Rows("model-failed")
_setup = Rows("model-unavailable")
_SHORTEN = "Shorten or truncate the prompt, or build the engine again with a larger"

PATTERNS = (
    _limit(
        r"Prompt length \((?P<got>\d+)\) exceeds maximum (?P<kind>input|sequence) length \((?P<limit>\d+)\)",
        "the prompt has {got} tokens, and the engine's maximum {kind} length is {limit}",
        f"{_SHORTEN} max_input_len and max_seq_len. max_num_tokens and a small KV cache lower the limit too.",
        cause="prompt",
        sample="Prompt length (900) exceeds maximum input length (512).",
    ),
    _limit(
        r"Input length \((?P<got>\d+)\) \+ max new tokens \((?P<new>\d+)\).{0,60}max sequence length "
        r"\((?P<limit>\d+)\)",
        "the prompt's {got} tokens and the {new} asked for don't fit the engine's sequence length of {limit}",
        f"Ask for fewer tokens. {_SHORTEN} max_seq_len.",
        cause="prompt",
        sample="Input length (90) + max new tokens (50) + draft tokens (0) must be less than "
        "max sequence length (128).",
    ),
    _limit(
        r"(?:context|encoder) tokens \((?P<got>\d+)\) exceeds the limit value \((?P<limit>\d+)\)|"
        r"prompt length \((?P<got_2>\d+)\S*\).{0,120}max_num_tokens \((?P<limit_2>\d+)",
        "the prompt has {got} tokens, and the engine takes {limit} in one step",
        f"{_SHORTEN} max_num_tokens, or turn on chunked context.",
        cause="prompt",
        sample="The number of context tokens (9000) exceeds the limit value (8192)",
    ),
    _limit(
        r"maximum context length is (?P<limit>\d+) tokens|longer than the maximum model length of (?P<limit_2>\d+)|"
        r"is too long and exceeds limit of (?P<limit_3>\d+)|longer than the specified maximum sequence length for this "
        r"model \(\d+ > (?P<limit_4>\d+)",
        "the prompt, with the tokens asked for, is longer than the model's limit of {limit}",
        "Shorten or truncate the prompt, ask for fewer tokens, or raise max_model_len where the model allows it.",
        cause="prompt",
        sample="This model's maximum context length is 4096 tokens.",
    ),
    _limit(
        r"Assertion failed: .{0,80}<= mMax(?:Context|Sequence)Length",
        "the prompt, or the whole sequence, is longer than the engine was built for",
        f"{_SHORTEN} max_input_len, max_seq_len or max_num_tokens.",
        cause="prompt",
        sample="Assertion failed: max_context_len <= mMaxContextLength",
    ),
    _parameter(
        r"[bB]eam ?[wW]idth.{0,60}(?:<= \w*[mM]axBeamWidth|(?:larger than|exceeds) (?:the )?(?:configured )?max)",
        "the request's beam_width is above the largest that the engine or the backend was set up with",
        "Lower it, or raise max_beam_width both when building the engine and in config.pbtxt.",
        sample="Assertion failed: samplingConfig.beamWidth <= maxBeamWidth",
    ),
    _parameter(
        r"All active requests must have same beam width|[sS]treaming mode is only supported with beam width|"
        r"only implemented for beam width = 1",
        "this beam_width can't go with streaming, or with the other requests in flight",
        "Use a beam_width of 1, or the same one in every request.",
        sample="All active requests must have same beam width",
    ),
    _parameter(
        r"Streaming is only supported (?:if model is deployed using|in) decoupled mode",
        "the request asks for a stream, and the model isn't decoupled",
        "Send stream as false, or set model_transaction_policy {{ decoupled: true }} (decoupled_mode in the template).",
        sample="Streaming is only supported if model is deployed using decoupled mode.",
    ),
    Rows("batch-size")(
        r"Batch size > 1 requires the tensorrt_llm backend to be using decoupled|"
        r"[Ss]peculative decoding (?:does not support|is not supported with) batch size|"
        r"Expected batch dimension to be 1 for each",
        "this model takes one prompt a request, as it batches requests by itself",
        "Send each prompt as its own request, several at once.",
        sample="Batch size > 1 requires the tensorrt_llm backend to be using decoupled transaction policy",
    ),
    _parameter(
        r"Received stop request for requestId (?P<id>\d+) but it's not active",
        "the client asked to stop request {id}, which had ended already or never had that id",
        "It does no harm. Send a stop only while the generation runs, with the same request id.",
        sample="Received stop request for requestId 17 but it's not active",
    ),
    _parameter(
        r"request id must be provided for request cancellation|Cannot send stop request without specifying|"
        r"stop a request but request ID is not provided|"
        r"requestId \d+ is already in progress|Invalid requestId, must be uint64_t",
        "the request's id is missing, in use, or no number",
        "Give each generation its own numeric id, and repeat it in the request that stops it.",
        sample="request id must be provided for request cancellation",
    ),
    Rows("missing-input")(
        r"A value is required for (?P<tensor>\w+)|(?P<tensor_2>request_output_len|input_ids) is not present in the "
        r"request|Could not determine (?P<tensor_3>request_output_len)",
        'the engine got no "{tensor}"',
        "Send the prompt and max_tokens, and check that the ensemble maps them to the engine's inputs.",
        sample="A value is required for input_ids",
    ),
    Rows("wrong-shape")(
        r"Invalid format for (?P<what>word list|input_ids)|Sparse list must not have|"
        r"Expected a scalar tensor for tensor "
        r"(?P<what_2>\w+)",
        "the engine got an input in another layout than it takes: {what}",
        "input_ids is [1, length], a setting [1, 1], and a word list [1, 2, length], as the preprocessing step "
        "builds it.",
        sample="Invalid format for word list.",
    ),
    _parameter(
        r"Assertion failed: (?P<words>.{0,40}(?:top[KP]|[tT]emperature|[pP]enalty|mMaxNewTokens|"
        r"maxTokens).{0,60}?)(?: \(/|$)|"
        r"(?P<words_2>(?:temperature|top_[kp]|max_tokens|best_of|\b[a-z]+_penalty) must be .{0,80})",
        "a sampling setting is out of its range: {words}",
        "Correct it, or leave it out for the default.",
        sample="temperature must be non-negative, got -1.0.",
    ),
    _parameter(
        r"(?:SamplingParams.{0,40}|Unexpected )(?:unexpected )?keyword argument '(?P<name>\w+)'",
        'vLLM has no sampling parameter "{name}"',
        "Correct its name, or leave it out. "
        "With no sampling_parameters input, every request parameter is taken for one.",
        sample="SamplingParams.__init__() got an unexpected keyword argument 'steam'",
    ),
    Rows("wrong-shape")(
        r"\b(?P<tensor>\w+): expected (?P<want>\d+) dims, provided (?P<got>\d+) dims",
        '"{tensor}" reached the engine with {got} dimensions, and it takes {want}',
        "Build the engine with the options that the backend needs, such as remove_input_padding, and with the "
        "server's release of TensorRT-LLM.",
        sample="input_ids: expected 2 dims, provided 1 dims",
    ),
    _setup(
        r"Assertion failed: d == a \+ length|Expected length \(\d+\) != real length|"
        r"Input tensor '(?:host_\w+|\w*kv_cache\w*|cache_indirection|spec_decoding\w+|all_reduce_workspace|"
        r"last_token_ids)' not found",
        "the engine was built with another release of TensorRT-LLM than the server's backend",
        "Build the engine inside the server's own container, and take the config templates from that release.",
        cause=RELEASES_DIFFER,
        sample="[TensorRT-LLM][ERROR] Assertion failed: d == a + length",
    ),
    _setup(
        r"Assertion failed: Invalid tensor name: (?P<tensor>\w+)",
        'the backend has no use for the input "{tensor}", so config.pbtxt is from another release than the server',
        "Take the model repository's templates from the branch of the server's release.",
        cause=RELEASES_DIFFER,
        sample="Assertion failed: Invalid tensor name: decoder_input_lengths",
    ),
    _failed(
        r"OverflowError: (?:out of range integral type conversion attempted|number too small to fit in target type)",
        "a number doesn't fit a library's integer type: most often a negative id that a tokenizer is to decode",
        "Send the tokenizer's end_id and pad_id, and cut the output at its sequence length.",
        sample="OverflowError: number too small to fit in target type",
    ),
    _parameter(
        r"When streaming, `exclude_input_in_output` = False is not allowed",
        "a stream never repeats the prompt",
        "Leave exclude_input_in_output out, or send it as true.",
        sample="When streaming, `exclude_input_in_output` = False is not allowed.",
    ),
    _parameter(
        r"LoRA feature is not enabled|LoRA \S+ is not supported|LoRA task \d+ not found in cache",
        "the request names a LoRA adapter that the server doesn't have",
        "Enable LoRA and register the adapter, or send its weights and config with the first request.",
        sample="LoRA feature is not enabled.",
    ),
    _setup(
        r"max seq len \((?P<want>\d+)\) is larger than the maximum number of tokens that can be stored in KV cache|"
        r"No available memory for the cache blocks|KV cache is needed, which is larger than the available",
        "the GPU has too little memory left for the KV cache of the model's longest sequence",
        "Lower max_model_len, or raise gpu_memory_utilization.",
        sample="The model's max seq len (32768) is larger than the maximum number of tokens that can be "
        "stored in KV cache (8192).",
    ),
    _setup(
        r"Assertion failed: (?:mpiSize == tp \* pp|MPI size \d+ != TP size|.{0,40}world_?[sS]ize|"
        r"With communicationMode kLEADER)",
        "the engine was built for another number of GPUs than the server was started with",
        "Start it with a world size of tp_size times pp_size.",
        sample="Assertion failed: mpiSize == tp * pp",
    ),
    _setup(
        r"Cannot find parameter with name: (?P<name>\w+)|model path at (?P<name_2>\S+) does not exist|"
        r"Invalid (?P<name_3>gpt_model_type)|Both encoder and decoder model paths are empty",
        "a parameter of the engine in config.pbtxt is missing or wrong: {name}",
        "Set gpt_model_path to the engine's folder as the server sees it, and use the template of the server's "
        "release.",
        sample="Cannot find parameter with name: gpt_model_path",
    ),
    _setup(
        r"\[json\.exception\.\w+\.\d+\] (?P<words>key '\w+' not found|type must be .{0,40})",
        "the engine's config.json isn't what this release of TensorRT-LLM reads: {words}",
        "Build the engine with the TensorRT-LLM release that the server has.",
        cause=RELEASES_DIFFER,
        sample="[json.exception.out_of_range.403] key 'builder_config' not found",
    ),
    _setup(
        r"modelInstanceState: \[json\.exception\.parse_error\.101\]",
        "the backend can't read the engine's config.json, so gpt_model_path doesn't lead to an engine",
        "Set it to the folder with config.json and the .engine files, as the server sees it.",
        sample="unexpected error when creating modelInstanceState: [json.exception.parse_error.101] parse error at "
        "line 1, column 1",
    ),
    _failed(
        r"unhealthy vLLM engine|AsyncEngineDeadError|EngineDeadError|Background loop has errored",
        "vLLM's engine died on an earlier request, and refuses all others",
        "Find the first error in the server's log, and restart the model.",
        sample="Background loop has errored already.",
    ),
    Rows("model-unavailable", RELEASES_DIFFER)(
        r"Assertion failed: sizeof\(T\) <= remaining_buffer_size",
        "the TensorRT-LLM that writes a message and the one that reads it differ in release",
        "Build the engine, and take the backend and its model templates, from one release of TensorRT-LLM.",
        sample="[TensorRT-LLM][ERROR] Assertion failed: sizeof(T) <= remaining_buffer_size",
    ),
    Rows("model-unavailable", RELEASES_DIFFER)(
        r"EngineArgs\.__init__\(\) got an unexpected keyword argument '(?P<name>\w+)'",
        "model.json sets \"{name}\", which the server's release of vLLM doesn't have",
        "Remove it, or use an image whose vLLM has it.",
        sample="TypeError: AsyncEngineArgs.__init__() got an unexpected keyword argument 'disable_log_requests'",
    ),
    _setup(
        r"Bfloat16 is only supported on GPUs with compute capability|FlashAttention only supports Ampere|"
        r"Unsupported data type, pre SM 80 GPUs do not support",
        "the model uses bfloat16 or kernels that need an Ampere GPU or a newer one",
        "Load or build it as float16, and without those kernels.",
        sample="ValueError: Bfloat16 is only supported on GPUs with compute capability of at least 8.0.",
    ),
    _setup(
        r"There are not enough slots available in the system|has detected an attempt to run as root",
        "mpirun refuses to start the server's processes",
        "Pass it --allow-run-as-root and --oversubscribe, with -n equal to the engine's world size.",
        sample="There are not enough slots available in the system to satisfy the 4 slots that were requested",
    ),
    _failed(
        r"NCCL (?:error|failure|WARN).{0,160}(?:unhandled system error|unhandled cuda error|invalid usage)",
        "NCCL can't connect the GPUs: /dev/shm is too small, or the ranks don't each have a GPU of their own",
        "Start the container with --shm-size=2g or more and every GPU. NCCL_DEBUG=INFO prints the reason.",
        sample="RuntimeError: NCCL error: unhandled system error (run with NCCL_DEBUG=INFO for details)",
    ),
)
