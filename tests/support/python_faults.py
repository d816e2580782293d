"""Python models that are sound, or have one fault, with what `lint` should say of each."""

from tests.support.repositories import CONFIG, write_model

HEAD = "import json\nimport numpy as np\nimport triton_python_backend_utils as pb_utils\n"
EXECUTE = """
    def execute(self, requests):
        responses = []
        for request in requests:
            x = pb_utils.get_input_tensor_by_name(request, "x").as_numpy()
            responses.append(pb_utils.InferenceResponse([pb_utils.Tensor("y", x.astype(np.float32))]))
        return responses
"""
PARAMETER = CONFIG + 'parameters { key: "gain" value { string_value: "2.5" } }\n'
BATCHING = CONFIG + "dynamic_batching { }\n"


def model(top="", members="", execute=EXECUTE):
    return f"{HEAD}{top}\nclass TritonPythonModel:\n{members}{execute}"


def initialize(*lines, top=""):
    body = "".join(f"        {line}\n" for line in ("config = json.loads(args['model_config'])", *lines))
    return model(top, f"    def initialize(self, args):\n{body}")


def complete(*lines):
    body = "".join(f"        {line}\n" for line in lines)
    return model(members=f"    @staticmethod\n    def auto_complete_config(config):\n{body}")


def adding(side, name, data_type="TYPE_FP32", dims="[2]"):
    return f"config.add_{side}({{'name': '{name}', 'data_type': '{data_type}', 'dims': {dims}}})"


def changed(old, new):
    assert old in EXECUTE
    return model(execute=EXECUTE.replace(old, new))


SETTING = "def setting(config, key):\n    return config['parameters'][key]['string_value']\n"
CALL = "pb_utils.InferenceRequest(model_name='plain', inputs=[], requested_output_names=[])"
REGISTERING = "D = {}\ndef register(f):\n    D['k'] = f\n@register\ndef k(): pass"
# A name, the source, the outcome, and words of the only warning or error.
START_UPS = [
    ("plain", model(), "loads", None),
    ("parameter", initialize("self.gain = float(config['parameters']['gain']['string_value'])"), "loads", None),
    ("default", initialize("a = config['parameters'].get('no', {}).get('string_value', '1')"), "loads", None),
    ("guarded", initialize("if 'no' in config['parameters']:", "    a = config['parameters']['no']"), "loads", None),
    ("output_type", initialize("pb_utils.triton_string_to_numpy(config['output'][0]['data_type'])"), "loads", None),
    ("defaults", initialize("a = config['input'][0]['optional'], config['instance_group']"), "loads", None),
    ("own_function", initialize("setting(config, 'gain')", top=SETTING), "loads", None),
    ("helper", initialize("helper.scale(2)", top="import helper"), "loads", None),
    ("relative", model("from .helper import scale"), "loads", None),
    ("quoted", model("def f(a: 'pb_utils.Tensor'): pass"), "loads", None),
    ("lazy", "from __future__ import annotations\n" + model("def f(a: pb_utils.Tensor): pass"), "loads", None),
    ("logger", initialize("pb_utils.Logger.log_info(f'{args} up')"), "loads", None),
    ("completed", complete(adding("input", "z"), "config.set_max_batch_size(8)", "return config"), "loads", None),
    ("caught", initialize("try:", "    config['parameters']['no']", "except KeyError:", "    pass"), "uncertain", None),
    ("filled", initialize("config['parameters'].update(no=1)", "config['parameters']['no']"), "uncertain", None),
    (
        "aliased",
        initialize("a = config['parameters']", "dict.update(a, no=1)", "config['parameters']['no']"),
        "uncertain",
        None,
    ),
    ("host", initialize("if args['model_instance_kind'] == 'GPU':", "    raise ValueError"), "uncertain", None),
    ("optional_import", model("try:\n    import absent\nexcept ImportError:\n    absent = None"), "uncertain", None),
    ("registered", initialize("D['k']", top=REGISTERING), "uncertain", None),
    ("made_by_name", initialize("made", top="globals()['made'] = 1"), "uncertain", None),
    ("annotation", model("def f(a: list[pb_utils.Tensor]): pass"), "fails", "no Tensor while"),
    ("top_logger", model("log = pb_utils.Logger"), "fails", "no Logger while"),
    ("from_import", model("from triton_python_backend_utils import Tensor"), "fails", "no Tensor while"),
    ("absent_helper", model("from .other import scale"), "fails", "no other.py"),
    ("absent_in_helper", model("from helper import shift"), "fails", "defines no shift"),
    ("relative_path", initialize("open('helper.py')"), "uncertain", "working directory"),
    ("absent_parameter", initialize("config['parameters']['gian']"), "fails", 'Did you mean "gain"'),
    ("absent_in_function", initialize("setting(config, 'no')", top=SETTING), "fails", 'no key "no"'),
    ("absent_by_get", initialize("config['parameters'].get('no')['string_value']"), "fails", 'no key "no"'),
    ("absent_output", initialize("pb_utils.get_output_config_by_name(config, 'Y')['dims']"), "fails", 'output "Y"'),
    ("absent_scheduler", initialize("config['dynamic_batching']"), "fails", "dynamic_batching"),
    ("absent_argument", initialize("args['model_path']"), "fails", "model_path"),
    ("unparsed", initialize("args['model_config']['input']"), "fails", "json.loads"),
    ("not_a_number", initialize("int(config['parameters']['gain']['string_value'])"), "fails", "ValueError"),
    ("asserted", initialize("assert config['max_batch_size'] == 0"), "fails", "stops at"),
    ("undefined", initialize("os.getcwd()"), "fails", '"os" isn\'t defined'),
    ("beside_bls", initialize("os.getcwd()", top="def call(r): r.exec()"), "fails", '"os" isn\'t defined'),
    ("constructor", model(members="    def __init__(self, path): pass\n"), "fails", "__init__(self, path)"),
    ("no_args", model(members="    def initialize(self): pass\n"), "fails", "initialize(self, args)"),
    ("no_decorator", model(members="    def auto_complete_config(self, c): return c\n"), "fails", "@staticmethod"),
    ("no_return", complete("config.set_max_batch_size(8)"), "fails", "doesn't return"),
    ("other_type", complete(adding("input", "x", "TYPE_INT32"), "return config"), "fails", "TYPE_INT32"),
    ("other_dims", complete(adding("output", "y", dims="[-1]"), "return config"), "fails", "[-1]"),
    ("lower_limit", complete("config.set_max_batch_size(2)", "return config"), "fails", "max_batch_size 2"),
    ("stray_return", model("return"), "fails", "isn't valid Python"),
    ("bare_type", complete(adding("input", "z", "FP32"), "return config"), "uncertain", '"TYPE_FP32"'),
    ("unset", initialize("self.config['input']"), "fails", "attribute config"),
    ("set_by_name", initialize("setattr(self, 'gain', 1)", "self.gain"), "uncertain", None),
    ("key_as_attribute", initialize("args.model_name"), "fails", '["model_name"]'),
    ("load_for_loads", initialize("json.load(args['model_config'])"), "fails", "json.loads"),
    ("text_looked_up", initialize("pb_utils.get_input_config_by_name(args['model_config'], 'x')"), "fails", "Parse"),
    ("short_type", initialize("pb_utils.triton_string_to_numpy('FP32')"), "fails", "TYPE_FP32"),
    ("logs_a_dict", initialize("pb_utils.Logger.log_info(config)"), "fails", "takes text"),
    ("in_with", initialize("with open(config['parameters']['no']): pass"), "fails", 'no key "no"'),
    ("early_call", initialize(f"{CALL}.exec()"), "fails", "only in execute"),
    ("as_a_dict", complete("config['max_batch_size'] = 8", "return config"), "fails", "no dictionary"),
    ("no_such_setter", complete("config.set_batch_size(8)", "return config"), "fails", "set_max_batch_size"),
    ("edited", complete("config.as_dict()['max_batch_size'] = 8", "return config"), "loads", None),
    ("async_start", model(members="    async def initialize(self, args): pass\n"), "loads", "never runs"),
]


def write_start_up(root, name, source):
    return write_model(
        root, name, PARAMETER, {"1/model.py": source, "1/helper.py": "def scale(x):\n    return 2 * x\n"}
    )
