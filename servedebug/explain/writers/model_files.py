"""What a runtime says of a model file that it can't load, under whichever server."""

from collections.abc import Sequence

from servedebug.core.advice import command
from servedebug.core.cause import Cause
from servedebug.explain.patterns import (
    RELEASES_DIFFER,
    Found,
    Pattern,
    Rows,
    wrapper,
)
from servedebug.servers.releases import first_tag_for

_file = Rows("bad-model-file")
_host = Rows("model-unavailable")
_PATH = r"[^\s'\"\]]{1,300}"


def _onnx_too_new(found: Found) -> Sequence[Cause]:
    if found["ir"]:
        message = "the ONNX file has IR version {ir}, and the server's ONNX Runtime reads up to {want}"
        help = "Set model.ir_version = {want} with the onnx package and save it"
    else:
        message = "the ONNX file has opset {opset}, and the server's ONNX Runtime takes up to {want}"
        help = "Export it with opset_version={want}"
    tag = first_tag_for(ir_version=int(found["ir"] or 0), opset=int(found["opset"] or 0))
    upgrade = f"upgrade the server: Triton takes it from {tag} on" if tag else "upgrade the server"
    return [Cause("bad-model-file", RELEASES_DIFFER, message, f"{help}, or {upgrade}.")]


PLACEHOLDERS = (
    # A pasted command has the shell's variables, which are usually in capitals.
    Rows("placeholder")(
        r"^(?!.*\b(?:curl|grpcurl|docker run|fill_template\S*) ).*?(?P<name>\$\{[a-z][a-z0-9_]{0,80}\})",
        "config.pbtxt is still a template: the placeholder {name} was never filled in",
        f"Fill in every placeholder, as TensorRT-LLM's fill_template.py does. {command('lint')} lists those left.",
        sample="unable to find backend library for backend '${triton_backend}', try specifying runtime "
        "on the model configuration.",
    ),
)

_ONNX = (
    Pattern(
        r"Unsupported model IR version: (?P<ir>\d{1,9}), max supported IR version: (?P<want>\d+)|"
        r"Opset (?P<opset>\d{1,9}) is under development.{0,400}?domain (?:ai\.onnx )?is till opset (?P<want_2>\d+)",
        _onnx_too_new,
        sample="/onnxruntime_src/onnxruntime/core/graph/model.cc:256 onnxruntime::Model::Model(onnx::ModelProto&&, "
        "const onnxruntime::PathString&, const onnxruntime::IOnnxRuntimeOpSchemaRegistryList*, const "
        "onnxruntime::logging::Logger&, const onnxruntime::ModelOptions&) Unsupported model IR version: 99, max "
        "supported IR version: 14",
    ),
    _file(
        r"Unknown model file format version|Opset \d+ is under development|ValidateOpsetForDomain",
        "the ONNX file's IR version or opset is newer than the server's ONNX Runtime",
        "Export it with an older opset_version and ir_version, or upgrade the server.",
        cause=RELEASES_DIFFER,
        sample="onnx runtime error 2: Failed to load model with error: Unknown model file format version",
    ),
    _file(
        rf"(?:Load model from (?P<path>{_PATH}) failed: ?)?(?:Protobuf|protobuf) parsing failed",
        "the model file {path} isn't ONNX: it is a Git LFS pointer, a web page, another format, or cut short",
        "Compare its size with the original's, and fetch it again, as with `git lfs pull`.",
        sample="onnx runtime error 7: Load model from /models/wget_blob/1/model.onnx failed:Protobuf parsing failed.",
    ),
    _file(
        rf"(?:Load model from (?P<path>{_PATH}) failed:.{{0,400}}?)?(?:ModelProto does not have a graph|No graph "
        rf"was found)",
        "the model file {path} is empty, or holds no ONNX graph",
        "Copy or export it again.",
        sample="InvalidArgument: [ONNXRuntimeError] : 2 : INVALID_ARGUMENT : Load model from /tmp/ex/model.onnx "
        "failed:No graph was found in the protobuf.",
    ),
    Rows("missing-model-file")(
        rf"cannot get file size: No such file or directory \[(?P<path>{_PATH})\]|"
        rf"(?:open file|GetFileLength for) \"?(?P<path_2>{_PATH})\"? failed|External data path does not exist: "
        rf"\"?(?P<path_3>{_PATH})",
        "the ONNX file keeps its weights in {path}, which isn't there",
        "Copy the external data file next to the model file, under the name that it had at export.",
        sample="onnx runtime error 6: Exception during initialization: filesystem error: cannot get file size: No "
        "such file or directory [/models/bge_m3/1/model.onnx_data]",
    ),
    _file(
        r"External initializer: (?P<name>\S+) offset.{0,200}out of bounds",
        "the file with the ONNX model's external weights is cut short, or from another export: \"{name}\" isn't in it",
        "Copy the model file and its external data again, together.",
        sample="tensorprotoutils.cc:1085 GetExtDataFromTensorProto External initializer: classifier.weight offset: "
        "1056 size to read: 16 given file_length: 300 are out of bounds or can not be read in full.",
    ),
    _file(
        r"TensorRT input: (?P<name>\S+) has no shape specified|TensorRT EP could not build (?:[Ee]ngine|[Ee]xecution)",
        "ONNX Runtime can't hand the graph to TensorRT {name}",
        "Run onnxruntime's symbolic_shape_infer on the model and raise max_workspace_size_bytes, "
        "or drop the accelerator.",
        sample="TensorRT input: 372 has no shape specified. Please run shape inference on the onnx model first.",
    ),
    _file(
        r"(?<![\w:.])(?P<op>[\w:.]{1,100})(?:\(-?\d+\))? is not a registered function/op|"
        r"No Op registered for (?P<op_2>\w+)",
        "the model uses the operator {op}, which the server's ONNX Runtime doesn't have",
        "Export without it, or register its library in model_operations. A TRT operator needs a TensorRT engine.",
        sample="Fail: [ONNXRuntimeError] : 1 : FAIL : Fatal error: TRT:EfficientNMS_TRT(-1) is "
        "not a registered function/op",
    ),
    _file(
        r"Could not find an implementation for (?:the node )?(?P<op>\S+)",
        "the server's ONNX Runtime has no {op} for that opset, data type or device",
        "Export with another opset or with float32, or upgrade the server.",
        cause=RELEASES_DIFFER,
        sample="NotImplemented: [ONNXRuntimeError] : 9 : NOT_IMPLEMENTED : Could not find an implementation for "
        "Relu(14) node with name ''",
    ),
    _file(
        r"This is an invalid model\.(?P<words>.{0,300})|Type Error: (?P<words_2>Type .{0,250})",
        "ONNX Runtime finds the graph invalid: {words}",
        "Run onnx.checker on the file, and export it again.",
        sample="InvalidGraph: [ONNXRuntimeError] : 10 : INVALID_GRAPH : This is an invalid model. "
        "Type Error: Type 'tensor(int64)' of input parameter (x) of operator (Sigmoid) in node () is invalid.",
    ),
    _file(
        r"\[ShapeInferenceError\] (?P<words>.{1,200})|\[TypeInferenceError\] (?P<words_2>.{1,200})",
        "the ONNX graph contradicts itself in its shapes or types: {words}",
        "Export it again, and check it with onnx.checker.check_model(path, full_check=True).",
        sample="Node (Concat_1) Op (Concat) [ShapeInferenceError] Can't merge shape info.",
    ),
    Rows("missing-file")(
        r"Deserialize tensor (?P<name>\S+) failed|model_path must not be empty",
        "the ONNX file keeps its weights in other files, which the server doesn't find",
        "Put them beside it under their own names, or make model.onnx a folder that holds model.onnx and them.",
        sample="onnx runtime error 1: Deserialize tensor onnx::MatMul_1 failed.",
    ),
    Rows("model-unavailable", RELEASES_DIFFER)(
        r"The requested API version \[(?P<want>\d+)\] is not available|"
        r"The given version \[(?P<want_2>\d+)\] is not supported, only version",
        "the backend was built for ONNX Runtime 1.{want}, and loads an older libonnxruntime.so",
        "Use the library that came with the backend.",
        sample="The requested API version [17] is not available, only API versions [1, 16] are supported in this "
        "build.",
    ),
)

_PYTORCH = (
    _file(
        r"failed locating file (?:\S*/)?(?:constants\.pkl|bytecode\.pkl)",
        "the file is a checkpoint from torch.save(), and the server needs TorchScript",
        "Export it with torch.jit.trace() or torch.jit.script(), and save that as model.pt.",
        sample="RuntimeError: PytorchStreamReader failed locating file constants.pkl:",
    ),
    _file(
        r"PytorchStreamReader failed reading zip archive",
        "the PyTorch file is cut short, a Git LFS pointer, or in the old format of torch.save()",
        "Fetch it again, and check that it is TorchScript, saved with torch.jit.save().",
        sample="RuntimeError: PytorchStreamReader failed reading zip archive:",
    ),
    _file(
        r"Unknown builtin op: (?P<op>[\w:]+)|Unknown type name '(?P<op_2>[^']{1,200})'",
        "the TorchScript file uses {op}, which the server's PyTorch doesn't have",
        "Export with the server's release of PyTorch. For an extension such as torchvision, preload its library.",
        cause=RELEASES_DIFFER,
        sample="Unknown builtin op: torchvision::nms.",
    ),
    _file(
        r"Attempted to read a PyTorch file with version (?P<got>\d+)",
        "the file was saved by a newer PyTorch than the server's",
        "Export with the server's release of PyTorch, or upgrade the server.",
        cause=RELEASES_DIFFER,
        sample="Attempted to read a PyTorch file with version 11, but the maximum supported version for reading is 10.",
    ),
    Rows("bad-model-file", RELEASES_DIFFER)(
        r"[Aa]rguments for call are not valid",
        "the TorchScript file calls an operator as another release of PyTorch defines it",
        "Export it with the server's release of PyTorch.",
        sample="Arguments for call are not valid. The following variants are available: aten::div.Tensor",
    ),
    Rows("missing-model-file")(
        r"open file failed(?: because of errno \d+ on fopen: [^,]{0,60})?, file path: (?P<path>[^\s\"]{1,300})",
        "PyTorch can't open the model's file {path}",
        "Check that it exists, as model.pt in the version's folder, and that the server's user may read it.",
        sample="failed to load model 'net': open file failed, file path: /models/net/1/model.pt",
    ),
)

_TENSORRT = (
    Rows("bad-model-file", RELEASES_DIFFER)(
        r"Platform specific tag mismatch detected|safeVersionRead == safeSerializationVersion",
        "the engine was built on another platform, or by another release of TensorRT, than the server's",
        "Build it on the server's machine, in the tensorrt image with the same tag as the server's.",
        sample="Serialization assertion safeVersionRead == safeSerializationVersion failed.Version tag does not match.",
    ),
    _file(
        r"Size specified in header does not match archive size",
        "the engine file is cut short, or has other bytes around it",
        "Copy it again, or build it with trtexec --saveEngine, which writes the engine alone.",
        sample="Size specified in header does not match archive size",
    ),
    _file(
        r"expecting library version (?P<served>\d[\d.]*\d),? got (?P<built>\d[\d.]*\d)",
        "the engine was built with TensorRT {built}, and the server has the TensorRT release {served}",
        "Build it again with {served}, as with trtexec in the server's own container.",
        cause=RELEASES_DIFFER,
        sample="The engine plan file is not compatible with this version of TensorRT, expecting library version "
        "9.2.0.5 got 9.3.0.1, please rebuild.",
    ),
    _file(
        r"Current Version: (?P<served>\d+), Serialized Engine Version: (?P<built>\d+)",
        "the engine was built with another release of TensorRT than the server's: its format is {built}, and the "
        "server reads {served}",
        "Build it again with the server's release, as with trtexec in the server's own container.",
        cause=RELEASES_DIFFER,
        sample="Serialization assertion stdVersionRead == kSERIALIZATION_VERSION failed.Version tag does not match. "
        "Note: Current Version: 228, Serialized Engine Version: 237",
    ),
    _file(
        r"Version tag does not match|engine plan file is not compatible with this version|"
        r"stdVersionRead == \w*[sS]erializationVersion|kSERIALIZATION_VERSION",
        "the engine was built with another release of TensorRT than the server's",
        "Build it again with the server's release, as with trtexec in the container of the same tag.",
        cause=RELEASES_DIFFER,
        sample="Serialization assertion stdVersionRead == kSERIALIZATION_VERSION failed.Version tag does not match.",
    ),
    _file(
        r"generated on an incompatible device|expecting compute [\d.]+ got compute",
        "the TensorRT engine was built for another kind of GPU",
        "Build it again on the GPU that serves it.",
        sample="The engine plan file is generated on an incompatible device, expecting compute 7.5 got compute 8.6, "
        "please rebuild.",
    ),
    _file(
        r"[Mm]agic ?[Tt]ag (?:does not match|==)",
        "the file isn't a plain TensorRT engine of this release: some exporters put their own metadata before it",
        "Build it from the ONNX file with the server's trtexec.",
        cause=RELEASES_DIFFER,
        sample="Serialization assertion magicTagRead == kMAGIC_TAG failed.Magic tag does not match",
    ),
    _file(
        r"could not find plugin:? (?P<name>\w+)|Cannot (?:find|deserialize) plugin|not found in Plugin Registry",
        "the engine needs a TensorRT plugin {name} that the server hasn't loaded",
        "Start the server with the plugin's library in LD_PRELOAD.",
        sample="getPluginCreator could not find plugin: EfficientNMS_TRT version: 1",
    ),
    wrapper(
        r"unable to create TensorRT engine|unable to load plan file to auto complete|Failed to deserialize cuda engine|"
        r"Engine deserialization failed|'NoneType' object has no attribute 'create_execution_context",
        Cause(
            "bad-model-file",
            RELEASES_DIFFER,
            "TensorRT can't read the engine, which works only with the release and kind of GPU that built it",
            "Build it again in the server's container, on the same GPU. The log's earlier lines give the reason.",
        ),
        sample="unable to create TensorRT engine",
    ),
)

_TENSORFLOW = (
    _file(
        r"Can't parse (?P<path>(?:s3|gs|hdfs)://\S{1,300}) as binary proto",
        "what the server read from {path} is no SavedModel: the object is damaged, or the server's reader for "
        "that store fails",
        "Download it, and serve the copy. If that loads, keep to a local copy, or try another release of the server.",
        sample="Data loss: Can't parse s3://models/fashion/1/saved_model.pb as binary proto",
    ),
    _file(
        r"Op type not registered '(?P<op>(?P<package>TFRA|Addons|IO)>\w+)",
        "the model uses {op}, a custom op of the add-on {package}, which the server doesn't have",
        "Build the server with that add-on's ops, or preload their library, or export the model without them.",
        sample="Op type not registered 'TFRA>CuckooHashTableOfTensors' in binary running on machine.",
    ),
    Rows("bad-model-file", RELEASES_DIFFER)(
        r"Op type not registered '(?P<op>SimpleML\w+)",
        "the model uses {op} from TensorFlow Decision Forests, which this binary lacks",
        "Use TF Serving 2.11 or later. In Python, import tensorflow_decision_forests before loading.",
        sample="Op type not registered 'SimpleMLCreateModelResource' in binary running on 5f7b84545a3b.",
    ),
    _file(
        r"Op type not registered '(?P<op>TFText>\w+|Sentencepiece\w+|CaseFoldUTF8|NormalizeUTF8\w*|"
        r"RegexSplitWithOffsets|"
        r"Wordpiece\w+|WhitespaceTokenize\w+)'",
        "the model uses {op} from TensorFlow Text, which this server's binary lacks",
        "Use a server of the release that exported the model, built with those ops, or tokenize outside the model.",
        sample="Op type not registered 'CaseFoldUTF8' in binary running on host.",
    ),
    _file(
        r"(?:Op type not registered|No OpKernel was registered to support Op) '(?P<op>[^']{1,100})'",
        "the model uses the op {op}, which this server's binary lacks, or has for other types or devices only",
        "Use a server as new as the TensorFlow that exported the model. An add-on's op must be built into it.",
        cause=RELEASES_DIFFER,
        sample="Op type not registered 'StatelessRandomGetKeyCounter' in binary running on host.",
    ),
    _file(
        r"NodeDef mentions attr '(?P<name>\w+)'",
        "the model was exported by a newer TensorFlow than the server's, which doesn't know \"{name}\"",
        "Upgrade the server, or export with its release of TensorFlow.",
        cause=RELEASES_DIFFER,
        sample="NodeDef mentions attr 'grad_a' not in Op<name=MatMul>",
    ),
    _file(
        r"No (?:registered '|OpKernel .{0,40})(?:Eager)?PyFunc|callback pyfunc_\d+ is not found",
        "the model calls Python code through tf.py_function, which a SavedModel doesn't hold",
        "Write that step with TensorFlow's own ops, or move it to the client.",
        sample="ValueError: callback pyfunc_0 is not found",
    ),
    _file(
        r"Can't parse (?P<path>\S{1,300}) as binary proto",
        "{path} is cut short, a Git LFS pointer, or no protobuf of that kind",
        "Copy or export it again. A frozen graph isn't a SavedModel, even under that name.",
        sample="Can't parse /models/churn/1/saved_model.pb as binary proto",
    ),
    _file(
        r"FeedInputs: unable to find feed output (?P<name>[^\s\"]+)|"
        r"Tensor (?P<name_2>[^\s:]+:\d+), specified in either "
        r"feed_devices or fetch_devices was not found",
        "the signature names the tensor {name}, which isn't in the exported graph",
        "Export again, with the signature built from the tensors of the graph that is saved.",
        sample="Tensor image:0, specified in either feed_devices or fetch_devices was not found in the Graph",
    ),
    _file(
        r"incompatible with expected \w+_ref|Key (?P<name>\S+) not found in checkpoint",
        "the exported graph and its variables don't belong together {name}",
        "Export the SavedModel again in one step, from the restored model in inference mode, and don't freeze it.",
        sample="Key dense/bias not found in checkpoint",
    ),
    _file(
        r"Converting GraphDef to Graph has failed|GraphDef min consumer version",
        "the model was exported by a newer TensorFlow than the server's",
        "Upgrade the server, or export with its release of TensorFlow.",
        cause=RELEASES_DIFFER,
        sample="Converting GraphDef to Graph has failed",
    ),
    Rows("model-failed", "export")(
        r"(?P<name>[\w/:.-]{1,200}) is both fed and fetched",
        "the signature has {name} both as an input and as an output",
        "Export that output through tf.identity().",
        sample="input:0 is both fed and fetched.",
    ),
    _host(
        r"libdevice not found|Could not find compiler for platform|XLA compilation disabled",
        "the model needs XLA's compiler, and the server lacks it, or CUDA's libdevice",
        "Export without jit_compile, or use a server with XLA and set XLA_FLAGS=--xla_gpu_cuda_data_dir.",
        sample="libdevice not found at ./libdevice.10.bc",
    ),
    Rows("no-serving-signature")(
        r"Could not find meta graph def matching",
        "the SavedModel has no graph whose tags are exactly `serve`",
        "Export it for serving, with model.export(path) or tf.saved_model.save().",
        sample="Could not find meta graph def matching supplied tags: { serve }.",
    ),
    Rows("wrong-layout")(
        r"Could not find SavedModel \.pb or \.pbtxt|SavedModel file does not exist at|does not appear to contain a|"
        r"/export\.meta\b",
        "the version folder has no saved_model.pb",
        "Put the SavedModel's files directly in it. A .h5, .keras or frozen graph must be exported as a SavedModel.",
        sample="Could not find SavedModel .pb or .pbtxt at supplied export directory path: /models/churn/1",
    ),
    Rows("missing-model-file")(
        r"Failed to find any matching files for \S*variables|variables\.(?:index|data-\S+);? No such file|"
        r"(?:not|too short to be) an sstable|Read less bytes than requested",
        "the SavedModel's variables are absent or cut short",
        "Copy the whole folder. Copy it under another name and then rename it, so that it isn't loaded half-way.",
        sample="Failed to find any matching files for /models/churn/1/variables/variables",
    ),
    Rows("model-failed")(
        r"Could not find variable (?P<name>[^\s\"]{0,200}[^\s\".])",
        "the export doesn't restore the variable \"{name}\"; the request isn't at fault",
        "A Keras 3 model saved with tf.saved_model.save() does this. Export it with model.export(path), or with "
        "keras.export.ExportArchive for a signature of your own.",
        cause="export",
        sample="Could not find variable dense/bias. This could mean that the variable has been deleted.",
    ),
    Rows("model-failed")(
        r"Table not initialized|Attempting to use uninitialized value|Error while reading resource variable|"
        r"Resource \S+ does not exist",
        "the export lacks a table's initialiser or a variable; the request isn't at fault",
        "Export the model again, with every table and variable kept as an attribute of the saved object.",
        cause="export",
        sample="Table not initialized.",
    ),
    _file(
        r"Checksum does not match: stored|Assign requires shapes of both tensors to match|"
        r"Restoring from checkpoint failed",
        "the variables folder is damaged, or belongs to another export than saved_model.pb",
        "Copy the whole export again, under a temporary name, and rename it to its version when it is complete.",
        sample="Data loss: Checksum does not match: stored 1 vs. calculated on the restored bytes 2",
    ),
    Rows("bad-model-file", RELEASES_DIFFER)(
        r"NodeDef missing attrs? '(?P<name>[^']{1,100})' from Op|"
        r"XlaCallModuleOp with version (?P<name_2>\d+) is not supported",
        "the model was exported by another release of TensorFlow than the server's, whose ops differ ({name})",
        "Use a server of the release that exported it.",
        sample="NodeDef missing attr 'dilations' from Op<name=Conv2D>",
    ),
    Rows("missing-file")(
        r"(?P<path>[^\s:;\"]{1,300}); No such file or directory.{0,80}(?:InitializeTable|ReadFile|node )",
        "the graph reads {path}, a path from the machine that exported it",
        "Export the file as an asset, with tf.saved_model.Asset, and copy the assets folder with the model.",
        sample="Not found: /tmp/vocab.txt; No such file or directory [[{{node InitializeTableFromTextFileV2}}]]",
    ),
    Rows("bad-model-file", RELEASES_DIFFER)(
        r"File format not supported: filepath=|Invalid filepath extension for saving",
        "Keras 3 reads and writes only .keras and .h5 files, and the code gives it a SavedModel's folder",
        "Write one with model.export(path), and read one with tf.saved_model.load() or keras.layers.TFSMLayer.",
        sample="ValueError: File format not supported: filepath=models/1. Keras 3 only supports V3 `.keras` files",
    ),
    _file(
        r"Unknown (?:layer|loss function|metric function|activation function): '?(?P<name>\w+)|"
        r"Could not locate (?:class|function) '(?P<name_2>\w+)'",
        "the Keras model uses {name}, which isn't registered where it is loaded",
        "Import it there and pass it in custom_objects, or serve an export, which needs no Python classes.",
        sample="ValueError: Unknown layer: 'KerasLayer'. Please ensure you are using a "
        "`keras.utils.custom_object_scope`",
    ),
)

_HOST = (
    _host(
        r"numpy\.dtype size changed|compiled using NumPy 1\.x cannot be run in|No module named '?numpy\._core|"
        r"numpy\.core\.multiarray failed to import",
        "a package or a pickle was made with another major release of NumPy than the server has",
        "Install the NumPy release that the model was built with.",
        cause=RELEASES_DIFFER,
        sample="numpy.dtype size changed, may indicate binary incompatibility. "
        "Expected 96 from C header, got 88 from PyObject",
    ),
    _host(
        r"Illegal instruction",
        "the server's binary uses instructions that this CPU or emulator lacks, such as AVX",
        "Use an image built for the machine: an x86 image fails like this on Apple silicon.",
        sample="Illegal instruction (core dumped)",
    ),
    _host(
        r"failed to get the Python codec of the filesystem encoding|No module named 'encodings'",
        "Python can't find its own library: the packed environment is of another Python release than the server's",
        "Build the environment with the server's Python release, and pack it with conda-pack.",
        cause=RELEASES_DIFFER,
        sample="failed to get the Python codec of the filesystem encoding",
    ),
    _host(
        r"No module named '?(?!tensorflow_serving)(?P<name>[\w.]+)",
        'the code imports "{name}", which its environment lacks',
        "Install it where that code runs: for a model, in the server's image or in the packed "
        "environment that it names. If it is a file of your own, ship it with the model, under that name.",
        sample="ModuleNotFoundError: No module named 'tokenizers_x'",
    ),
    _host(
        r"cannot import name '(?P<name>\w+)(?<!_pb2)' from '(?P<package>[\w.]+)'",
        'the installed release of {package} has no "{name}"',
        "Install the release that the code was written for.",
        cause=RELEASES_DIFFER,
        sample="ImportError: cannot import name 'float_x' from 'numpy' "
        "(/tmp/ex/env/lib/python3.11/site-packages/numpy/__init__.py)",
    ),
    _host(
        r"Can't get attribute '(?P<name>\w+)' on",
        "the model's pickle needs the class or function {name}, which the server can't import under the "
        "name that it was saved with",
        "Define it in a module of its own, not in the training script, and import that module both "
        "when saving and when serving.",
        sample="AttributeError: Can't get attribute 'Scaler' on <module '__main__' from '/tmp/ex/real.py'>",
    ),
    _host(
        r"(?P<name>libpython[\d.]+)\.so[\d.]*: cannot open shared object file",
        "the Python backend's stub was built for {name}, which neither the image nor the model's environment has",
        "Pack an environment of that Python release and name it in EXECUTION_ENV_PATH, or build the stub "
        "for the one there.",
        cause=RELEASES_DIFFER,
        sample="triton_python_backend_stub: error while loading shared libraries: libpython3.10.so.1.0: cannot open "
        "shared object file",
    ),
    _host(
        r"libGL\.so\.\d: cannot open shared object file",
        "OpenCV's desktop build needs libGL, which a server's image lacks",
        "Install opencv-python-headless in place of opencv-python.",
        sample="ImportError: libGL.so.1: cannot open shared object file: No such file or directory",
    ),
    _host(
        r"(?P<name>lib[\w.+-]{1,80}): cannot open shared object file",
        "the library {name} isn't on the server's machine, or not on LD_LIBRARY_PATH",
        "Install it, or use a backend and image of the same release.",
        sample="OSError: libcudnn.so.8: cannot open shared object file: No such file or directory",
    ),
    _host(
        r"version [`'](?P<name>(?:GLIBCXX|CXXABI)[\w.]+)' not found.{0,200}triton_python_backend_stub",
        "the packed environment has an older libstdc++ than the Python backend needs, without {name}",
        "Run `conda install -c conda-forge libstdcxx-ng` in the environment, and pack it again.",
        cause=RELEASES_DIFFER,
        sample="version `GLIBCXX_3.4.30' not found (required by "
        "/opt/tritonserver/backends/python/triton_python_backend_stub)",
    ),
    _host(
        r"version [`'](?P<name>(?:GLIBC|CXXABI)[\w.]+)' not found|undefined symbol: (?P<name_2>\S{1,80})",
        "a library was built against other libraries than the server has, and lacks {name}",
        "Build or install it inside the server's own image, at the server's release.",
        cause=RELEASES_DIFFER,
        sample="libtriton_pytorch.so: undefined symbol: _ZN5torch3jit4loadERSi",
    ),
    _host(
        r"Incorrect path_or_model_id|Repo id must be in the form|is not a local folder and is not a valid model id|"
        r"Can't load tokenizer for|Cannot access gated repo",
        "Hugging Face's library finds no model or tokenizer at that path, and can't download one",
        "Give the folder's path as the server sees it, inside its container. A gated model needs HF_TOKEN.",
        Cause("placeholder", None, "the path is a placeholder of the config", f"{command('lint')} lists those left."),
        sample="OSError: Repo id must be in the form 'repo_name' or 'namespace/repo_name': '/models/a/1/tokenizer'. "
        "Use `repo_type` argument if needed.",
    ),
)

PATTERNS = (*_ONNX, *_PYTORCH, *_TENSORRT, *_TENSORFLOW, *_HOST)
