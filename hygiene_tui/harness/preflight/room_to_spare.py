"""The brake's first look. It runs before each of an agent's commands, so it imports nothing of ours.

`brake.py` notes a disk's thresholds. While that note holds and the disk is above them, it has room.
"""

import os

_VERSION = "1"
unread_input = b""  # what this took from stdin, for whoever answers next


def has_room(flags: list[str]) -> bool:
    """Return False on any doubt."""
    global unread_input
    try:
        while not os.isatty(0) and (piece := os.read(0, 1 << 16)):
            unread_input += piece
        _, found, rest = unread_input.partition(b'"cwd":')
        folder = os.fsdecode(rest.split(b'"', 2)[1]) if found else "."
        with open(note_file(folder), "rb") as file:
            config, key, low, inodes = os.fsdecode(file.read()).split("\0")
        disk = os.statvfs(folder)
        is_above = disk.f_bavail * disk.f_frsize >= int(low) and disk.f_favail >= int(inodes)
        return is_above and key == _key(folder, config, flags)
    except (OSError, ValueError, IndexError):
        return False


def note_file(folder: str) -> str:
    state = os.environ.get("XDG_STATE_HOME", "")
    state = state if state.startswith("/") else os.path.expanduser("~/.local/state")
    return f"{state}/hygiene/brake/{os.stat(folder).st_dev}"


def note(folder: str, config: str, flags: list[str], low: int, inodes: int) -> bytes:
    return os.fsencode("\0".join((config, _key(folder, config, flags), str(low), str(inodes))))


def _key(folder: str, config: str, flags: list[str]) -> str:
    """All that the thresholds depend on."""
    changed = os.stat(config).st_ctime_ns if os.path.exists(config) else 0
    return repr((_VERSION, changed, os.statvfs(folder).f_blocks, os.environ.get("XDG_CONFIG_HOME"), flags))
