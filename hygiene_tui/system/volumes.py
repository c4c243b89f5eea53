"""Read the mount table, and the size and free space of each filesystem."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache

from hygiene_tui.core.facts.mounts import Mount, Mounts
from hygiene_tui.core.facts.space import DfReading
from hygiene_tui.core.paths import join
from hygiene_tui.core.units import GB
from hygiene_tui.system import host

# Where `df` is right the moment that `unlink` returns.
_PROMPT = ("ext2", "ext3", "ext4", "tmpfs")
# WSL names the drive as the mount's source, in its options, or in a virtiofs tag.
_DRIVE_C = re.compile(r"^[Cc]:(?:\\134)? |[;,]path=[Cc]:\\?[;,]|^drvfsa?C\d+ ")
_PURGEABLE_HOLDS = 30  # seconds. A system service works it out, which is too slow for each refresh


def read_mounts() -> Mounts:
    found = mountinfo("self") if host.LINUX else []
    if not found:
        import psutil

        parts = psutil.disk_partitions(all=True)
        found = [Mount(part.mountpoint, part.fstype, f"{part.device} {part.mountpoint}") for part in parts]
    return Mounts({mount.path: mount for mount in found}, tuple(_firmlinks()))


def mountinfo(pid: int | str) -> list[Mount]:
    return parse_mounts(mount_table(pid))


def mount_table(pid: int | str) -> str:
    return host.read_text(f"/proc/{pid}/mountinfo", 10**8)


def parse_mounts(table: str) -> list[Mount]:
    found = []
    for line in table.split("\n")[:-1]:
        fields = line.split(" ")
        fstype, *origin = fields[fields.index("-", 6) + 1 :]
        is_windows = fields[3] == "/" and bool(_DRIVE_C.search(" ".join(origin)))
        found.append(Mount(_unescape(fields[4]), fstype, fields[2], _unescape(fields[3]), is_windows))
    return found


@cache
def windows_drive() -> str | None:
    """Return where WSL shows C:, which holds our virtual disk. A timer has none of WSL's variables."""
    return next((mount.path for mount in mountinfo("self") if mount.is_windows_drive), None)


def _unescape(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field)


def read_usage(mount: Mount) -> DfReading:
    """Return the mount's size, and its free and purgeable space. Raises OSError, also if it hangs."""
    usage = _read_df(mount)
    if mount.fstype != "apfs" or host.LINUX:
        return usage
    # What the system has just purged is free now, and must not count twice.
    moment = (time.monotonic() // _PURGEABLE_HOLDS, usage.free // GB)
    return replace(usage, purgeable=_purgeable(mount, moment))


@lru_cache(maxsize=16)
def _purgeable(mount: Mount, moment: object) -> int | None:
    """`moment` is there to key the cache."""
    from hygiene_tui.system import macos

    with suppress(OSError):
        capacity = host.call_with_timeout(
            lambda: macos.available_capacity(mount.path), f"purgeable {mount.path}"
        )
        usage = _read_df(mount)
        # With nobody logged in, the answer is 0 whatever the disk holds.
        if capacity is not None and (capacity > 0 or usage.free < GB):
            return min(max(0, capacity - usage.free), usage.used)
    return None


def _read_df(mount: Mount) -> DfReading:
    info = host.call_with_timeout(lambda: os.statvfs(mount.path), key=mount.path)
    unit = info.f_frsize
    used = (info.f_blocks - info.f_bfree) * unit
    return DfReading(
        mount=mount.path,
        fstype=mount.fstype,
        total=info.f_blocks * unit,
        used=used,
        free=info.f_bavail * unit,
        inodes=info.f_files,
        free_inodes=info.f_favail,
        is_windows_drive=mount.is_windows_drive,
    )


def settled_free(mount: Mount) -> int:
    """Return df's free bytes once deletions have taken effect, which is late on XFS and btrfs."""
    if mount.fstype not in _PROMPT:
        # btrfs returns what one transaction freed only when the next has closed.
        for _ in range(2 if mount.fstype == "btrfs" else 1):
            try:
                host.call_with_timeout(lambda: _sync(mount.path), seconds=60)
            except OSError:
                break
        # XFS frees deleted inodes in the background, and `syncfs` does not wait for that.
        readings = [_read_df(mount).free]
        while len(readings) < 100 and (len(readings) < 3 or readings[-1] > readings[-3]):
            time.sleep(0.03)
            readings.append(_read_df(mount).free)
    return _read_df(mount).free


def _sync(path: str) -> None:
    if not host.LINUX:
        os.sync()
        return
    fd = os.open(path, os.O_RDONLY)
    try:
        host.libc().syncfs(fd)
    finally:
        os.close(fd)


def _firmlinks() -> Iterator[tuple[str, str]]:
    """Return pairs of paths to one folder: macOS shows /Users and others on its data volume too."""
    for line in host.read_text("/usr/share/firmlinks").splitlines():
        path, _, on_volume = line.partition("\t")
        if on_volume:
            yield path, join("/System/Volumes/Data", on_volume)
