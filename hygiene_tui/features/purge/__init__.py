"""`hygiene purge` and `hygiene log`: their text. `engine/apply.py` does the work."""
