"""`example`: a valid request to start from."""
