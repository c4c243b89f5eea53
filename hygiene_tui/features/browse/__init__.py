"""Drilling down by size."""
