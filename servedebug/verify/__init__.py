"""`test`: a smoke test of every model, or a folder of requests against their saved answers."""
