"""Triton's error texts, old and new, and those of its backends."""
