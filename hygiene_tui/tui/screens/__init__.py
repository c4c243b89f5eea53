"""The main screen, and a dialog for each feature."""
