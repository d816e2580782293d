"""Answers as files that hold every value. `formats.py` has the table of them."""
