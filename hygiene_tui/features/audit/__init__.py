"""`hygiene audit`."""
