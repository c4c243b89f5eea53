"""Open folders without following links, however long their paths."""

import os

from hygiene_tui.probes import system

FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
# Passing through a folder needs no right to list it.
_PASSAGE = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
_SAFE_LENGTH = 250  # characters, of up to four bytes; macOS allows 1,024 bytes


def open_folder(path: str) -> int:
    """For reading: only the last name is sure not to be a link."""
    if len(path) <= _SAFE_LENGTH or len(os.fsencode(path)) < 4 * _SAFE_LENGTH:
        return os.open(path, FOLDER)
    steps = [""]
    for name in path.split("/")[1:]:
        if steps[-1] and len(steps[-1]) + len(name) > _SAFE_LENGTH:
            steps.append("")
        steps[-1] += f"/{name}" if steps[-1] else name
    return _descend(steps)


def open_exactly(path: str) -> int:
    """For deleting: no name on the way may be a link."""
    return _descend([name for name in path.split("/") if name] or ["."])


def _descend(steps: list[str]) -> int:
    fd = os.open("/", _PASSAGE)
    for number, step in enumerate(steps, start=1):
        try:
            below = os.open(step, FOLDER if number == len(steps) else _PASSAGE, dir_fd=fd)
        finally:
            os.close(fd)
        fd = below
    return fd


def mount_id(fd: int) -> tuple[int, bytes]:
    """Differs across a mount point. A bind mount keeps its device number, so that alone is not enough."""
    device = os.fstat(fd).st_dev
    if not system.LINUX:
        return device, b""
    info = os.open(f"/proc/self/fdinfo/{fd}", os.O_RDONLY)
    try:
        return device, os.read(info, 256).partition(b"mnt_id:")[2].partition(b"\n")[0]
    finally:
        os.close(info)
