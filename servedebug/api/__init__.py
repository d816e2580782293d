"""The functions behind the commands. The public ones are exported by `servedebug` itself."""
