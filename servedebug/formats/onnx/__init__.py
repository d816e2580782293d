"""ONNX files, read without their weights."""
