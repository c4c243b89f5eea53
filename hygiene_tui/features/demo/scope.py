"""Give the demo a scope that reaches only its made-up home folder, which it sees as a disk of its own.

That folder is temporary. One that a killed demo has left is removed by the next.
"""

import fcntl
import glob
import os
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace

from hygiene_tui.actions.remove import parent_of, remove_all_but, remove_own_folder
from hygiene_tui.core.errors import HygieneError, cause
from hygiene_tui.core.facts.mounts import Mount, Mounts
from hygiene_tui.core.facts.space import DfReading
from hygiene_tui.core.units import BLOCK, GB
from hygiene_tui.engine.scope import Scope, read_scope
from hygiene_tui.features.demo.home import build
from hygiene_tui.features.demo.stand_ins import stand_ins
from hygiene_tui.system.machine import Machine
from hygiene_tui.system.processes.in_use import read_uses

_PREFIX = "hygiene-demo-"
_MARKER = ".hygiene-demo"  # its demo holds a lock on it, which the kernel drops however the demo ends


_DISK = 100_000  # in the units of the demo's files
# Any other variable could lead a preset or a cache out of the demo.
_KEPT = (
    "PATH",
    "TERM",
    "TMUX",
    "COLOR",
    "NO_COLOR",
    "TEXTUAL",
    "COLUMNS",
    "LINES",
    "LANG",
    "LC_",
    "TZ",
    "PYTHON",
)


class DemoMachine(Machine):
    """Offers only the demo's home folder, as a disk of `size` bytes that holds nothing else."""

    has_services = False

    def __init__(self, home: str, size: int) -> None:
        self.top, self._size = home, size
        self._disk = Mount(home, "ext4", device=home)  # a plain type: it shares no blocks, and frees at once

    def read_mounts(self) -> Mounts:
        return super().read_mounts().with_mount(self._disk)

    def read_df(self, mount: Mount) -> DfReading:
        if mount.path != self.top:
            return super().read_df(mount)
        used = min(self._size, _bytes_in(self.top))
        return DfReading(self.top, mount.fstype, self._size, used, self._size - used, label="simulated disk")

    def settled_free(self, mount: Mount) -> int:
        return self.read_df(mount).free


def _bytes_in(top: str) -> int:
    used = 0
    for folder, folders, files in os.walk(top):
        for name in (*folders, *files):
            with suppress(OSError):
                used += os.lstat(f"{folder}/{name}").st_blocks * BLOCK
    return used


@contextmanager
def demo_scope(config_file: str | None) -> Iterator[Scope]:
    """Build a home folder, and yield a scope that reaches nothing else. It is removed afterwards."""
    thresholds = read_scope((), config_file).config if config_file else None
    with ExitStack() as stack:
        for number in (signal.SIGTERM, signal.SIGHUP):
            handler = signal.signal(number, lambda received, _: sys.exit(128 + received))
            stack.callback(signal.signal, number, handler)
        try:
            home = stack.enter_context(demo_folder())
            stack.enter_context(_variables_for(home))
            room = os.statvfs(home)
            # Someone whose disk is nearly full gets a smaller demo.
            unit = 10_000 if room.f_bavail * room.f_frsize > 5 * GB else 1000
            build(home, unit)
        except OSError as error:
            raise HygieneError(
                f"cannot build the demo: {cause(error)}; set TMPDIR to a disk with room"
            ) from None
        scope = read_scope()
        if thresholds:
            scope = replace(
                scope, config=replace(scope.config, low=thresholds.low, critical=thresholds.critical)
            )
        scope = replace(
            scope, machine=DemoMachine(home, _DISK * unit), places=replace(scope.places, cwd=home)
        )
        with stand_ins(scope, unit):
            yield scope


@contextmanager
def _variables_for(home: str) -> Iterator[None]:
    environment = dict(os.environ)
    try:
        os.environ.clear()
        os.environ.update({name: value for name, value in environment.items() if name.startswith(_KEPT)})
        os.environ.update(HOME=home, TMPDIR=f"{home}/tmp", DOCKER_HOST=f"unix://{home}/no-engine")
        yield
    finally:
        os.environ.clear()
        os.environ.update(environment)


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
