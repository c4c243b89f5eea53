"""Delete or empty a file, or delete a folder, that a person points at."""
