"""TF Serving's error texts. Those of TensorFlow's ops are among the common ones."""

from servedebug.explain.writers.tfserving import bodies, serving
from servedebug.explain.writers.tfserving.logs import load_failures

__all__ = ["PATTERNS", "load_failures"]

PATTERNS = (*bodies.PATTERNS, *serving.PATTERNS)
