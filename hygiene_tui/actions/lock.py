"""One purge at a time. The kernel drops these locks when their holder dies."""

import fcntl
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from hygiene_tui.core.errors import PurgeRunning
from hygiene_tui.store.files import make_folder, open_private


@contextmanager
def purge_lock(state: str | None, folders: Iterable[str]) -> Iterator[None]:
    """Hold the state folder's lock and one on each folder. Raises PurgeRunning if any is taken.

    Locking a folder needs no free block, and it also holds against other users.
    """
    with ExitStack() as held:
        targets = [(folder, os.O_RDONLY | os.O_DIRECTORY) for folder in sorted(set(folders))]
        if state:
            with suppress(OSError):
                make_folder(state)
            targets.insert(0, (f"{state}/purge.lock", os.O_RDWR | os.O_CREAT))
        locked = set()
        for path, flags in targets:
            try:
                fd = open_private(path, flags)
                held.callback(os.close, fd)
                info = os.fstat(fd)
                if (info.st_dev, info.st_ino) not in locked:
                    fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    locked.add((info.st_dev, info.st_ino))
            except BlockingIOError:
                if flags & os.O_DIRECTORY:  # any program can lock a folder
                    holder = f"another program, or a purge, has locked {path}"
                else:
                    holder = f"another purge is running, and holds {path}"
                raise PurgeRunning(f"{holder}; try again when it has finished") from None
            except OSError:
                continue
        yield
