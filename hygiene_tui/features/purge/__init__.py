"""The text of `hygiene purge`. `engine/apply.py` does the work."""
