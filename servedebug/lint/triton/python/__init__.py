"""What can be told of a Python model from its source, which is parsed and never run."""
