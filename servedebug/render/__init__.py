"""Results as text, JSON and GitHub annotations."""
