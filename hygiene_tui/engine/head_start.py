"""Start the helpers of a scan while the rest of the program is still being imported."""

from hygiene_tui.system.walk.workers import start_early

__all__ = ["start_early"]
