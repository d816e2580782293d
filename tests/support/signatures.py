"""Make up signatures, and compare what different sources say of one model."""

import servedebug


def essence(model):
    """What every source can know."""
    document = model.to_dict()
    for signature in document["signatures"]:
        for spec in (*signature["inputs"], *signature["outputs"]):
            for only_on_disk in ("features", "facts", "size_names"):
                spec.pop(only_on_disk, None)
    return {
        key: value
        for key, value in document.items()
        if key not in ("source", "server_version", "versions", "preferred_batch_size", "inputs", "outputs")
    }


def model_with(server, max_batch_size=0, **inputs):
    """A model of any server with these inputs, each a data type and a shape, and the outputs y and z."""
    specs = tuple(servedebug.TensorSpec(name, dtype, shape) for name, (dtype, shape) in inputs.items())
    outputs = (servedebug.TensorSpec("y", "float32", (-1,)), servedebug.TensorSpec("z", "float32", (-1,)))
    signature = servedebug.Signature("serving_default" if server == "tfserving" else "default", specs, outputs)
    return servedebug.Model(server, "m", (signature,), max_batch_size=max_batch_size if server == "triton" else None)
