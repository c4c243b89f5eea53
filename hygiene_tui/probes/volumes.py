"""Mounts and free space."""

import os
import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from hygiene_tui.core.paths import PathSet, join, rebased, upwards
from hygiene_tui.core.space import Usage
from hygiene_tui.probes import system

# Where `df` is right the moment that `unlink` returns.
_PROMPT = ("ext2", "ext3", "ext4", "tmpfs")


@dataclass(frozen=True, slots=True)
class Mount:
    path: str
    fstype: str
    device: str
    source: str = "/"  # the folder of its filesystem that it shows


class Mounts:
    def __init__(self, by_path: Mapping[str, Mount]) -> None:
        self.by_path = by_path
        self.paths = PathSet(by_path)
        widest_last = sorted(
            by_path.values(), key=lambda mount: (len(mount.source), len(mount.path)), reverse=True
        )
        self._widest = {mount.device: mount for mount in widest_last}

    def holding(self, path: str) -> Mount:
        return self.by_path.get(self.paths.above(path) or "/") or Mount("/", "", "")

    def filesystem(self, path: str) -> Mount:
        """One mount for each filesystem, however often it is bound."""
        own = self.holding(path)
        return self._widest.get(own.device, own)

    def other_paths(self, path: str) -> list[str]:
        """The same file, through bind mounts."""
        if not self._twins:
            return []
        return [rebased(path, each, twin) for each in upwards(path) for twin in self._twins.get(each, ())]

    def shown_elsewhere(self, folder: str) -> list[tuple[str, str]]:
        """Pairs of the folder, or something in it, and another path to the same."""
        inside = (each for each in self._twinned.below(folder) if each != folder)
        return [
            *((folder, other) for other in self.other_paths(folder)),
            *((each, twin) for each in inside for twin in self._twins[each]),
        ]

    @cached_property
    def _twinned(self) -> PathSet:
        return PathSet(self._twins)

    @cached_property
    def _twins(self) -> dict[str, list[str]]:
        twins: dict[str, set[str]] = {}
        for one, other in (*self._binds(), *_firmlinks()):
            twins.setdefault(one, set()).add(other)
            twins.setdefault(other, set()).add(one)
        return {path: sorted(others) for path, others in twins.items()}

    def _binds(self) -> Iterator[tuple[str, str]]:
        """Each mount point, with where another mount shows the same folder."""
        showing: dict[tuple[str, str], list[Mount]] = {}
        for mount in self.by_path.values():
            showing.setdefault((mount.device, mount.source), []).append(mount)
        for mount in self.by_path.values():
            for folder in upwards(mount.source):
                for wider in showing.get((mount.device, folder), ()):
                    path = rebased(mount.source, folder, wider.path)
                    # Another filesystem may be mounted over it.
                    if path != mount.path and self.holding(path).device == mount.device:
                        yield mount.path, path


def _firmlinks() -> Iterator[tuple[str, str]]:
    """macOS shows /Users and others on its data volume too."""
    for line in system.read_text("/usr/share/firmlinks").splitlines():
        path, _, on_volume = line.partition("\t")
        if on_volume:
            yield path, join("/System/Volumes/Data", on_volume)


def read_mounts() -> Mounts:
    found = mountinfo("self") if system.LINUX else []
    if not found:
        import psutil

        parts = psutil.disk_partitions(all=True)
        found = [Mount(part.mountpoint, part.fstype, f"{part.device} {part.mountpoint}") for part in parts]
    return Mounts({mount.path: mount for mount in found})


def mountinfo(pid: int | str) -> list[Mount]:
    return parse_mounts(mount_table(pid))


def mount_table(pid: int | str) -> str:
    return system.read_text(f"/proc/{pid}/mountinfo", 10**8)


def parse_mounts(table: str) -> list[Mount]:
    found = []
    for line in table.split("\n")[:-1]:
        fields = line.split(" ")
        found.append(
            Mount(_unescape(fields[4]), fields[fields.index("-", 6) + 1], fields[2], _unescape(fields[3]))
        )
    return found


def _unescape(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field)


def read_usage(mount: Mount) -> Usage:
    """Raises OSError, also when the mount does not answer."""
    info = system.in_time(lambda: os.statvfs(mount.path), key=mount.path)
    unit = info.f_frsize
    used = (info.f_blocks - info.f_bfree) * unit
    return Usage(
        mount.path,
        mount.fstype,
        info.f_blocks * unit,
        used,
        info.f_bavail * unit,
        info.f_files,
        info.f_favail,
    )


def settled_free(mount: Mount) -> int:
    """XFS and btrfs give space back late unless they are told to finish."""
    if mount.fstype not in _PROMPT:
        # btrfs returns what one transaction freed only when the next has closed.
        for _ in range(2 if mount.fstype == "btrfs" else 1):
            try:
                system.in_time(lambda: _sync(mount.path), seconds=60)
            except OSError:
                break
        # XFS frees deleted inodes in the background, and `syncfs` does not wait for that.
        readings = [read_usage(mount).free]
        while len(readings) < 100 and (len(readings) < 3 or readings[-1] > readings[-3]):
            time.sleep(0.03)
            readings.append(read_usage(mount).free)
    return read_usage(mount).free


def _sync(path: str) -> None:
    if not system.LINUX:
        os.sync()
        return
    fd = os.open(path, os.O_RDONLY)
    try:
        system.libc().syncfs(fd)
    finally:
        os.close(fd)
