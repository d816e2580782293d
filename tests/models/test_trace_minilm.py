"""A tokenizer, Xenova/all-MiniLM-L6-v2 and mean pooling, as an ensemble with --run."""

import numpy as np

import servedebug
from tools.embedding_pipeline import build

TEXTS = {"text": [["A cat sits on the mat."], ["A kitten lies on a rug."], ["Stocks fell."]]}


def test_the_pipeline_gives_embeddings_and_a_fault_is_laid_at_its_line(tmp_path):
    target = {"model": "embed", "spec": build(tmp_path / "models"), "run": True}
    trace = servedebug.trace(TEXTS, **target)
    assert trace.ok and not trace.all_findings
    assert [step.model for step in trace.steps] == ["tokenizer", "encoder", "pooling"]
    assert trace.steps[0].outputs[0].data[0].tolist() == [101, 1037, 4937, 7719, 2006, 1996, 13523, 1012, 102]
    cat, kitten, stocks = (row / np.linalg.norm(row) for row in trace.outputs[0].data)
    assert cat @ kitten > 0.5 > 0.2 > cat @ stocks

    code = tmp_path / "models/tokenizer/1/model.py"
    code.write_text(code.read_text().replace("(ids > 0).astype(np.int64)", "ids > 0"))
    trace = servedebug.trace(TEXTS, **target)
    (finding,) = trace.all_findings
    assert (trace.culprit, finding.tensor) == ("tokenizer", "mask")
    assert '"mask"' in code.read_text().splitlines()[finding.line - 1]
