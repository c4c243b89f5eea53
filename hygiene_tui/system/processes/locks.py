"""Moved to `hygiene_tui.system.processes.in_use`."""

from hygiene_tui.system.processes.in_use import is_stale_lock as is_stale_lock

is_stale = is_stale_lock
