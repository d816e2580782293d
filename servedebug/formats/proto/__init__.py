"""Protobuf, in its binary and text forms."""
