"""The operator's jobs: set up, triage, delete one thing, shelve, restore, and run unattended."""
