"""Applies repairs, and checks again until nothing changes."""
