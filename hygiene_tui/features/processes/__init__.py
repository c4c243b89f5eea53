"""Pause, resume or stop one process that a person points at."""
