"""Moved to `hygiene_tui.system.processes.writers`."""

from hygiene_tui.system.processes.writers import NOT_WRITTEN as NOT_WRITTEN
from hygiene_tui.system.processes.writers import Writing as Writing
from hygiene_tui.system.processes.writers import writing_to as writing_to
