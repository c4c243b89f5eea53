"""Read the machine. Nothing here changes it."""
