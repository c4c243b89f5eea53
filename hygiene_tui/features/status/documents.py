"""Moved to `reports.documents`."""

from hygiene_tui.reports.documents import purge, status

__all__ = ["purge", "status"]
