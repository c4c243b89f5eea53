"""`hygiene preflight`."""
