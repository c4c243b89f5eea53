"""`hygiene run`, and the Python API's jobs."""
