"""The kinds of item, such as files or worktrees. `table.py` lists them, and `kind.py` is their interface."""
