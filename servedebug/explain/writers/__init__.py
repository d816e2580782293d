"""The error texts that we know, a file or a folder for each program that writes them."""
