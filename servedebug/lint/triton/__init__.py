"""What decides whether Triton loads a model. The rules read files, and run nothing."""
