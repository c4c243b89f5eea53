"""The demo's temporary folder, and the removal of those that killed demos left."""

import fcntl
import glob
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from hygiene_tui.actions.remove import parent_of, remove_all_but, remove_own_folder
from hygiene_tui.system.processes.in_use import read_uses

_PREFIX = "hygiene-demo-"
_MARKER = ".hygiene-demo"  # its demo holds a lock on it, which the kernel drops however the demo ends


@contextmanager
def demo_folder() -> Iterator[str]:
    """Yield a new folder, and remove it afterwards. Raises OSError if it cannot be made."""
    temp = os.path.realpath(tempfile.gettempdir())
    for name in glob.glob(f"{_PREFIX}*", root_dir=temp):
        with suppress(OSError):
            _remove_if_abandoned(os.path.join(temp, name))
    folder = tempfile.mkdtemp(prefix=_PREFIX, dir=temp)
    try:
        marker = os.open(f"{folder}/{_MARKER}", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except OSError:
        remove_own_folder(folder)
        raise
    with open(marker, "wb", buffering=0) as file:
        try:
            # Where nothing can be locked the marker stays empty, so no other demo takes the folder.
            with suppress(OSError):
                fcntl.flock(file, fcntl.LOCK_EX)
                file.write(_signature(folder))
            yield folder
        finally:
            _remove(folder)


def _signature(folder: str) -> bytes:
    """Return what the folder's marker says. It fits no copy of the folder, nor one that was renamed."""
    return os.fsencode(f"{os.lstat(folder).st_ino} {folder}\n")


def _remove_if_abandoned(folder: str) -> None:
    """Remove it if a demo of this user made it, that demo has ended, and nothing uses it. Raises OSError."""
    if os.path.islink(folder) or os.lstat(folder).st_uid != os.geteuid():
        return
    # Over NFS an exclusive lock needs a file that is open for writing.
    marker = os.open(f"{folder}/{_MARKER}", os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        signature = _signature(folder)
        if os.read(marker, len(signature) + 1) != signature:
            return
        fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
        uses = read_uses()
        if not uses.error and all(use.pid == os.getpid() for use in uses.inside(folder)):
            _remove(folder)
    finally:
        os.close(marker)


def _remove(folder: str) -> None:
    """The marker goes last, so that the next demo can finish a removal that was cut short."""
    with parent_of(folder) as parent:
        remove_all_but(parent, folder, kept=[f"{folder}/{_MARKER}"], unentered=())
    remove_own_folder(folder)
