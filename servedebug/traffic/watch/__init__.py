"""`watch`: run a client as it is, and explain each inference call at the line that made it."""
