"""How to make a scratch folder again, as read from the folder itself."""
