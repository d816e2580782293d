"""The texts that we know, a file for each of those who write them."""
