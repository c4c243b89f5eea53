"""Widgets that take values and do no I/O."""
