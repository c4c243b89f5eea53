"""The only code that deletes a user's files or signals a user's processes."""
