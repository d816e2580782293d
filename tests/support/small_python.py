"""Python models of a few lines, and chains of them."""

import textwrap

import numpy as np

X = {"x": np.array([[1, 2], [3, 4]], np.float32)}
LINE = 7  # of the first statement that `write_model` is given


def write_model(repository, body, top="", config="", name="net"):
    """A model with the input x and the output y, whose `execute` runs `body` and then returns x."""
    folder = repository / name
    (folder / "1").mkdir(parents=True)
    tensors = 'input { name: "x" data_type: TYPE_FP32 dims: 2 } output { name: "y" data_type: TYPE_FP32 dims: 2 }'
    (folder / "config.pbtxt").write_text(f'backend: "python" max_batch_size: 4 {tensors} {config}')
    (folder / "1/model.py").write_text(
        f"import numpy as np, triton_python_backend_utils as pb_utils\n{top}\n\n"
        "class TritonPythonModel:\n    def execute(self, requests):\n"
        "        x = requests[0].inputs()[0].as_numpy()\n"
        f"{textwrap.indent(body, ' ' * 8)}\n"
        "        return [pb_utils.InferenceResponse([pb_utils.Tensor('y', x)])]\n"
    )
    return folder


def write_chain(repository, *bodies):
    """The ensemble "chain", of the steps s0, s1 and so on."""
    steps = ""
    for place, body in enumerate(bodies):
        write_model(repository, body, name=f"s{place}")
        source, result = f"t{place}" if place else "x", "y" if place == len(bodies) - 1 else f"t{place + 1}"
        maps = f'input_map {{ key: "x" value: "{source}" }} output_map {{ key: "y" value: "{result}" }}'
        steps += f'step {{ model_name: "s{place}" model_version: -1 {maps} }}\n'
    (repository / "chain/1").mkdir(parents=True)
    tensors = (repository / "s0/config.pbtxt").read_text().replace('backend: "python"', 'platform: "ensemble"')
    (repository / "chain/config.pbtxt").write_text(f"{tensors} ensemble_scheduling {{ {steps} }}")
    return repository
