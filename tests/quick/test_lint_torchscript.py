"""What the PyTorch backend asks of `forward`'s result, and of a sequence's names. The rules follow its source."""

import pytest

from tests.support.repositories import X, Y, lint_one, said, torchscript, write_model

CONFIG = f'backend: "pytorch"\nmax_batch_size: 4\n{X}{Y}'
INDEXED = CONFIG.replace('"x"', '"x__0"').replace('"y"', '"y__0"')
START = 'control_input {{ name: "{}" control {{ kind: CONTROL_SEQUENCE_START fp32_false_true: [0, 1] }} }}'


@pytest.mark.parametrize(
    ("returns", "works"),
    [
        ("Tensor", True),
        ("List[str]", True),
        ("Tuple[Tensor, List[str]]", True),
        ("__torch__.nets.Result", True),
        ("Dict[str, Tensor]", False),
        ("List[Tensor]", False),
        ("Tuple[Tensor, List[Tensor]]", False),
    ],
)
def test_what_forward_returns(returns, works, tmp_path):
    report = lint_one(write_model(tmp_path, "m", CONFIG, {"1/model.pt": torchscript("x: Tensor", returns=returns)}))
    assert report.ok == works and (returns in said(report)) != works


@pytest.mark.parametrize(
    ("config", "parameters", "plain"),
    [
        (INDEXED + "sequence_batching {}", "x: Tensor", None),
        (CONFIG + "sequence_batching {}", "x: Tensor", '"x", "y"'),
        (CONFIG + "sequence_batching {}", "x: Dict[str, Tensor]", 'unlike "y"'),
        (INDEXED + f"sequence_batching {{ {START.format('start__1')} }}", "x: Tensor, s: Tensor", None),
        (INDEXED + f"sequence_batching {{ {START.format('start')} }}", "x: Tensor, s: Tensor", '"start"'),
    ],
)
def test_a_sequences_names_need_an_index(config, parameters, plain, tmp_path):
    report = lint_one(write_model(tmp_path, "m", config, {"1/model.pt": torchscript(parameters)}))
    assert report.ok == (plain is None) and (plain or "") in said(report)
