"""`compare`: whether two answers agree, and if not, why."""
