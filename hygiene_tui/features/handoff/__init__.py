"""`hygiene handoff`."""
