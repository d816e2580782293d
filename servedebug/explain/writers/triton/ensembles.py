"""Why an ensemble doesn't load, or doesn't finish."""

from servedebug.explain.patterns import (
    SHAPE,
    Rows,
)

_wiring = Rows("ensemble-wiring")
_step = Rows("ensemble-step")
_NAME = r"[^'\s\",]{0,200}[^'\s\",.:;]"
_MAPS = "In input_map and output_map, the key is the step's own name for a tensor, and the value the ensemble's."
_BOTH = (
    rf"is inferred from model (?P<first>{_NAME}) while (?P<b>{SHAPE}|\w+) is inferred from model (?P<second>{_NAME})"
)

PATTERNS = (
    _wiring(
        rf"(?:ensemble tensor (?P<tensor>{_NAME}): )?inconsistent shape: (?P<a>{SHAPE}) {_BOTH}",
        'the ensemble\'s tensor {quoted} is {a} in "{first}", and {b} in "{second}"',
        "Make their dims agree, or add a reshape. A model with a max_batch_size above 0 has one more dimension than "
        "its dims show.",
        sample="in ensemble stacked, ensemble tensor hidden_vec: inconsistent shape: [-1,8] is inferred from model "
        "featurizer while [-1,6] is inferred from model risk_head",
    ),
    _wiring(
        rf"(?:ensemble tensor (?P<tensor>{_NAME}): )?inconsistent data type: (?P<a>\w+) {_BOTH}",
        'the ensemble\'s tensor {quoted} is {a} in "{first}", and {b} in "{second}"',
        "Give both the same data_type. An ensemble doesn't convert.",
        sample="in ensemble risk64, ensemble tensor RISK_SCORE: inconsistent data type: TYPE_FP64 is inferred from "
        "model risk64 while TYPE_FP32 is inferred from model risk_head",
    ),
    _wiring(
        rf"ensemble tensor (?P<tensor>{_NAME}) is (?:mapping to|mapped from) non-existing (?P<side>input|output) "
        rf"(?P<key>{_NAME}) in model (?P<step>{_NAME})",
        'the step "{step}" has no {side} "{key}", which its {side}_map ties to "{tensor}"',
        _MAPS,
        sample="in ensemble classify_jpeg, ensemble tensor prepared is mapping to non-existing input INPUT__0 in "
        "model classifier",
    ),
    _wiring(
        rf"input (?P<tensor>{_NAME}) in model (?P<step>{_NAME}) is not mapped to any ensemble tensors",
        'nothing feeds the input "{tensor}" of the step "{step}"',
        "Add an input_map for it, or mark it optional in the step's config.",
        sample="input mask in model encoder is not mapped to any ensemble tensors",
    ),
    _wiring(
        rf"output '(?P<output>{_NAME})' for ensemble .{{0,200}}?depending tensors, '(?P<tensor>{_NAME})', is not "
        rf"connected",
        'the output "{output}" needs the tensor "{tensor}", which is no input of the ensemble, and which no step '
        "writes before it is read",
        f"Declare it as an input, or correct its name. {_MAPS}",
        sample="output 'RISK_SCORE' for ensemble 'kyc' is not written: at least one of its depending tensors, "
        "'hiden_vec', is not connected",
    ),
    _wiring(
        rf"ensemble output '(?P<tensor>{_NAME})' for ensemble \S+ is not used",
        'no step writes the ensemble\'s output "{tensor}"',
        f"Make it the value of a step's output_map, or remove it. {_MAPS}",
        sample="ensemble output 'REASONS' for ensemble reasons' is not used",
    ),
    _wiring(
        rf"output '(?P<tensor>{_NAME})' for ensemble \S+ is not written",
        'the step that writes the output "{tensor}" can never run: it, or a step before it, reads a tensor that '
        "nothing produces",
        f"Look for a value in an input_map that is no input of the ensemble and in no output_map. {_MAPS}",
        sample="output 'label' for ensemble 'chain' is not written",
    ),
    _wiring(
        rf"ensemble input '(?P<tensor>{_NAME})' for ensemble \S+ is not used",
        'no step reads the ensemble\'s input "{tensor}"',
        f"Make it the value of a step's input_map, or remove it. {_MAPS}",
        sample="ensemble input 'COUNTRY' for ensemble geo_risk' is not used",
    ),
    _wiring(
        rf"ensemble tensor '(?P<tensor>{_NAME})' is unused in ensemble",
        'the tensor "{tensor}" leads to no output of the ensemble',
        "Remove it from the output_map, or correct its name where it is read.",
        sample="ensemble tensor 'ids' is unused in ensemble 'chain'",
    ),
    _wiring(
        rf"ensemble tensor '(?P<tensor>{_NAME})' can appear in an output map only once|"
        rf"are mapped to the same ensemble tensor (?P<tensor_2>{_NAME})|"
        rf"input '?(?P<tensor_3>{_NAME})'? in model \S+ is mapped to multiple ensemble tensors",
        'two sources write "{tensor}"',
        "Give each output_map value a name of its own, and feed each input once.",
        sample="input mask in model encoder is mapped to multiple ensemble tensors",
    ),
    _wiring(
        r"must specify '(?P<field>\w+)' (?:in step (?P<number>\d+) of|for) ensemble",
        "the ensemble or its step {number} has no {field}",
        "Each step needs a model_name, a model_version, an input_map and an output_map.",
        sample="must specify 'output_map' in step 1 of ensemble 'no_out'",
    ),
    _wiring(
        r"receives inputs originated from different decoupled models",
        "a step, or the ensemble's outputs, mix tensors from two decoupled steps",
        "Let one decoupled step feed it, or join the streams in a Python model.",
        sample="in ensemble tts, step of model 'tts' receives inputs originated from different decoupled models",
    ),
    _step(
        rf"allows maximum batch size (?P<own>\d+), but it contains model (?P<step>{_NAME}) which only allows maximum "
        r"batch size to be (?P<limit>\d+)",
        'the ensemble\'s max_batch_size is {own}, and its step "{step}" takes only {limit}',
        "Lower the ensemble's to {limit}, or raise the step's.",
        sample="ensemble bulk_score allows maximum batch size 64, but it contains model risk_head which only allows "
        "maximum batch size to be 32",
    ),
    _step(
        rf"depends on '(?P<step>{_NAME})' whose required version (?P<version>-?\d+) is not loaded",
        'the ensemble asks for version {version} of "{step}", which isn\'t served',
        "Write model_version: -1 in that step, for the latest. Left out, it is 0.",
        sample="ensemble 'quote' depends on 'risk_head' whose required version 0 is not loaded.",
    ),
    _step(
        r"circular dependency between ensembles: (?P<chain>\S+(?: -> [^\s\"]+){1,20})",
        "ensembles contain each other: {chain}",
        "Remove the step that leads back.",
        sample="circular dependency between ensembles: ping -> ... -> pong -> ping",
    ),
    Rows("step-unavailable")(
        rf"depends on '(?P<step>{_NAME})' which (?:has no loaded version|is not valid)",
        "the ensemble's step \"{step}\" didn't load",
        "Mend that model first.",
        sample="ensemble 'top' depends on 'middle' which is not valid.",
    ),
    Rows("step-unavailable")(
        rf"contains models that are not available(?: or ambiguous)?: (?P<steps>{_NAME}(?:, {_NAME}){{0,30}})",
        "the ensemble's step {steps} isn't in the repository, or its config.pbtxt is refused",
        "Check model_name against the folder's name, and look for that model's own error earlier in the log.",
        sample="ensemble approve contains models that are not available or ambiguous: risk_model",
    ),
    Rows("config-backend")(
        r"ensemble scheduling (?:cannot|must) be set for|must have platform type 'ensemble'",
        "ensemble_scheduling and the platform disagree",
        'An ensemble has platform: "ensemble", its steps, and no backend.',
        sample="ensemble scheduling cannot be set for model 'as_backend' whose platform is not ensemble",
    ),
    Rows("config-scheduling")(
        r"(?P<field>instance group|optimization|model_warmup) (?:should|can) not be specified for ensemble",
        "an ensemble can't have {field} settings",
        "Move the instance_group, optimization or model_warmup to its steps' configs.",
        sample="instance group should not be specified for ensemble 'scaled_out'",
    ),
    Rows("model-failed")(
        r"unexpected deadlock, at least one output is not set",
        "a step of the ensemble didn't return an output that a later step or the ensemble needs",
        "Have each step return every output in its output_map, under that name, and send every input that a step "
        "waits for. If the request names only some outputs, try it with all.",
        cause="ensemble",
        sample="in ensemble 'chain', unexpected deadlock, at least one output is not set while no "
        "more ensemble steps can be made",
    ),
    Rows("model-failed")(
        r"Column (?P<tensor>\S+) not found in <class '\S*InferenceResponse'>",
        'an inner model of the Merlin ensemble failed or gave no "{tensor}", and the executor hid its error',
        "Look in the server's log for that step's own error, or send the request to the step alone.",
        cause="ensemble",
        sample="ValueError: Column item__values not found in <class 'c_python_backend_utils.InferenceResponse'>",
    ),
)
