"""`hygiene log` and `hygiene restore`: show the journal, and bring back what it lists."""
