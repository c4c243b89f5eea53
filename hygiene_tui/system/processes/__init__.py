"""Who is running, and what they hold."""
