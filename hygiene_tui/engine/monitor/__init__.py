"""Keep a snapshot current for the dashboard."""
