"""`send`: checks a request, sends it whole or in chunks, and reads the answer."""
