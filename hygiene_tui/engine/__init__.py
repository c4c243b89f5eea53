"""Scan the roots, plan a removal, and apply it. The commands and the dashboard both go through here."""
