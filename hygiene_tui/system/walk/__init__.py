"""Measure trees, and note what is in them."""
