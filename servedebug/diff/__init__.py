"""`diff`: what changed between two models, and whether their clients break."""
