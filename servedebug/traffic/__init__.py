"""Explains a client's calls as they happen."""
