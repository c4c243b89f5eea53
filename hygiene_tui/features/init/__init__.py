"""`hygiene init`."""
