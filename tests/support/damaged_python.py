"""Sound Python models, and seeded slips in their code."""

import ast
import copy
import shutil

from tests.support.servers import FIXTURES

MODELS, REQUESTS = FIXTURES / "python/models", FIXTURES / "python/requests"
SOUND = sorted(path.name for path in MODELS.iterdir())

# What becomes of an expression, which stands for the underscore.
_WRAPPED = (
    "None", "[_]", "(_,)", "_[0]", "str(_)", "_.tolist()", "_.squeeze()", "_[:0]", "_.T", "[_, _]", "_ * 2", "_[None]",
    "_.astype('float64')", "_.astype('float16')", "_.astype(object)", "_.astype(str)", "_.astype('S')", "_ > 1",
)  # fmt: skip
_STATEMENTS = (
    "return",
    "return []",
    "raise SystemExit(3)",
    "raise ValueError()",
    "import absent_package",
    "open('labels.txt')",
    "pb_utils.Logger.log_info('here')",
    "pb_utils.Logger.log_info(1)",
    "pb_utils.get_model_dir()",
    "pb_utils.InferenceRequest(model_name='absent', inputs=[], requested_output_names=[]).exec().error().message()",
    "return [pb_utils.InferenceResponse(error=pb_utils.TritonError('no', pb_utils.TritonError.NOT_FOUND))]",
    "return [pb_utils.InferenceResponse(error='no')]",
)


def _bodies(tree):
    return [node.body for node in ast.walk(tree) if isinstance(getattr(node, "body", None), list)]


def _drop_statement(tree, random):
    body = random.choice(_bodies(tree))
    body[random.randrange(len(body))] = ast.Pass()


def _add_statement(tree, random):
    body = random.choice(_bodies(tree))
    body.insert(random.randrange(len(body) + 1), ast.parse(random.choice(_STATEMENTS)).body[0])


def _change_constant(tree, random):
    node = random.choice([node for node in ast.walk(tree) if isinstance(node, ast.Constant)])
    if isinstance(node.value, str):
        node.value = random.choice([node.value.upper(), node.value.removeprefix("TYPE_") or "a", node.value + "s", ""])
    else:
        node.value = random.choice([0, 1, 3, "1"])


def _wrap_value(tree, random):
    """An argument, or what is returned or assigned."""
    places = [(node.args, at) for node in ast.walk(tree) if isinstance(node, ast.Call) for at in range(len(node.args))]
    places += [
        (vars(node), "value") for node in ast.walk(tree) if isinstance(node, ast.Return | ast.Assign | ast.keyword)
    ]
    holder, key = random.choice(places)
    _wrap(holder, key, random)


def _wrap_tensor(tree, random):
    calls = [
        node for node in ast.walk(tree) if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("Tensor")
    ]
    _wrap(random.choice(calls).args, 1, random)


def _wrap(holder, key, random):
    before, _, after = random.choice(_WRAPPED).partition("_")
    inner = f"({ast.unparse(holder[key])})"
    holder[key] = ast.parse(before + (inner + after.replace("_]", f"{inner}]") if _ else "")).body[0].value


def _change_function(tree, random):
    function = random.choice([node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)] or [None])
    change = random.randrange(4)
    if function is None or change == 0:
        next(node for node in tree.body if isinstance(node, ast.ClassDef)).name += "s"
    elif change == 1:
        function.name += "s"
    elif change == 2:
        function.args.args.pop()
    else:
        function.returns = ast.parse("pb_utils.Tensor").body[0].value


_DAMAGES = (
    _drop_statement,
    _add_statement,
    _change_constant,
    _change_constant,
    _wrap_value,
    _wrap_tensor,
    _change_function,
)


def write_damaged(repository, name, base, random):
    """A copy of a sound model, with one slip in its model.py. Returns the new source."""
    path = shutil.copytree(MODELS / base, repository / name) / "1/model.py"
    sound = ast.parse(path.read_text())
    while True:
        tree = copy.deepcopy(sound)
        random.choice(_DAMAGES)(tree, random)
        source = ast.unparse(ast.fix_missing_locations(tree))
        if source != ast.unparse(sound):
            path.write_text(source + "\n")
            return source
