"""Triton's Python backend, without Triton.

This folder, `messages` and `channel` run in the model's own environment, which may have nothing but NumPy and Python
3.8. So they import nothing else of servedebug but `model_config`, and use no newer syntax outside annotations.
"""
