"""Ensembles of random wiring, whose steps are small Python models, with one planted fault or none."""

from typing import NamedTuple

import numpy as np

# Each fault is a statement that runs just before the step builds its response.
FAULTS = {
    "raises": "raise ValueError('planted')",
    "returns an error": "return [pb_utils.InferenceResponse(error=pb_utils.TritonError('planted'))]",
    "type": "made = {name: array.astype(np.float64) for name, array in made.items()}",
    "shape": "made = {name: array[..., :2] for name, array in made.items()}",
    "rank": "made = {name: array[..., None] for name, array in made.items()}",
    "name": "made = {name.upper(): array for name, array in made.items()}",
    "rows": "made = {name: np.concatenate([array, array]) for name, array in made.items()}",
}
_CODE = """\
import json

import numpy as np
import triton_python_backend_utils as pb_utils


class TritonPythonModel:
    def execute(self, requests):
        (request,) = requests
        tensors = sorted(request.inputs(), key=lambda tensor: tensor.name())
        total = sum(tensor.as_numpy() * weight for weight, tensor in enumerate(tensors, 1))
        total = total + json.loads(request.parameters()).get("shift", 0)
        made = {{name: (total + {bias} + place).astype(np.float32) for place, name in enumerate({outputs})}}
        {fault}
        return [pb_utils.InferenceResponse([pb_utils.Tensor(name, array) for name, array in made.items()])]
"""


class Made(NamedTuple):
    name: str
    inputs: dict
    planted: str | None  # the step with the fault
    fault: str | None


def _tensors(side, names, optional=()):
    entries = (
        f'{side} {{ name: "{name}" data_type: TYPE_FP32 dims: [ 3 ] {"optional: true" * (name in optional)} }}\n'
        for name in names
    )
    return "".join(entries)


def _step_text(model, version, inputs, outputs):
    maps = [f'input_map {{ key: "{own}" value: "{shared}" }}' for own, shared in inputs.items()]
    maps += [f'output_map {{ key: "{own}" value: "{shared}" }}' for own, shared in outputs.items()]
    return f'  step {{ model_name: "{model}" model_version: {version} {" ".join(maps)} }}\n'


def _write_ensemble(folder, inputs, outputs, steps, limit, optional=()):
    (folder / "1").mkdir(parents=True)
    tensors = _tensors("input", inputs, optional) + _tensors("output", outputs)
    scheduling = f"ensemble_scheduling {{\n{''.join(steps)}}}\n"
    (folder / "config.pbtxt").write_text(f'platform: "ensemble"\nmax_batch_size: {limit}\n{tensors}{scheduling}')


def _write_step(folder, inputs, outputs, limit, versions, fault, random):
    """The ensemble calls version 1. Version 2 gives other values."""
    for version in range(1, versions + 1):
        (folder / str(version)).mkdir(parents=True)
        code = _CODE.format(bias=random.randrange(9) + version / 2, outputs=outputs, fault=fault)
        (folder / f"{version}/model.py").write_text(code)
    tensors = _tensors("input", inputs, ["spare"]) + _tensors("output", outputs)
    policy = "version_policy { all { } }\n"
    (folder / "config.pbtxt").write_text(f'backend: "python"\nmax_batch_size: {limit}\n{policy}{tensors}')


def write_random_ensemble(repository, name, fault, random):
    """It has branches and joins, and may have an inner ensemble, step versions and an optional input."""
    # Only an ensemble without a batch axis may have steps of both kinds.
    limit = 8 if fault == "rows" or random.random() < 0.6 else 0
    count = random.randint(2, 4)
    planted = random.randrange(count) if fault else None
    tensors, unread, steps = ["x"], ["x"], []
    for place in range(count):
        step = f"{name}_step{place}"
        sources = list(dict.fromkeys([random.choice(unread or tensors), random.choice(tensors)]))
        inputs = {f"in{at}": source for at, source in enumerate(sources)}
        if fault == "rows":
            inputs = {"in0": inputs["in0"]}  # NumPy would broadcast, or the step would fail, before the join is seen
        if place == 0:
            inputs["spare"] = "extra"
        outputs = {f"out{at}": f"t{place}_{at}" for at in range(random.randint(1, 2))}
        own_limit = limit or random.choice([0, 8])
        versions = random.choice([1, 1, 2])
        statement = FAULTS[fault] if place == planted else "pass"
        _write_step(repository / step, list(inputs), list(outputs), own_limit, versions, statement, random)

        text = _step_text(step, 1, inputs, outputs)
        if random.random() < 0.25:
            own = [{name: name for name in side} for side in (inputs, outputs)]
            inner = [_step_text(step, 1, *own)]
            _write_ensemble(repository / f"{step}_outer", list(inputs), list(outputs), inner, own_limit, ["spare"])
            text = _step_text(f"{step}_outer", -1, inputs, outputs)
        steps.append(text)
        unread = [each for each in unread if each not in inputs.values()] + list(outputs.values())
        tensors += outputs.values()

    random.shuffle(steps)
    _write_ensemble(repository / name, ["x", "extra"], unread, steps, limit, optional=["extra"])
    shape = (2, 3) if limit else (3,)
    given = ["x", "extra"][: random.randint(1, 2)]
    inputs = {each: np.reshape([random.random() for _ in range(np.prod(shape))], shape).astype("f4") for each in given}
    return Made(name, inputs, None if planted is None else f"{name}_step{planted}", fault)
