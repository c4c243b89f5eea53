"""Moved to `hygiene_tui.system.processes.agent_activity`."""

from hygiene_tui.system.processes.agent_activity import title_in as title_in
