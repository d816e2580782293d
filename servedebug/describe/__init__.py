"""`describe`: what a model takes and returns."""
