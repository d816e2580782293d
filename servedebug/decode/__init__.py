"""`decode`: a server's answer as named tensors."""
