"""A model's Python code or pickle, and the releases of the libraries that the server has."""

from servedebug.explain.patterns import (
    RELEASES_DIFFER,
    Rows,
)

_releases = Rows("model-unavailable", RELEASES_DIFFER)
_host = Rows("model-unavailable")
_AS_TRAINED = "Serve it with the releases that trained it, or train and save it again with the server's."

PATTERNS = (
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
        r"mlflow|transformers)[\w.]*' "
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
