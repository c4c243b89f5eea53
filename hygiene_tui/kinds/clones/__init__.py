"""Whole clones that a remote brings back, and that nobody works in."""
