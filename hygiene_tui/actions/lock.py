"""Allow one removal at a time, by `flock`. The kernel drops these locks when their holder dies."""

import fcntl
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from hygiene_tui.core.errors import PurgeRunning
from hygiene_tui.core.facts.walk import identity_of
from hygiene_tui.store.files import make_folder, open_private


class HeldLock:
    """What `purge_lock` yields. A caller that has the lock already shows this to `apply`."""


@contextmanager
def purge_lock(state: str | None, folders: Iterable[str]) -> Iterator[HeldLock]:
    """Hold the state folder's lock and one on each folder. Raises PurgeRunning if any is taken.

    The roots themselves are locked too, because a lock file cannot be made on a full disk. That also
    holds against other users.
    """
    with ExitStack() as held:
        targets = [(folder, os.O_RDONLY | os.O_DIRECTORY) for folder in sorted(set(folders))]
        if state:
            with suppress(OSError):
                make_folder(state)
            targets.insert(0, (f"{state}/purge.lock", os.O_RDWR | os.O_CREAT))
        locked = set()  # two paths may name one folder, and a second lock on it would fail
        for path, flags in targets:
            try:
                fd = open_private(path, flags)
                held.callback(os.close, fd)
                info = os.fstat(fd)
                if identity_of(info) not in locked:
                    fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    locked.add(identity_of(info))
            except BlockingIOError:
                if flags & os.O_DIRECTORY:  # any program can lock a folder
                    holder = f"another program, or a purge, has locked {path}"
                else:
                    holder = f"another purge is running, and holds {path}"
                raise PurgeRunning(f"{holder}; try again when it has finished") from None
            except OSError:
                continue  # it is gone, or its filesystem has no locks
        yield HeldLock()
