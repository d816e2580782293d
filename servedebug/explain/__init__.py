"""`explain`: an error text or a log, as cause and remedy."""
