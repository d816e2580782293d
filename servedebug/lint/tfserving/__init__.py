"""What decides whether TF Serving loads a SavedModel, and can then serve it. The rules read files, and run nothing."""
