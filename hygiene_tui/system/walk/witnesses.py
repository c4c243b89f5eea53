"""The few paths whose stat tells whether the tally of a folder still holds."""

import os
import stat
from collections.abc import Iterable
from dataclasses import dataclass, field


@dataclass(slots=True)
class Witnesses:
    paths: list[str] = field(default_factory=list)
    stamp: int = 0

    def note(self, path: str, info: os.stat_result) -> None:
        self.paths.append(path)
        self.stamp += stamp_of(info)

    def note_files(
        self, folder: str, entries: Iterable[tuple[str, os.stat_result]], least_links: int = 1
    ) -> None:
        for name, info in entries:
            if info.st_nlink >= least_links and not stat.S_ISDIR(info.st_mode):
                self.note(f"{folder}/{name}", info)

    def note_outside(self, paths: Iterable[str]) -> None:
        """Note files that may be absent. A folder is passed over, as any work there changes it."""
        for path in paths:
            try:
                if not stat.S_ISDIR((info := os.lstat(path)).st_mode):
                    self.note(path, info)
            except FileNotFoundError:
                self.paths.append(path)  # it adds to the stamp once it is there
            except OSError:
                pass

    def add(self, other: "Witnesses") -> None:
        self.paths += other.paths
        self.stamp += other.stamp


def stamp_of(info: os.stat_result) -> int:
    """Return a number for one state of a file. The ctime alone would miss a change within one clock tick."""
    return info.st_ctime_ns + info.st_mtime_ns + info.st_ino + info.st_nlink
