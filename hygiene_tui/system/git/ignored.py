"""Moved to `hygiene_tui.system.git.checkouts`."""

from hygiene_tui.system.git.checkouts import with_ignored_measured as with_ignored_measured
