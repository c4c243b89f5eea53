"""The only code that deletes, signals or runs anything."""
