"""Disk and session health for machines that run coding agents."""

__version__ = "0.1.0"
