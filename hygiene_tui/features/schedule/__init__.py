"""`hygiene schedule`."""
