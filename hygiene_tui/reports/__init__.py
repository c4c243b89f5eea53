"""Text and JSON for scans, plans and purges, built once for the commands and the dashboard."""
