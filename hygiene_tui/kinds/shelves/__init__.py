"""Shelves that purges made, once they are old."""
