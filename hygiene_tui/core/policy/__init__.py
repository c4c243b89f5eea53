"""The guards that every kind shares, and planning."""
