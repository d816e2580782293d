"""A model on disk, in any of the forms that table.py lists."""
