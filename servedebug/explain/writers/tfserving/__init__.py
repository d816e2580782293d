"""TF Serving's error texts. Those of TensorFlow's ops are in ../tensorflow.py."""
