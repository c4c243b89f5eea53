"""One file a command. `cli/table.py` names them, and imports each when it is called."""
