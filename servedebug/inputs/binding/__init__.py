"""Gives data that has no request around it to a model's inputs."""
