"""The old home of these names."""

from hygiene_tui.core.units import BLOCK
from hygiene_tui.system.walk.request import WalkRequest

__all__ = ["BLOCK", "WalkRequest"]
