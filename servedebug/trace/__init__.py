"""`trace`: call the steps of an ensemble one by one, and name the one at fault."""
