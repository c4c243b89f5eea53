"""`hygiene compare`."""
