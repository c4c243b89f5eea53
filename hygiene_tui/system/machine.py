"""The machine as a command sees it: its disks, the folder that it may reach, and its system services.

Every `Scope` has one. It is the real machine, unless a subclass offers only a part of it.
"""

from hygiene_tui.core.facts.mounts import Mount, Mounts
from hygiene_tui.core.facts.space import DfReading
from hygiene_tui.core.objection import Code, Objection, keep
from hygiene_tui.core.paths import within
from hygiene_tui.system import volumes


class Machine:
    top = "/"  # nothing outside this folder is shown or removed, and no process that works outside it
    has_services = True  # container engines, schedulers, the kernel's pressure figures and WSL's host drive

    def read_mounts(self) -> Mounts:
        return volumes.read_mounts()

    def read_df(self, mount: Mount) -> DfReading:
        """Return the mount's size and free space. Raises OSError, also if it hangs."""
        return volumes.read_usage(mount)

    def settled_free(self, mount: Mount) -> int:
        """Return the mount's free bytes once deletions have taken effect. Raises OSError."""
        return volumes.settled_free(mount)

    def windows_drive(self) -> str | None:
        """Return where WSL shows C:, if this is WSL."""
        return volumes.windows_drive() if self.has_services else None

    @property
    def is_whole(self) -> bool:
        return self.top == "/"

    def reaches(self, path: str) -> bool:
        return self.is_whole or within(path, self.top)

    def objections_to(self, path: str) -> list[Objection]:
        """Return the objection to removing a path that is out of reach, if this one is."""
        if self.reaches(path):
            return []
        return [keep(Code.PROTECTED, f"it is outside {self.top}")]
