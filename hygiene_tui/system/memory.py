"""Moved to `process_table`."""

from hygiene_tui.system.processes.process_table import memory_of_all as memory_of_all
