"""`check` and `fix`. A request flows one way: encode, judge, settle, then repair or send."""
