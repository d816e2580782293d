"""Shell commands, which are parsed and never run."""
