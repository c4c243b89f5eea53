"""What can be told about a folder or a file from its name and its path alone."""
