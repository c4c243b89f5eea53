"""Moved to `reports.documents` and `reports.purge_text`."""

from hygiene_tui.reports.documents import Json, estimate_json, log_json, measured_json, recipes_json
from hygiene_tui.reports.purge_text import entry_lines

__all__ = ["Json", "entry_lines", "estimate_json", "log_json", "measured_json", "recipes_json"]
