"""`lint`: whether a model will load, and if not, why."""
