"""click, a thin module a command."""
