"""What happens to a request inside the model, found by following its graph or by running it."""
