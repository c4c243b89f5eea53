"""Triage after a disk alert: what a person can do about each cause of a disk's growth."""
