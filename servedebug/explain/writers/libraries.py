"""A model's Python code or pickle, and the releases of the libraries that the server has."""

from servedebug.explain.patterns import (
    MODEL_CODE,
    RELEASES_DIFFER,
    Rows,
)

_releases = Rows("model-unavailable", RELEASES_DIFFER)
_host = Rows("model-unavailable")
_AS_TRAINED = "Serve it with the releases that trained it, or train and save it again with the server's."

PATTERNS = (
    _releases(
        r"module 'tensorflow' has no attribute '(?P<name>contrib|app|flags|placeholder|Session|gfile|GraphDef|"
        r"logging)'|No module named 'tensorflow\.(?P<name_2>contrib)",
        "the code uses tf.{name} from TensorFlow 1, and TensorFlow 2 is installed",
        "Write tf.make_tensor_proto() for tf.contrib.util's, and tf.compat.v1 for the rest, or install "
        "TensorFlow 1.15.",
        sample="AttributeError: module 'tensorflow' has no attribute 'contrib'",
    ),
    Rows("model-failed", MODEL_CODE)(
        r"'(?P<kind>dict|collections\.OrderedDict|numpy\.ndarray|str|tuple|_UserObject|"
        r"AutoTrackable)' object has no attribute '(?P<name>predict(?:_proba)?|eval)'",
        "what was loaded is a {kind}, and not a model that has {name}()",
        "Save the whole model. For weights alone, build the model and load them into it; for a SavedModel, call"
        " a signature.",
        sample="AttributeError: 'collections.OrderedDict' object has no attribute 'eval'",
    ),
    Rows("model-failed", MODEL_CODE)(
        r"instance is not fitted yet|need to call fit or load_model beforehand",
        "the estimator that was saved had not been trained",
        "Save the object that fit() was called on, such as a search's best_estimator_.",
        sample="sklearn.exceptions.NotFittedError: This SVC instance is not fitted yet.",
    ),
    _host(
        r"We couldn't connect to 'https://huggingface\.co'|does not appear to have a file named (?P<name>[\w.]*\w)",
        "transformers finds no model files {name} at that path, and can't download them",
        "Save the model and its tokenizer with save_pretrained() into the repository, and load them by their "
        "absolute path.",
        sample="OSError: /models/bert/1 does not appear to have a file named config.json.",
    ),
    Rows("model-unavailable", MODEL_CODE)(
        r"attempted relative import (?:with no known parent|beyond top-level) package",
        "the model's file is loaded by itself, and not as part of a package, so `from . import` can't work",
        "Import the file beside it by its plain name.",
        sample="ImportError: attempted relative import with no known parent package",
    ),
    _host(
        r"No module named '(?P<name>_ctypes|_sqlite3|_lzma|_bz2|_ssl)'",
        "Python doesn't find its own {name}: it was built without it, or another Python's library is on the path",
        "Use a full build of the Python that the server's stub was built for, and unset PYTHONHOME and PYTHONPATH.",
        sample="ModuleNotFoundError: No module named '_ctypes'",
    ),
    _releases(
        r"unexpected keyword argument 'serialized_options'|cannot import name '(?:builder|"
        r"runtime_version)' from 'google\.protobuf|This program requires version \S+ of the Protocol Buffer runtime",
        "the code was generated for a newer protobuf than the installed one",
        "Upgrade protobuf, or generate the code again with the installed release.",
        sample="ImportError: cannot import name 'builder' from 'google.protobuf.internal'",
    ),
    _releases(
        r"TypeError: '(?:type|ABCMeta)' object is not subscriptable|unsupported operand type\(s\) for \|: '(?:type|"
        r"\w*Meta|types\.GenericAlias)' and",
        "the code has type annotations such as list[int] or X | None, which need a newer Python than the one "
        "that runs it",
        "Use a newer image, or put `from __future__ import annotations` at the top of the file.",
        sample="TypeError: unsupported operand type(s) for |: 'type' and 'NoneType'",
    ),
    _releases(
        r"RuntimeError: Numpy is not available|_ARRAY_API not found|module compiled against API version 0x",
        "a library was built for another release of NumPy than the installed one, most often for NumPy 1 beside"
        " NumPy 2",
        "Install 'numpy<2', or upgrade that library.",
        sample="RuntimeError: Numpy is not available",
    ),
    _releases(
        r"operator torchvision::\w+ does not exist|Couldn't load custom C\+\+ ops|"
        r"PyTorch and torch\w+ were compiled with different CUDA",
        "the installed torch and torchvision don't belong together",
        "Install both in one command, as the pair that PyTorch publishes for one release of CUDA.",
        sample="RuntimeError: operator torchvision::nms does not exist",
    ),
    _releases(
        r"Trying to unpickle estimator \w+ from version (?P<saved>\d[\w.]*\w) when using version "
        r"(?P<served>\d[\w.]*\w)",
        "the model was pickled with scikit-learn {saved}, and the server has the release {served}",
        "Install scikit-learn=={saved} where the server runs, or train the model again with {served}.",
        sample="Trying to unpickle estimator SVC from version 1.0.2 when using version 1.3.0.",
    ),
    _releases(
        r"mismatches between the model's dependencies and the current Python environment: - (?P<package>[\w.-]+) "
        r"\(current: (?P<served>[^,]{1,40}), required: (?P<saved>[^)]{1,80})\)",
        "the MLflow model needs {saved}, and the server's release of {package} is {served}",
        "Install the model's requirements.txt where the server runs, or give MLServer a packed environment.",
        sample="Detected one or more mismatches between the model's dependencies and the current Python "
        "environment:\n - scikit-learn (current: 1.5.0, required: scikit-learn==1.2.2)",
    ),
    _releases(
        r"No module named '(?P<name>(?P<package>sklearn|pandas|scipy|xgboost|lightgbm|keras|tensorflow|torch|"
        r"torchvision|"
        r"transformers|pydantic|joblib|cloudpickle|mlflow|bentoml|kserve|mlserver|vllm|tensorrt_llm)\.[\w.]+)'",
        "{package} is installed, and its release has no {name}, so the model was saved or written with another",
        _AS_TRAINED,
        sample="ModuleNotFoundError: No module named 'sklearn.svm._classes'",
    ),
    _releases(
        r"Can't get attribute '(?P<name>\w+)' on <module '(?P<package>sklearn|pandas|numpy|scipy|cloudpickle|xgboost|"
        r"torch)\b|"
        r"node array from the pickle has an incompatible dtype|__new__\(\) argument after \*\* must be a mapping|"
        r"'\w+(?:Classifier|Regressor|Regression|Transformer|Encoder|Imputer|Vectorizer|Scaler|"
        r"Model)' object has no attribute "
        r"'(?:monotonic_cst|multi_class|estimator_?|positive|gpu_id|predictor|use_label_encoder|sparse_output|"
        r"_name_to_fitted_passthrough|_infrequent_enabled|_drop_idx_after_grouping|keep_empty_features|_fill_dtype|"
        r"clip)'",
        "the pickle was made with another release of scikit-learn, or of another library, than the server has",
        _AS_TRAINED,
        sample="node array from the pickle has an incompatible dtype",
    ),
    _releases(
        r"unsupported pickle protocol|code\(\) (?:argument \d+ must be|takes at (?:most|least))|"
        r"code expected at (?:most|least) \d+ arg|"
        r"bad marshal data",
        "the pickle was made with another release of Python than the server has",
        "Serve it with the Python that saved it, to the minor release.",
        sample="unsupported pickle protocol: 5",
    ),
    Rows("bad-model-file")(
        r"invalid load key, '(?P<first>[^']{1,6})'|pickle data was truncated|UnpicklingError: (?!Weights)|"
        r"Error while deserializing header",
        "the model file is cut short, a Git LFS pointer, or in another format than its loader reads",
        "Compare its size with the original's, and load it with the library that saved it, such as joblib.",
        sample="UnpicklingError: invalid load key, 'v'.",
    ),
    _releases(
        r"Weights only load failed",
        "from PyTorch 2.6, torch.load() reads only weights, and the file holds whole objects",
        "Save a state_dict, or pass weights_only=False if you trust the file.",
        sample="Weights only load failed.",
    ),
    _releases(
        r"module '(?P<package>numpy|torch|tensorflow|keras|bentoml|kserve|mlserver|tensorrt|PIL\.Image|pydantic|"
        r"mlflow|transformers)(?:\.[\w.]+)?' "
        r"has no attribute '(?P<name>\w+)'|`np\.(?P<name_2>\w+)` was removed in the (?P<package_2>NumPy)",
        "the installed release of {package} has no {name}: the code was written for another",
        "Install the release that the code was written for, or use the name that replaced it.",
        sample="AttributeError: module 'bentoml' has no attribute 'service'. Did you mean: 'Service'?",
    ),
    _releases(
        r"`BaseSettings` has been moved to the `pydantic-settings`|PydanticUserError|PydanticImportError",
        "a package that was written for pydantic 1 runs with pydantic 2",
        "Upgrade that package, or install 'pydantic<2'.",
        sample="`BaseSettings` has been moved to the `pydantic-settings` package.",
    ),
    _releases(
        r"has model type `(?P<name>[\w-]+)` but Transformers does not recognize|"
        r"Tokenizer class (?P<name_2>\w+) does not exist or is not|"
        r"data did not match any variant of untagged enum",
        "the model or tokenizer {name} is newer than the server's release of transformers",
        "Upgrade transformers and tokenizers where the server runs. A model with its own code needs trust_remote_code.",
        sample="Tokenizer class Qwen2Tokenizer does not exist or is not currently imported.",
    ),
    _host(
        r"requires the (?P<name>\w+) library but it was not found|"
        r"packages that were not found in your environment: (?P<name_2>[\w, -]{1,100})",
        "the model needs the package {name}, which the server's environment lacks",
        "Install it where the server runs.",
        sample="This modeling file requires the following packages that were not found in your environment: tiktoken.",
    ),
    _releases(
        r"If you are loading a serialized model \(like pickle in Python|Check failed: .{0,60}(?:Invalid model format|"
        r"Unknown construct)|"
        r"Unknown (?:objective function|gbm type): ?`",
        "the XGBoost model was saved by another release than the server's, or in another format",
        "Save it with save_model(), as JSON or UBJSON, with a release no newer than the server's.",
        sample="If you are loading a serialized model (like pickle in Python, RDS in R)",
    ),
    _host(
        r"PermissionError: \[Errno 13\] Permission denied: '(?P<path>[^']{1,300})'|"
        r"Read-only file system: '(?P<path_2>[^']{1,300})'",
        "the process isn't allowed to use {path}",
        "Give the container's user access to it. For a cache, set HOME or HF_HOME to a folder that it can write.",
        sample="PermissionError: [Errno 13] Permission denied: '/.cache'",
    ),
    _host(
        r"No space left on device",
        "a disk, or /dev/shm, is full",
        "Make room in /tmp and the model's volume, and start the container with a larger --shm-size.",
        sample="OSError: [Errno 28] No space left on device",
    ),
)
