"""Follow a request through a model's graph, without running it.

`walker.py` visits the nodes, and a table for each format says what an operation gives: `tensorflow/table.py` and
`onnx/plan.py`. An operation is one function from a `Step` to its outputs.

- It returns if it is sure to run on such inputs. If it may fail on values that aren't known, it calls `step.doubt()`.
- It raises `Failure` if it is sure to fail, even after the runtime's optimiser has rewritten the graph.
- It raises `UnknownError` if it can't tell.

`Trace.doubts` counts the operations that stopped a walk, which shows the ones worth adding. An operation touches NumPy
only after `step.can_compute`, because `describe` finds its facts by walking trial sizes without it (`survey.py`).

Add a layer that uses a new operation to `tests/support/random_tensorflow.py`, and compare with TensorFlow on more
models: `GRAPH_SEED=7 GRAPH_MODELS=100 python -m pytest -s tests/models/test_graph_tensorflow.py`.
"""
