"""What we know of each tool, as data. `table.py` derives every list from it."""
