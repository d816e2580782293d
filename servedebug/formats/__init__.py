"""Syntax alone, a folder a format. Nothing here knows a server or a model."""
