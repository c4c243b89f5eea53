"""What names and places say about a folder or a file."""
