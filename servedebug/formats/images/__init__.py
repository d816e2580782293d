"""Image files, and their pixels as tensors."""
