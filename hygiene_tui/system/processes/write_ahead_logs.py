"""Moved to `hygiene_tui.system.processes.writers`."""

from hygiene_tui.system.processes.writers import pinning_readers as pinning_readers
