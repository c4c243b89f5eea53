"""The kinds of candidate, one folder each. `table.py` lists them, and `kind.py` is their interface."""
