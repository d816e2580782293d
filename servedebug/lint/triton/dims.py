"""Which dims to write in config.pbtxt for a tensor of the model. `lint` and `explain` give the same advice."""

from servedebug.core.shapes import Shape

NO_AXIS = "dims: [ 1 ] and reshape: { shape: [ ] }"


def dims_text(dims: Shape) -> str:
    """As config.pbtxt writes a list."""
    return f"[ {', '.join(map(str, dims))} ]" if dims else "[ ]"


def dims_advice(in_model: Shape, in_config: Shape, batches: bool) -> str:
    """Both shapes are whole: `in_config` starts with the -1 that a max_batch_size above 0 adds."""
    if not in_model:
        return "It is a scalar: write dims: [ 1 ] and max_batch_size: 0, or export it with a dimension."
    if batches and len(in_model) == 1:
        return f"Write {NO_AXIS}, as the model has no axis besides the batch."
    write = f"Write dims: {dims_text(in_model[1:] if batches else in_model)}"
    if batches and len(in_config) == len(in_model) + 1:
        return f"{write}. The batch dimension is there twice, as max_batch_size adds it."
    if not batches and in_config and len(in_config) + 1 == len(in_model) and in_model[0] == -1:
        return f"{write}; or set a max_batch_size above 0, which adds the missing batch dimension."
    if len(in_config) == len(in_model) and all(size in (-1, other) for size, other in zip(in_model, in_config)):
        return f"{write}. A size that the file leaves variable must be -1 here too."
    return f"{write}."
