"""What PyTorch says while it runs a model."""

from servedebug.core.advice import command, option
from servedebug.core.cause import Cause
from servedebug.explain.patterns import (
    MODEL_CODE,
    SHAPE,
    Rows,
)

_shape = Rows("wrong-shape")
_failed = Rows("model-failed")
_COMPARE = "Compare the request with the shape that the model was traced or trained with."
_BY_POSITION = Cause(
    "bound-by-position",
    None,
    "the inputs reach forward() in another order than meant",
    "Name them as its arguments, or NAME__0, NAME__1 and so on.",
)

PATTERNS = (
    _failed(
        r"Expected Tensor but got GenericDict",
        "the TorchScript model returns a dictionary, and the server takes only a tensor or a tuple of tensors",
        "Wrap the model so that it returns a tuple, and trace it again. In transformers, pass return_dict=False.",
        cause="export",
        sample="Expected Tensor but got GenericDict",
    ),
    _failed(
        r"Expected Tensor but got (?P<kind>\w+)|must be of type Tensor(?: or|,) List\[str\]",
        "the TorchScript model returns something other than a tensor or a flat tuple of tensors {kind}",
        "Wrap the model so that it returns a flat tuple of tensors, and trace it again.",
        cause="export",
        sample="output 'y' must be of type Tensor or List[str].",
    ),
    Rows("model-mismatch")(
        r"forward\(\) (?:is missing value for argument '(?P<name>\w+)'|[eE]xpected (?:at most \d+ argument|a value "
        r"of type))",
        "the inputs in the config aren't the arguments of the model's forward() {name}",
        "List one input for each argument, and wrap a model that takes lists or dictionaries in one that takes "
        "tensors.",
        sample="RuntimeError: forward() is missing value for argument 'input'. "
        "Declaration: forward(__torch__.torch.nn.modules.linear.Linear self, Tensor input) -> Tensor",
    ),
    _shape(
        r"mat1 and mat2 shapes cannot be multiplied \((?P<a>\w+) and (?P<b>\w+)\)|"
        r"size mismatch, m1: (?P<a_2>\[[\dx ]+\]), m2: (?P<b_2>\[[\dx ]+\])",
        "a layer got {a} and multiplies by {b}, so a row has the wrong number of features",
        _COMPARE,
        sample="RuntimeError: mat1 and mat2 shapes cannot be multiplied (1x4 and 5x3)",
    ),
    _shape(
        r"expected input ?\[[\d, ]+\] to have (?P<want>\d+) channels, but got (?P<got>\d+)",
        "the model takes {want} channels first, and got {got}",
        "Transpose the image to NCHW, and convert grey or RGBA to RGB.",
        cause="channels-last",
        sample="RuntimeError: Given groups=1, weight of size [4, 3, 3, 3], expected input[1, 8, 8, 3] to have 3 "
        "channels, but got 8 channels instead",
    ),
    _shape(
        r"Expected \d-dimensional input for|Expected \dD \(unbatched\) or \dD \(batched\) input|"
        r"expected \dD input \(got|"
        r"Dimension out of range \(expected|input must have \d dimensions, got|too many indices for tensor|"
        r"number of dims don't match in permute|does not match the length of the desired ordering|"
        r"Expected input to be \dD or \dD, got",
        "a layer got a tensor of the wrong rank: the batch dimension is missing, or there twice",
        f"{_COMPARE} A server that batches adds that dimension to the config's.",
        cause="missing-batch-dim",
        sample="RuntimeError: Expected 3D (unbatched) or 4D (batched) input to conv2d, but got input of size: [8, 8]",
    ),
    _shape(
        r"input\.size\(-1\) must be equal to input_size\. Expected (?P<want>\d+), got (?P<got>\d+)|"
        rf"Given normalized_shape=(?P<want_2>{SHAPE}).{{0,80}}but got input of size ?(?P<got_2>{SHAPE})",
        "a layer takes {want} as the last dimension, and got {got}",
        _COMPARE,
        sample="RuntimeError: input.size(-1) must be equal to input_size. Expected 3, got 4",
    ),
    _shape(
        r"Kernel size can't be greater than actual input size",
        "an image or a sequence is too small for one of the model's convolutions",
        "Resize or pad it to the size that the model was trained with, and check the order of the axes.",
        sample="RuntimeError: Calculated padded input size per channel: (2 x 2). Kernel size: (5 x 5). "
        "Kernel size can't be greater than actual input size",
    ),
    _shape(
        rf"shape '(?P<want>{SHAPE})' is invalid for input of size (?P<got>\d+)",
        "the model reshapes {got} values to {want}: an input has another size than it was traced with",
        _COMPARE,
        sample="RuntimeError: shape '[2, 3]' is invalid for input of size 5",
    ),
    _shape(
        r"expanded size of the tensor \((?P<got>\d+)\) must match the existing size \((?P<want>\d+)\)",
        "an input has the length {got}, where the model has room for {want}",
        "Truncate it to the model's longest sequence.",
        cause="too-long",
        sample="RuntimeError: The expanded size of the tensor (600) must match the existing size (512) at "
        "non-singleton dimension 1. Target sizes: [1, 600]. Tensor sizes: [1, 512]",
    ),
    Rows("inputs-disagree")(
        r"size of tensor a \((?P<a>\d+)\) must match the size of tensor b \((?P<b>\d+)\)",
        "two tensors that must agree have the sizes {a} and {b}: inputs that belong together differ in length",
        "Build them from the same rows, and pad them alike.",
        Cause(
            "wrong-shape",
            "too-long",
            "an input is longer than the model's longest sequence, or not of the size that it was traced with",
            "Truncate or resize it.",
        ),
        sample="RuntimeError: The size of tensor a (3) must match the size of tensor b (4) "
        "at non-singleton dimension 0",
    ),
    Rows("inputs-disagree")(
        r"Sizes of tensors must match except in dimension|stack expects each tensor to be equal size",
        "tensors that are joined differ in size",
        "Pad the inputs alike. An image's size may have to be a multiple of the network's stride.",
        sample="RuntimeError: Sizes of tensors must match except in dimension 0. "
        "Expected size 2 but got size 3 for tensor number 1 in the list.",
    ),
    _failed(
        r"index out of range in self|srcIndex < srcSelectDimSize|indices element out of data bounds",
        "an id is beyond the model's embedding table",
        "Encode ids with the training vocabulary, and truncate long sequences; "
        f"{command('check', option('--schema'))} tests them.",
        _BY_POSITION,
        cause="id-out-of-range",
        sample="index out of range in self",
    ),
    Rows("wrong-dtype")(
        r"Expected tensor for argument #1 'indices' to have",
        "an embedding got floats, where it takes integer ids",
        "Declare and send that input as INT64.",
        _BY_POSITION,
        sample="RuntimeError: Expected tensor for argument #1 'indices' to have one of the following scalar types: "
        "Long, Int; but got torch.FloatTensor instead (while checking arguments for embedding)",
    ),
    Rows("model-failed", MODEL_CODE)(
        r"Can't call numpy\(\) on Tensor that requires grad|can't convert cuda:\d+ device type tensor to numpy",
        "the code turns a PyTorch tensor into an array while it is on the GPU, or tracks gradients",
        "Write tensor.detach().cpu().numpy().",
        sample="RuntimeError: Can't call numpy() on Tensor that requires grad. Use tensor.detach().numpy() instead.",
    ),
    _failed(
        r"\" not implemented for '(?P<type>Half|BFloat16)'",
        "the model runs in {type} on the CPU, where this PyTorch lacks one of its operations",
        "Serve it on a GPU, or export it in float32.",
        cause="export",
        sample="RuntimeError: \"addmm_impl_cpu_\" not implemented for 'Half'",
    ),
    Rows("bad-model-file")(
        r"Error\(s\) in loading state_dict",
        "the checkpoint's weights don't fit the network that the code builds",
        "Build it with the class and settings of training, and take any `module.` prefix off the keys.",
        sample="Error(s) in loading state_dict for Linear:",
    ),
    _failed(
        r"Expected all tensors to be on the same device|Input type \(torch\.(?:cuda\.)?(?P<kind>\w+)\) and weight type "
        r"\(torch\.(?:cuda\.)?(?P=kind)\)|Expected object of (?:device type|backend)",
        "the model's tensors are on two devices: tracing fixed one of them; the request isn't at fault",
        "Trace the model on the device that serves it, or script it, and pin its instances to that device.",
        cause="export",
        sample="Expected all tensors to be on the same device, but found at least two devices, cuda:0 and cpu!",
    ),
    Rows("wrong-dtype")(
        r"[Ee]xpected (?:object of )?scalar type (?P<a>\w+) but (?:found|got scalar type) (?P<b>\w+)|"
        r"Input type \((?P<a_2>[\w.: ]+)\) and (?:weight|bias) type \((?P<b_2>[\w.: ]+)\)|"
        r"must have the same dtype, but got (?P<a_3>\w+) and (?P<b_3>\w+)",
        "an input and the model's weights differ in type: {a} and {b}",
        "Declare and send the input in the weights' type. PyTorch's Float is FP32, Half FP16 and Double FP64.",
        sample="RuntimeError: mat1 and mat2 must have the same dtype, but got Double and Float",
    ),
    Rows("model-failed", MODEL_CODE)(
        r"Global alloc not supported yet|nvrtc: error: |nvrtc compilation failed",
        "PyTorch failed to compile fused kernels for the model, which it does after the first few calls",
        'In config.pbtxt, set the parameter DISABLE_OPTIMIZED_EXECUTION to "true", or use a newer image.',
        sample="PyTorch execute failure: Global alloc not supported yet",
    ),
    Rows("model-failed", MODEL_CODE)(
        r"but expected (?:it|them) to be on GPU|are not at the same device|"
        r"indices should be either on cpu or on the same device",
        "the model mixes tensors on the CPU and on a GPU, as when tracing fixed a tensor's device",
        "Trace it on the device that serves it, and make new tensors with device=x.device.",
        sample="RuntimeError: indices should be either on cpu or on the same device as the indexed tensor (cpu)",
    ),
    Rows("model-failed", MODEL_CODE)(
        r"received an invalid combination of arguments - got \(numpy\.ndarray|must be Tensor, not numpy\.ndarray|"
        r"'numpy\.ndarray' object has no attribute '(?:to|cuda|cpu|dim|unsqueeze|permute|detach|float|device)'",
        "the code gives PyTorch a NumPy array, where it takes a tensor",
        "Convert it with torch.from_numpy(array).",
        sample="TypeError: linear(): argument 'input' (position 1) must be Tensor, not numpy.ndarray",
    ),
    Rows("model-failed", MODEL_CODE)(
        r"'(?P<kind>Tensor|list|tuple|dict)' object has no attribute '(?P<name>astype|tobytes|dtype)'|"
        r"expected np\.ndarray \(got (?P<kind_2>\w+)\)",
        "the code uses a {kind} as if it were a NumPy array",
        "Convert it first, with np.asarray(value), or tensor.detach().cpu().numpy() for a PyTorch tensor.",
        sample="AttributeError: 'list' object has no attribute 'astype'",
    ),
    Rows("wrong-dtype")(
        r"can't convert np\.ndarray of type numpy\.(?P<got>\w+)|"
        r"Failed to convert a NumPy array to a Tensor \(Unsupported object type (?P<got_2>[\w.]+)",
        "the model got an array of {got}: strings, mixed columns, or rows of different lengths",
        "Send numbers in rows of one length, or convert them with astype(np.float32) before the model.",
        sample="TypeError: can't convert np.ndarray of type numpy.object_. The only supported types are: float64, "
        "float32",
    ),
    Rows("model-failed", MODEL_CODE)(
        r"view size is not compatible with input tensor's size and stride",
        "the model calls view() on a tensor that isn't contiguous",
        "Call reshape() in its place.",
        sample="RuntimeError: view size is not compatible with input tensor's size and stride",
    ),
)
