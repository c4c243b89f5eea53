"""Moved to `features.explorer`."""

from hygiene_tui.features.explorer import disk_tile

__all__ = ["disk_tile"]
