"""The agent sessions that hooks record, and what they leave behind."""
