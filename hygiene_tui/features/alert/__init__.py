"""`hygiene alert`."""
