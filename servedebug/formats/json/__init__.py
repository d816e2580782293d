"""JSON with the position of every value, and the almost-JSON that people write."""
