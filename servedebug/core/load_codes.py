"""The codes of `lint`'s findings, with their documentation. Codes are added, and never renamed or removed."""

from servedebug.core.advice import switch

LOAD_CODES: dict[str, tuple[str, str]] = {
    "config-syntax": (
        "A config file isn't protobuf text that the server can parse.",
        "Usual causes are `//` comments, a comma before `]`, typographic quotes, a byte order mark, a misspelt type "
        "and a field given twice.",
    ),
    "config-field": (
        "A config file has a field that the server doesn't know in that place.",
        "It refuses the whole file for it. Correct its spelling, or move it to the block that it belongs in.",
    ),
    "placeholder": (
        "config.pbtxt is a template, with a placeholder such as `${name}` still in it.",
        "Fill it in before Triton reads the file. `describe` and `check` read the rest, with that value unknown.",
    ),
    "config-name": (
        "The name in config.pbtxt isn't that of the model's folder.",
        "Change either one, or leave `name` out.",
    ),
    "config-backend": (
        "Triton can't tell which backend runs the model, or that backend can't take the platform or a parameter.",
        'Name the backend alone, such as `backend: "onnxruntime"`. An ensemble has only `platform: "ensemble"`.',
    ),
    "config-tensor": (
        "An input or output in config.pbtxt is incomplete, or contradicts itself.",
        "Each needs a name, a `data_type` and `dims` of 1 or more, or -1. A `reshape` must hold as many values.",
    ),
    "config-scheduling": (
        "The batching, sequence, instance or cache settings contradict each other.",
        "The finding names the setting, and the range that Triton allows.",
    ),
    "config-warmup": (
        "A `model_warmup` sample isn't a valid request for the model.",
        "Triton runs each sample while it loads. Give every input its type, fixed `dims` without the batch, and data.",
    ),
    "wrong-layout": (
        "The model's files aren't where, or named as, the server looks for them.",
        "Triton wants `REPOSITORY/MODEL/config.pbtxt` and `MODEL/1/model.onnx`, and TF Serving "
        "`MODEL/1/saved_model.pb`.",
    ),
    "no-version": (
        "The model has no numbered version folder.",
        "Put the model in `MODEL/1/`. An ensemble needs the folder too, and Git keeps it only with a file in it.",
    ),
    "version-policy": (
        "`version_policy` selects no version, or one that has no folder.",
        "Name versions that exist, or leave the policy out to serve the highest.",
    ),
    "missing-model-file": (
        "The model file or its weights are absent, or a Git LFS pointer stands in their place.",
        f"Fetch them, as with `git lfs pull`. In a checkout without weights, pass `{switch('--no-weights')}`.",
    ),
    "missing-file": (
        "A file that config.pbtxt names is absent or too short: labels, warm-up data or an initial state.",
        "Labels lie beside config.pbtxt, warm-up data in `warmup/`, and initial states in `initial_state/`.",
    ),
    "bad-model-file": (
        "The model file is damaged, or holds something that the server can't serve.",
        "Copy or export it again, as the finding says.",
    ),
    "model-mismatch": (
        "config.pbtxt and the model file disagree on a name, a type, a shape or batching.",
        "`describe MODEL_FILE --as config` prints a config that fits the file.",
    ),
    "python-code": (
        "A Python model's code has a mistake that stops it from loading, or from answering.",
        "It is an error where the start-up is certain to fail, and a warning where requests do.",
    ),
    "bound-by-position": (
        "Triton passes a TorchScript model's inputs in the order of config.pbtxt, whatever their names.",
        "Name them as the arguments of `forward`, or `NAME__0`, `NAME__1` and so on.",
    ),
    "ensemble-wiring": (
        "An ensemble's tensors don't lead from its inputs to its outputs, or don't fit its steps.",
        "In `input_map` and `output_map`, the key is the step's own name for a tensor, and the value the ensemble's.",
    ),
    "ensemble-step": (
        "A step's version isn't served, its batch limit is too low, or it contains the ensemble.",
        "Write `model_version: -1` for the latest, as a step without it asks for version 0.",
    ),
    "step-unavailable": (
        "A step's model isn't in the repository, or won't load.",
        "Mend that model first. If it is in another repository, give `lint` both.",
    ),
    "model-list": (
        "An entry of TF Serving's model config stops the server.",
        'Each needs a name of its own, an absolute `base_path` and `model_platform: "tensorflow"`.',
    ),
    "no-serving-signature": (
        "The SavedModel has no graph tagged `serve`, or no signature to call.",
        "Export it with `model.export(path)` in Keras, or pass `signatures=` to `tf.saved_model.save`.",
    ),
    "launch-flag": (
        "The command that starts the server has a flag that it refuses or ignores, or lacks one that it needs.",
        "Triton prints its usage and exits. TF Serving reads only `--flag=value`, and starts without any other word.",
    ),
    "launch-mount": (
        "A path in the command that starts the server doesn't lead to the models, or Docker refuses a mount.",
        "A flag takes the path inside the container. `-v` mounts an absent folder as an empty one.",
    ),
    "launch-unchecked": (
        "A part of the command that starts the server can't be followed from here.",
        "That is your own image, a bucket, a named volume, an unset variable or another machine's path.",
    ),
    "load-unchecked": (
        "Whether the model loads hangs on something that the files can't settle.",
        "That is the host, such as a GPU or an installed package, Python code, or a model format that we don't read.",
    ),
}
