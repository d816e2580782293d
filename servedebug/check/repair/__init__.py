"""`fix`: applies repairs, and checks again until nothing changes."""
