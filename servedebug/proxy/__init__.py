"""Forwards traffic, and diagnoses it in another process."""
