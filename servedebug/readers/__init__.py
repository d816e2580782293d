"""A user's file, turned into bytes or arrays."""
