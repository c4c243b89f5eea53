"""Let an agent's command through when its disk clearly has room, without loading the rest of hygiene.

This runs before each of an agent's commands, so it imports only `os`. It compares the free space with
the thresholds that `brake.py` cached for that disk.
"""

import os

_VERSION = "1"
consumed_input = b""  # what `has_room` read from stdin; the full hook needs it too


def has_room(flags: list[str]) -> bool:
    """Return whether the disk is above its low thresholds. False also means "unknown"."""
    global consumed_input
    try:
        while not os.isatty(0) and (piece := os.read(0, 1 << 16)):
            consumed_input += piece
        _, found, rest = consumed_input.partition(b'"cwd":')  # importing `json` would take longer
        folder = os.fsdecode(rest.split(b'"', 2)[1]) if found else "."
        with open(cache_file(folder), "rb") as file:
            config, key, low, inodes = os.fsdecode(file.read()).split("\0")
        disk = os.statvfs(folder)
        is_above = disk.f_bavail * disk.f_frsize >= int(low) and disk.f_favail >= int(inodes)
        return is_above and key == _cache_key(folder, config, flags)
    except (OSError, ValueError, IndexError):
        return False


def cache_file(folder: str) -> str:
    """Return the path of the cached thresholds for the folder's disk."""
    state = os.environ.get("XDG_STATE_HOME", "")
    state = state if state.startswith("/") else os.path.expanduser("~/.local/state")
    return f"{state}/hygiene/brake/{os.stat(folder).st_dev}"


def cache_entry(folder: str, config: str, flags: list[str], low: int, inodes: int) -> bytes:
    return os.fsencode("\0".join((config, _cache_key(folder, config, flags), str(low), str(inodes))))


def _cache_key(folder: str, config: str, flags: list[str]) -> str:
    """Return all that the thresholds depend on."""
    changed = os.stat(config).st_ctime_ns if os.path.exists(config) else 0
    return repr((_VERSION, changed, os.statvfs(folder).f_blocks, os.environ.get("XDG_CONFIG_HOME"), flags))
