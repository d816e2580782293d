"""`proxy`: forwards traffic, and hands each exchange to the process that diagnoses it."""
