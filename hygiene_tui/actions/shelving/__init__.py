"""Save a folder to a shelf, and bring folders back."""
