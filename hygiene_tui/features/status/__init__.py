"""`hygiene status`: a snapshot as text, JSON and metrics."""
