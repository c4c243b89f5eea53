"""Delete or empty one file that a person points at."""
