"""The operations of the domain ai.onnx.ml, which scikit-learn, XGBoost and LightGBM models are made of."""

from servedebug.core.facts import Facts
from servedebug.formats.onnx.parts import text
from servedebug.graphs.shapes import misfit, same_size, show
from servedebug.graphs.values import Dim, Failure, UnknownError, Value, known, np
from servedebug.graphs.walker import Operation, Step

_KEYS_SHOWN = 8


def _table(step: Step) -> tuple[Dim, Dim]:
    """The rows and features of the input. Each kernel reads other ranks in its own way."""
    if step.inputs[0].rank != 2 or step.inputs[0].count == 0:
        raise UnknownError
    rows, features = step.inputs[0].dims
    return rows, features


def _need_features(step: Step, wanted: int) -> None:
    same_size(_table(step)[1], wanted, f"it takes {wanted} features, and gets {show(step.inputs[0].dims)}")


def _need_at_least(step: Step, least: int) -> None:
    features = _table(step)[1]
    if features is not None and features < least:
        raise misfit(f"it takes {least} features, and gets {show(step.inputs[0].dims)}", features, least)


def _scale(step: Step) -> Value:
    if len(step.attr("scale")) > 1:
        _need_features(step, len(step.attr("scale")))
    return Value("float32", step.inputs[0].dims)


def _same_shape(step: Step) -> Value:
    return Value(step.inputs[0].dtype, _table(step))


def _normalize(step: Step) -> Value:
    return Value("float32", _table(step))


def _learn_vocabulary(step: Step, keys: list[bytes] | list[int]) -> None:
    origin = step.inputs[0].origin
    if origin and origin.whole and origin.scaling == (1, 0):  # the keys are then the input's own values
        shown = (text(key) if isinstance(key, bytes) else key for key in keys[:_KEYS_SHOWN])
        step.learn(origin, Facts(known_values=tuple(shown)))
    step.look_for_misses(step.inputs[0], dict.fromkeys(key for key in keys if isinstance(key, bytes)))


def _one_hot_encode(step: Step) -> Value:
    value = step.inputs[0]
    categories = step.attr("cats_strings") or step.attr("cats_int64s")
    _learn_vocabulary(step, categories)
    if not step.attr("zeros", 1):
        _check_categories(step, value, categories)
    return Value("float32", (*value.dims, len(categories)))


def _check_categories(step: Step, value: Value, categories: list[bytes] | list[int]) -> None:
    if value.dtype not in ("bytes", "int64", "int32") or not step.can_compute(value.shape, value):
        step.doubt()
        return
    array, allowed = value.numpy(), set(categories)
    unknown = np.array([item not in allowed for item in array.reshape(-1).tolist()], bool).reshape(array.shape)
    if unknown.any():
        raise Failure("lookup", f"it takes only its {len(categories)} categories", value=value, mask=unknown)


def _encode_labels(step: Step) -> Value:
    """LabelEncoder has a default for each key that it lacks, so it takes everything."""
    if keys := step.attr("keys_strings") or step.attr("keys_int64s"):
        _learn_vocabulary(step, keys)
    for attribute, dtype in (("values_int64s", "int64"), ("values_floats", "float32"), ("values_strings", "bytes")):
        if step.attr(attribute):
            return Value(dtype, step.inputs[0].dims)
    return Value(None, step.inputs[0].dims)


def _map_categories(step: Step) -> Value:
    value = step.inputs[0]
    if value.dtype == "bytes":
        _learn_vocabulary(step, step.attr("cats_strings"))
    return Value("int64" if known(value.dtype) == "bytes" else "bytes", value.dims)


def _extract_features(step: Step) -> Value:
    value, columns = step.inputs
    width = value.dims[-1]
    if width is not None and value.sources and columns.has_values:
        if max(columns.ints()) >= width:
            raise misfit(f"it takes column {max(columns.ints())} of {show(value.dims)}", width)
    else:
        step.doubt()
    rows = value.dims[:-1] or (1,)
    return Value(value.dtype, (*rows, columns.count))


def _labels(step: Step) -> tuple[str, int]:
    """A classifier's type of label, and how many it has."""
    if strings := step.attr("classlabels_strings"):
        return "bytes", len(strings)
    return "int64", len(step.attr("classlabels_ints") or step.attr("classlabels_int64s"))


def _classified(step: Step, scores: Dim) -> list[Value]:
    rows = _table(step)[0]
    return [Value(_labels(step)[0], (rows,)), Value("float32", (rows, scores))]


def _linear_classifier(step: Step) -> list[Value]:
    classes = len(step.attr("intercepts"))
    if _table(step)[1] != len(step.attr("coefficients")) // classes:
        step.doubt()  # most releases don't look, and read the weights askew
    return _classified(step, _labels(step)[1])


def _linear_regressor(step: Step) -> Value:
    targets = step.attr("targets", 1)
    if _table(step)[1] != len(step.attr("coefficients")) // targets:
        step.doubt()
    return Value("float32", (_table(step)[0], targets))


def _check_trees(step: Step) -> None:
    try:
        used = step.attr("nodes_featureids")
    except UnknownError:  # a large forest's lists aren't read
        step.doubt()
    else:
        _need_at_least(step, max(used) + 1)


def _tree_classifier(step: Step) -> list[Value]:
    _check_trees(step)
    return _classified(step, _labels(step)[1])


def _tree_regressor(step: Step) -> Value:
    _check_trees(step)
    return Value("float32", (_table(step)[0], step.attr("n_targets")))


def _svm_classifier(step: Step) -> list[Value]:
    step.doubt()
    return _classified(step, _labels(step)[1] if step.attr("prob_a") else None)


def _svm_regressor(step: Step) -> Value:
    step.doubt()
    return Value("float32", (_table(step)[0], 1))


_BY_NAME: dict[str, Operation] = {
    "ArrayFeatureExtractor": _extract_features,
    "Binarizer": _same_shape,
    "CategoryMapper": _map_categories,
    "Imputer": _same_shape,
    "LabelEncoder": _encode_labels,
    "LinearClassifier": _linear_classifier,
    "LinearRegressor": _linear_regressor,
    "Normalizer": _normalize,
    "OneHotEncoder": _one_hot_encode,
    "Scaler": _scale,
    "SVMClassifier": _svm_classifier,
    "SVMRegressor": _svm_regressor,
    "TreeEnsembleClassifier": _tree_classifier,
    "TreeEnsembleRegressor": _tree_regressor,
}
OPERATIONS = {f"ai.onnx.ml.{name}": operation for name, operation in _BY_NAME.items()}
