"""Decide which files in a tool's folder are proven: a reinstall or rebuild would give the same bytes.

A scan estimates this from stat data, and the recheck before a deletion hashes the files. The walk's helper
processes import this package, so it uses only the standard library.
"""
