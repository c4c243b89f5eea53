"""`hygiene demo`."""
