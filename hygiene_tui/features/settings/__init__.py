"""Roots and protection, changed from the dashboard."""
