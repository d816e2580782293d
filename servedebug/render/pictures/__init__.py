"""Tensors as one labelled PNG: `--picture`, and what a notebook shows."""
