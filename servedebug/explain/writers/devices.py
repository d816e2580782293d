"""What CUDA and TensorRT say while a model runs."""

from servedebug.core.advice import command, option
from servedebug.core.cause import Cause
from servedebug.explain.patterns import (
    RELEASES_DIFFER,
    SHAPE,
    Rows,
    wrapper,
)

_shape = Rows("wrong-shape")
_failed = Rows("model-failed")
_REBUILD = "or build the engine again with --minShapes and --maxShapes that cover it."
_OUT_OF_MEMORY = (
    r"CUDA (?:error: |failure 2: |runtime error .{0,100})?out of memory|OOM when allocating|Failed to allocate memory|"
    r"CUDA_ERROR_OUT_OF_MEMORY|CUBLAS_STATUS_ALLOC_FAILED|OutOfMemory|Cuda Runtime \(out of memory\)|"
    r"Available memory of \d+ is smaller than requested|std::bad_alloc|DefaultCPUAllocator: can't allocate memory"
)

WHILE_LOADING = (
    Rows("model-unavailable")(
        _OUT_OF_MEMORY,
        "it ran out of memory while loading",
        "Load fewer models or instances on the device, or lower the largest batch.",
        cause="out-of-memory",
        sample="onnx runtime error 6: Failed to allocate memory for requested buffer of size 3221225472",
    ),
)

PATTERNS = (
    _shape(
        r"(?:invalid shape for input '(?P<tensor>[^']{1,200})'.{0,200})?model expected the shape of dimension "
        r"(?P<axis>\d+) "
        r"to be between (?P<low>\d+) and (?P<high>\d+) but received (?P<got>-?\d+)",
        "dimension {axis} of the input {quoted} is {got}, and the TensorRT engine's profile allows {low} to {high}",
        f"Send a size in that range, and keep max_batch_size and dims within it, {_REBUILD}",
        sample="model expected the shape of dimension 1 to be between 1 and 128 but received 200",
    ),
    _shape(
        r"Tensor '(?P<tensor>[^']{1,200})' has invalid shape (?P<got>\([-\d, ]*\)), expected "
        r"(?P<want>.{0,150}?\))(?: \(/|\.|$)",
        '"{tensor}" is {got}, and the engine takes a shape {want}',
        "Send a shorter input or fewer rows, or build the engine again with larger limits.",
        sample="Tensor 'input_ids' has invalid shape (9000), expected in range min (1), max (8192)",
    ),
    _shape(
        r"does not satisfy any optimization profiles|failed to find any Optimization Profile|profileM(?:ax|in)Dims|"
        rf"trt failed to set (?:binding dimension|input shape) to (?P<got>{SHAPE})|"
        rf"request specifies invalid shape for input",
        "an input's shape {got} is outside the TensorRT engine's optimization profile",
        f"Send a size within it, {_REBUILD}",
        sample="request specifies invalid shape for input 'x' for net_0.",
    ),
    _shape(
        r"Static dimension mismatch while setting input shape|Not all shapes are specified",
        "an input's shape isn't one that the TensorRT engine was built for, or was never set",
        f"Send the engine's own shape for every input, {_REBUILD}",
        sample="Error Code 3: API Usage Error (Parameter check failed at: "
        "runtime/api/executionContext.cpp::setInputShape::2037, condition: engineDims.d[i] == dims.d[i] Static "
        "dimension mismatch while setting input shape.)",
    ),
    Rows("model-unavailable")(
        r"invalid device ordinal",
        "the model names a GPU that its process doesn't see",
        "Count the GPUs from 0, as the container sees them. In model.py, use args['model_instance_device_id'].",
        sample="CUDA error: invalid device ordinal",
    ),
    Rows("inputs-disagree")(
        r"failed to specify the dimensions of all input (?:tensors|bindings)|Condition '==' violated",
        "TensorRT can't settle the inputs' shapes: one is missing, or sizes that must be equal differ",
        "List every input of the engine in the config, and send them with the same rows and length. An image's size "
        "may have to be a multiple of the network's stride.",
        sample="failed to specify the dimensions of all input tensors or values of all input shape tensors",
    ),
    Rows("batch-size")(
        _OUT_OF_MEMORY,
        "the model ran out of memory",
        f"Send fewer rows at a time, as {command('send', option('--batch-size', 'N'))} does, "
        "or run fewer instances and models on the device.",
        cause="out-of-memory",
        sample="RuntimeError: [enforce fail at alloc_cpu.cpp:127] err == 0. DefaultCPUAllocator: can't allocate "
        "memory: you tried to allocate 281474976710656 bytes. Error code 12 (Cannot allocate memory)",
    ),
    _failed(
        r"device-side assert triggered",
        "a check in a GPU kernel failed, most often for an id beyond an embedding table",
        "Run the request on the CPU for the real error. Every later request fails too, until the server restarts.",
        cause="id-out-of-range",
        sample="CUDA error: device-side assert triggered",
    ),
    _failed(
        r"an illegal memory access was encountered|CUDA_ERROR_ILLEGAL_ADDRESS",
        "a GPU kernel read outside its memory, and every later request fails too",
        "Restart the server, and look in its log for the first error. Check that request's ids and sizes.",
        sample="CUDA error: an illegal memory access was encountered",
    ),
    Rows("model-unavailable")(
        r"no kernel image is available for execution|PTX was compiled with an unsupported toolchain",
        "the server's libraries weren't built for this GPU or driver",
        "Use an image that supports the GPU's compute capability, or upgrade the driver.",
        sample="no kernel image is available for execution on the device",
    ),
    Rows("model-unavailable")(
        # At start-up, the warning on pinned memory has the same words, and is harmless.
        r"(?<!will not be available: )(?:CUDA driver version is insufficient|no CUDA-capable device is detected)|"
        r"Found no NVIDIA driver|Torch not compiled with CUDA enabled|No CUDA GPUs are available|"
        r"Attempting to deserialize object on a CUDA device",
        "the model needs a GPU, and the server sees none, or its driver is too old for the image",
        "Start the container with --gpus all and a driver that the image supports, or export the model for the CPU.",
        sample="AssertionError: Torch not compiled with CUDA enabled",
    ),
    Rows("model-unavailable")(
        r"Could not run '(?P<op>[\w:.]{1,100})' with arguments from the 'CUDA' backend",
        "the server's PyTorch or torchvision has no GPU code for {op}: it is a CPU build, or the op is for CPUs only",
        "Install builds for CUDA, or run the model on the CPU. A quantized model runs only there.",
        sample="Could not run 'torchvision::nms' with arguments from the 'CUDA' backend.",
    ),
    _failed(
        r"Failed to get convolution algorithm|CUDNN_STATUS_(?:INTERNAL_ERROR|NOT_INITIALIZED|EXECUTION_FAILED)|"
        r"CUBLAS_STATUS_(?:NOT_INITIALIZED|EXECUTION_FAILED)|DNN library (?:is not found|initialization failed)",
        "cuDNN or cuBLAS failed, usually as the GPU's memory is taken",
        "Free the GPU or limit each model's share, and send fewer rows.",
        Cause("model-unavailable", None, "the CUDA libraries don't fit the driver", "Use an image that supports it."),
        sample="Failed to get convolution algorithm. This is probably because cuDNN failed to initialize",
    ),
    Rows("model-unavailable", RELEASES_DIFFER)(
        r"Loaded runtime CuDNN library: (?P<got>[\d.]*\d).{0,40}compiled with:? (?P<want>[\d.]*\d)|"
        r"cuDNN version incompatibility: PyTorch was compiled against (?P<want_2>\([\d, ]+\)) but found runtime "
        r"version (?P<got_2>\([\d, ]+\))",
        "the framework was built for cuDNN {want}, and loads {got}",
        "Use the vendor's image as it is, or remove the other cuDNN from LD_LIBRARY_PATH.",
        sample="Loaded runtime CuDNN library: 7.0.5 but source was compiled with: 7.1.4.",
    ),
    Rows("model-unavailable", RELEASES_DIFFER)(
        r"The NVIDIA driver on your system is too old|kernel version [\d.]+ does not match DSO version",
        "the NVIDIA driver doesn't fit the CUDA that the framework was built for",
        "Upgrade the driver and restart, or use a build for an older CUDA.",
        sample="RuntimeError: The NVIDIA driver on your system is too old (found version 11040).",
    ),
    Rows("model-unavailable", RELEASES_DIFFER)(
        r"which is not (?:yet )?supported (?:in this version of the|by this) container|"
        r"No supported GPU\(s\) detected to run this container|"
        r"is not compatible with the current PyTorch installation",
        "the image's libraries weren't built for this GPU, which is newer or older than they are",
        "Use an image whose release notes list the GPU's compute capability.",
        sample="ERROR: No supported GPU(s) detected to run this container",
    ),
    Rows("model-failed", "out-of-memory")(
        r"Blas (?:[SxD]?GEMM|xGEMMBatched) launch failed|using StreamExecutor without BLAS support|"
        r"failed to create cublas handle",
        "cuBLAS couldn't start or run, most often as the GPU's memory is taken",
        "Look at nvidia-smi for other processes. Set TF_FORCE_GPU_ALLOW_GROWTH=true, or lower the batch size.",
        sample="Blas GEMM launch failed : a.shape=(1, 10), b.shape=(10, 2), m=1, n=2, k=10",
    ),
    _shape(
        r"CUDNN_STATUS_(?:BAD_PARAM|NOT_SUPPORTED)|CUDA error: invalid configuration argument",
        "a GPU kernel refuses a tensor's size: most often one that is empty, too small for a layer, or very large",
        "Check for a size of 0 in the inputs and between the steps. On the CPU, the same request gives a "
        "plainer error.",
        sample="CUDNN failure 3: CUDNN_STATUS_BAD_PARAM ; GPU=0",
    ),
    Rows("model-unavailable")(
        r"all CUDA-capable devices are busy or unavailable|CUDA-capable device\(s\) is/are busy or unavailable",
        "another process holds the GPU in exclusive mode, or the GPU needs a reset",
        "Look at nvidia-smi, and set the compute mode to DEFAULT.",
        sample="CUDA error: all CUDA-capable devices are busy or unavailable",
    ),
    _failed(
        r"Failed to open the cudaIpcHandle",
        "the process that runs model.py can't open the server's GPU memory, as often happens under WSL 2",
        "Run the server on Linux itself, or keep tensors on the CPU: give each pb_utils.InferenceRequest "
        "preferred_memory=pb_utils.PreferredMemory(pb_utils.TRITONSERVER_MEMORY_CPU).",
        sample="Failed to open the cudaIpcHandle. error: invalid resource handle",
    ),
    wrapper(
        r"unable to create TensorRT context",
        Cause(
            "model-unavailable",
            "out-of-memory",
            "TensorRT read the engine and couldn't prepare it to run, most often for lack of GPU memory",
            "The TensorRT line before it has the reason. Use fewer instances, or smaller maximum shapes.",
        ),
        sample="Internal: unable to create TensorRT context",
    ),
    wrapper(
        r"pybind11::init\(\):? factory function returned nullptr",
        Cause(
            "model-unavailable",
            None,
            "a native library couldn't make an object; at trt.Builder() or trt.Runtime(), TensorRT failed to start",
            "The [TRT] line before it has the reason. Most often the driver is older than that TensorRT's CUDA needs.",
        ),
        sample="TypeError: pybind11::init(): factory function returned nullptr",
    ),
)
