"""Moved."""

from hygiene_tui.core.policy.selection import with_budget as with_budget
