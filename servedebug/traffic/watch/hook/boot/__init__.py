"""This folder goes on the PYTHONPATH of a watched command, so it holds nothing but `sitecustomize`."""
