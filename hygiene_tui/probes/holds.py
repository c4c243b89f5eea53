"""Which processes hold which paths: in use, deleted but open, or being written."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import psutil

from hygiene_tui.core.errors import cause
from hygiene_tui.core.facts import Identity
from hygiene_tui.core.paths import relative, within
from hygiene_tui.core.uses import Use, Uses
from hygiene_tui.probes import processes, system, volumes
from hygiene_tui.probes.tally import BLOCK

_DELETED = " (deleted)"
_WORKING, _OPEN = "the working folder of", "open in"


@dataclass(frozen=True, slots=True)
class OpenFile:
    path: str
    identity: Identity
    pid: int
    size: int
    mtime: float
    writing: bool
    deleted: bool


def read_uses(thorough: bool = True) -> Uses:
    """Working folders alone are quick. Processes that we may not inspect are passed over."""
    try:
        ours = {os.getpid(), *(process.pid for process in psutil.Process().parents())}
        read = _linux_holds if system.LINUX else _portable_holds
        namespaces = {_link("self", "ns/mnt"), ""}
        found: list[Use] = []
        for pid in psutil.pids():
            holds = dict(read(pid, thorough))
            if system.LINUX and thorough and (namespace := _link(pid, "ns/mnt")) not in namespaces:
                namespaces.add(namespace)
                holds |= dict.fromkeys(_bound_elsewhere(pid), "mounted in a container or sandbox of")
            if holds and (name := processes.name_of(pid)) and not _is_probe(pid, name):
                found += (Use(path, pid, name, how, pid in ours) for path, how in holds.items())
    except (OSError, psutil.Error) as error:
        return Uses(error=f"the process list cannot be read ({cause(error)})")
    return Uses(found)


def refreshed(earlier: Uses) -> Uses:
    """Today's working folders, with the other holds of an earlier, thorough look."""
    quick = read_uses(thorough=False)
    alive = {use.pid for use in quick.every}
    kept = (use for use in earlier.every if use.pid in alive and use.how != _WORKING)
    return Uses(dict.fromkeys((*quick.every, *kept)), quick.error)


def _is_probe(pid: int, name: str) -> bool:
    return name.lower().startswith(("git", "python")) and bool(processes.markers(pid, [system.PROBE_MARKER]))


def _link(pid: int | str, name: str) -> str:
    try:
        return os.readlink(f"/proc/{pid}/{name}")
    except OSError:
        return ""


def _descriptors(pid: int) -> Iterator[tuple[str, str]]:
    with suppress(OSError):
        for fd in os.listdir(f"/proc/{pid}/fd"):
            yield fd, _link(pid, f"fd/{fd}")


def _linux_holds(pid: int, thorough: bool) -> Iterator[tuple[str, str]]:
    """Later holds replace earlier ones, so the most telling comes last."""
    cwd = _link(pid, "cwd")
    if not cwd:
        return
    if thorough:
        for line in system.read_text(f"/proc/{pid}/maps", 10**8).split("\n"):
            if (start := line.find("/")) > 0 and not line.endswith(_DELETED):
                yield line[start:].replace("\\012", "\n"), "mapped by"
        # Our own descriptors are the purge's locks.
        targets = [] if pid == os.getpid() else [target for _, target in _descriptors(pid)]
        yield from ((path, _OPEN) for path in targets if path.startswith("/") and not path.endswith(_DELETED))
        if sockets := {target[8:-1] for target in targets if target.startswith("socket:[")}:
            for line in system.read_text(f"/proc/{pid}/net/unix", 10**8).split("\n"):
                if (
                    len(fields := line.split(maxsplit=7)) == 8
                    and fields[6] in sockets
                    and fields[7][0] != "@"
                ):
                    yield os.path.normpath(os.path.join(cwd, fields[7])), "a socket of"
        yield from _started_as(system.read_text(f"/proc/{pid}/cmdline", 8192).split("\0"), cwd)
    if (program := _link(pid, "exe")) and not program.endswith(_DELETED):
        yield program, "the program of"
    if not cwd.endswith(_DELETED) or os.path.isdir(cwd):
        yield cwd, _WORKING


def _started_as(command: list[str], cwd: str) -> Iterator[tuple[str, str]]:
    """An interpreter closes its script, and a virtual environment's `python` is a link to elsewhere."""
    for word in [word for word in command if not word.startswith("-")][:2]:
        if "/" in word:
            yield os.path.normpath(os.path.join(cwd, word)), "run by"


def _bound_elsewhere(pid: int) -> Iterator[str]:
    """Our folders that another mount namespace has bound: its processes show other names for them."""
    ours = volumes.mountinfo("self")
    for theirs in set(volumes.mountinfo(pid)) - set(ours):
        for mount in ours:
            if (
                mount.device == theirs.device
                and theirs.source != mount.source
                and within(theirs.source, mount.source)
            ):
                yield os.path.join(mount.path, relative(theirs.source, mount.source))


def _portable_holds(pid: int, thorough: bool) -> Iterator[tuple[str, str]]:
    with suppress(psutil.Error):
        wanted = ["cwd", "exe", *(["open_files", "cmdline"] if thorough and pid != os.getpid() else [])]
        info = psutil.Process(pid).as_dict(wanted)
        yield from _started_as(info.get("cmdline") or [], info["cwd"] or "/")
        yield from ((file.path, _OPEN) for file in info.get("open_files") or ())
        yield from (
            (info[key], how) for key, how in (("exe", "the program of"), ("cwd", _WORKING)) if info[key]
        )


def open_files(wanted: Callable[[str], bool], pids: list[int] | None = None) -> list[OpenFile]:
    """Regular files that are open for writing, or deleted. `wanted` keeps us off mounts that may hang."""
    found = []
    for pid in psutil.pids() if pids is None else pids:
        for path, handle, writing in _handles(pid, wanted):
            with suppress(OSError):
                info = os.stat(handle)
                deleted = info.st_nlink == 0
                if stat.S_ISREG(info.st_mode) and (writing or deleted):
                    name = path.removesuffix(_DELETED) if deleted else path
                    identity, size = (info.st_dev, info.st_ino), info.st_blocks * BLOCK
                    found.append(OpenFile(name, identity, pid, size, info.st_mtime, writing, deleted))
    return found


def _handles(pid: int, wanted: Callable[[str], bool]) -> Iterator[tuple[str, str, bool]]:
    """Each open file's name, a path that reaches it, and whether it may be written."""
    with suppress(OSError, psutil.Error):
        if not system.LINUX:
            yield from (
                (file.path, file.path, True) for file in psutil.Process(pid).open_files() if wanted(file.path)
            )
            return
        for fd, path in _descriptors(pid):
            if path.startswith("/") and not path.startswith("/memfd:") and wanted(path):
                handle = f"/proc/{pid}/fd/{fd}"
                with suppress(OSError):
                    writing = bool(os.lstat(handle).st_mode & stat.S_IWUSR)
                    if writing or path.endswith(_DELETED):
                        yield path, handle, writing
