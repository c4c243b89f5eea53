"""Scratch, temp folders, logs, a run's scratch, and what an interrupted purge left."""
