"""Moved to `hygiene_tui.system.git.merge_status`."""

from hygiene_tui.system.git.merge_status import has_work_of as has_work_of
