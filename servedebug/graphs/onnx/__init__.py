"""ONNX's operations, as ONNX Runtime carries them out."""
