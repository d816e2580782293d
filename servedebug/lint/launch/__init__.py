"""Launch commands and compose files: what the server that they start would see."""
