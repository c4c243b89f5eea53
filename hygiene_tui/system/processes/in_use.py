"""Find the paths that running processes use, so that none is deleted, and tell when a lock is stale."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

from hygiene_tui.core.errors import cause
from hygiene_tui.core.facts.mounts import Mount, Mounts
from hygiene_tui.core.facts.processes import (
    ANY_ENVIRONMENT,
    Use,
    Uses,
    paths_in_arguments,
    programs_in_arguments,
)
from hygiene_tui.core.paths import rebased, within
from hygiene_tui.core.tools.programs import SHELLS
from hygiene_tui.core.units import MINUTE
from hygiene_tui.system import host, places, volumes
from hygiene_tui.system.path_aliases import PathAliases, folded
from hygiene_tui.system.processes import lsof, process_table
from hygiene_tui.system.processes.process_table import DELETED, PROCESS_ERRORS

# The ways to use a path, as they are shown before the name of the process.
_WORKING = "the working folder of"
_OPEN = "open in"
_MAPPED = "mapped by"
_SOCKET = "a socket of"
_PROGRAM = "the program of"
_RUN = "run by"
_NAMED = "named in the arguments of"
_BOUND = "mounted in a container or sandbox of"
_HIDDEN = "perhaps active in the hidden variables of"
_VARIABLES = {"PATH": "on the PATH of", "VIRTUAL_ENV": "the active environment of"}
_ONLY_WORDS = (_NAMED, *_VARIABLES.values())  # unless there is such a file

_MOST_ARGUMENT_BYTES = 2**16
_WATCHER = "/hygiene_tui/system/watcher.py"  # which a dashboard holds open while it watches

_PID_IN_LOCK = re.compile(r"""(?<![a-z])pid[\s"':=]{1,4}(\d{1,9})\b""", re.IGNORECASE)
_HOST_IN_LOCK = re.compile(r"""(?:\bhost(?:name)?[\s"':=]{1,4}|\d@|\d\)? on )([\w-]+)""", re.IGNORECASE)


@dataclass(slots=True)
class _HeldPaths:
    """All that names a path in one process, as far as it could be read."""

    pid: int
    name: str = ""  # only from lsof
    cwd: str = ""
    program: str = ""
    command: list[str] = field(default_factory=list)
    files: list[tuple[str, str]] = field(default_factory=list)  # a path, and how it is held
    variables: dict[str, str] = field(default_factory=dict)  # those of `_VARIABLES`


def read_uses(thorough: bool = True) -> Uses:
    """Return every use, under each path that leads to it; unless `thorough`, just folders and programs.

    What we may not read of one process is passed over. If the whole reading fails, `error` says why.
    """
    try:
        return host.call_with_timeout(
            partial(_read_uses, thorough), "uses", lsof.PATIENCE + 3 * host.PATIENCE
        )
    except PROCESS_ERRORS as error:
        return Uses(error=f"the process list cannot be read ({cause(error)})")


def refreshed(earlier: Uses) -> Uses:
    """Return the present working folders, with the other uses and the error of a thorough reading."""
    quick = read_uses(thorough=False)
    alive = {use.pid for use in quick.every}
    unseen = {use.pid for use in earlier.every} - alive  # other users' processes show nothing quickly
    alive.update(pid for pid in unseen if process_table.identify(pid))
    moved = {pid for pid, _ in _working_folders(quick) - _working_folders(earlier)}
    kept = (
        use for use in earlier.every if use.pid in alive and not (use.how == _WORKING and use.pid in moved)
    )
    return Uses(dict.fromkeys((*kept, *quick.every)), quick.error or earlier.error)


def _working_folders(uses: Uses) -> set[tuple[int, str]]:
    return {(use.pid, folded(use.path)) for use in uses.every if use.how == _WORKING}


def _read_uses(thorough: bool) -> Uses:
    ours = process_table.ourselves_and_ancestors()
    if thorough and not host.LINUX:
        processes = _held_paths_by_lsof()
    else:
        processes = [_held_paths(pid, thorough) for pid in process_table.all_pids()]
    uses = list(_uses(processes, ours, _MountNamespaces() if host.LINUX and thorough else None))
    mounts = volumes.read_mounts()
    if thorough:
        uses = list(_with_real_paths(uses, PathAliases(mounts, places.private_folders())))
    if thorough and not host.LINUX:
        uses += _hidden_scripts({process.pid for process in processes if process.cwd})
    by_bind_mount = [replace(use, path=path) for use in uses for path in mounts.other_paths(use.path)]
    return Uses(dict.fromkeys((*uses, *by_bind_mount)))


def _uses(processes: list[_HeldPaths], ours: set[int], views: "_MountNamespaces | None") -> Iterator[Use]:
    # A shell's subshell has the shell's command line.
    our_commands = [process.command for process in processes if process.pid in ours]
    views_met = set()
    for process in processes:
        pid = process.pid
        holds = dict(_holds(process, by_arguments=process.command not in our_commands))
        if views and (view := views.of(pid)):
            holds |= {own: how for path, how in holds.items() for own in view.our_paths(path)}
            if view not in views_met and pid not in ours:
                views_met.add(view)
                holds |= dict.fromkeys(view.bound, _BOUND)
        if not holds:
            continue
        name = process_table.name_of(pid) or process.name
        if not _may_be_our_helper(pid, name):
            yield from (Use(path, pid, name or "a process", how, pid in ours) for path, how in holds.items())


def _hidden_scripts(readable: set[int]) -> Iterator[Use]:
    """Yield a use for each script whose variables neither it nor any command under it shows."""
    table = process_table.read_table(readable)
    our_commands = {process.command for process in table.ancestry(table.us)}
    for process in table:
        # A loop that was typed at a prompt has no script, and shows only by its `sleep`.
        is_script = process.name == "sleep" or (process.name in SHELLS and process.has_script)
        if not is_script or process.command in our_commands:
            continue
        if all(member.hidden for member in table.trees([process])):
            yield Use(ANY_ENVIRONMENT, process.pid, process.name, _HIDDEN)


def _holds(process: _HeldPaths, by_arguments: bool) -> Iterator[tuple[str, str]]:
    """Yield each path that the process uses, and how. The most telling use comes last."""
    for name, how in _VARIABLES.items():
        folders = process.variables.get(name, "").split(":")
        yield from ((os.path.normpath(path), how) for path in folders if path.startswith("/"))
    if by_arguments:
        yield from ((path, _NAMED) for path in paths_in_arguments(process.command, process.cwd))
    yield from ((path, _RUN) for path in programs_in_arguments(process.command, process.cwd))
    for path, how in (*_without_watches(process.files), (process.program, _PROGRAM), (process.cwd, _WORKING)):
        # Our own descriptors are the purge's locks.
        if path.startswith("/") and not (how == _OPEN and process.pid == os.getpid()):
            yield path, how
        elif how == _SOCKET and process.cwd:
            yield os.path.normpath(os.path.join(process.cwd, path)), how


def _without_watches(files: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """Leave out a dashboard's open folders. FSEvents holds each watched folder, and all above it."""
    if not any(path.endswith(_WATCHER) for path, _ in files):
        return files
    return [(path, how) for path, how in files if how != _OPEN or not os.path.isdir(path)]


def _with_real_paths(uses: list[Use], aliases: PathAliases) -> Iterator[Use]:
    real = aliases.real(use.path for use in uses)
    only_naming = {use.pid for use in uses if use.how in _ONLY_WORDS}
    in_pipeline = {pid for pid in only_naming if process_table.in_our_pipeline(pid)}
    for use in uses:
        path = real[use.path]
        if use.how not in _ONLY_WORDS or (path and use.pid not in in_pipeline):
            yield use
            if path and path != use.path:
                yield replace(use, path=path)


def _may_be_our_helper(pid: int, name: str) -> bool:
    """Whether it is a helper of ours, or may have been one: a process loses its marker as it ends."""
    if name and not name.lower().startswith(("git", "env", "python", "lsof")):
        return False
    return bool(process_table.markers(pid, [host.PROBE_MARKER])) or process_table.is_ending(pid)


def _held_paths(pid: int, thorough: bool) -> _HeldPaths:
    cwd, program = process_table.raw_folder_of(pid), process_table.program_of(pid)
    held = _HeldPaths(pid, cwd=cwd if _exists(cwd) else "", program=program if _exists(program) else "")
    if thorough:
        held.command = process_table.arguments_of(pid, _MOST_ARGUMENT_BYTES)
        if not host.LINUX:
            held.variables = process_table.markers(pid, _VARIABLES)
        elif cwd:  # or else we may read nothing more of it
            held.files = list(_files_in_proc(pid))
            held.variables = process_table.markers(pid, _VARIABLES)
    return held


def _exists(link_target: str) -> bool:
    return not link_target.endswith(DELETED) or os.path.lexists(link_target)


def _files_in_proc(pid: int) -> Iterator[tuple[str, str]]:
    yield from ((path, _MAPPED) for path in process_table.mapped_files(pid))
    targets = [target for _, target in process_table.descriptors(pid)]
    yield from ((path, _OPEN) for path in targets if _exists(path))
    yield from ((path, _SOCKET) for path in process_table.socket_paths(pid, targets))


def _held_paths_by_lsof() -> list[_HeldPaths]:
    entries = lsof.read_entries()
    by_pid = {pid: _held_paths(pid, thorough=True) for pid in process_table.all_pids()}
    for entry in entries:
        held = by_pid.setdefault(entry.pid, _HeldPaths(entry.pid))
        held.name = entry.command
        if not entry.deleted and entry.descriptor != "rtd":
            held.files += _files_in_entry(entry)
            if entry.descriptor == "cwd" and entry.kind == "DIR" and entry.names:
                held.cwd = held.cwd or entry.names[0]
    return list(by_pid.values())


def _files_in_entry(entry: lsof.LsofEntry) -> Iterable[tuple[str, str]]:
    if entry.kind == "unix":
        # The others have no path: abstract, unnamed, or known by their peer's address.
        unnamed = ("@", "type=", "->", "socket")
        return ((name, _SOCKET) for name in entry.names if not name.startswith(unnamed))
    how = {"cwd": _WORKING, "txt": _MAPPED, "mem": _MAPPED}.get(entry.descriptor, _OPEN)
    return ((name, how) for name in entry.names)


class _NamespaceView:
    """The mounts of a container or a sandbox, which has other paths for our files. Linux only."""

    def __init__(self, theirs: list[Mount], ours: list[Mount]) -> None:
        self._theirs, self._ours = Mounts({mount.path: mount for mount in theirs}), ours
        self._added = set(theirs) - set(ours)
        # Our folders that it has bound. A whole filesystem says nothing about what is used in it.
        self.bound = [
            path for mount in self._added if mount.source != "/" for path in self._here(mount, mount.path)
        ]

    def our_paths(self, path: str) -> Iterator[str]:
        """Our other paths for what its processes call `path`."""
        if (mount := self._theirs.holding(path)) in self._added:
            yield from self._here(mount, path)

    def _here(self, mount: Mount, path: str) -> Iterator[str]:
        on_disk = rebased(path, mount.path, mount.source)
        for own in self._ours:
            if own.device == mount.device and within(on_disk, own.source):
                yield rebased(on_disk, own.source, own.path)


class _MountNamespaces:
    """The mount namespaces of other processes. Each is read once, so make a new one for each reading."""

    def __init__(self) -> None:
        table = volumes.mount_table("self")
        self._ours = volumes.parse_mounts(table)
        self._by_table: dict[str, _NamespaceView | None] = {table: None, "": None}
        self._by_name: dict[str, _NamespaceView | None] = {process_table.mount_namespace(os.getpid()): None}

    def of(self, pid: int) -> _NamespaceView | None:
        """Return the process's view, or None if it is in our own namespace."""
        # Only root may read the name of another user's namespace, but anyone may read its mounts.
        name = process_table.mount_namespace(pid)
        if name and name in self._by_name:
            return self._by_name[name]
        table = volumes.mount_table(pid)
        if table not in self._by_table:
            self._by_table[table] = _NamespaceView(volumes.parse_mounts(table), self._ours)
        if table:
            self._by_name[name] = self._by_table[table]
        return self._by_table[table]


def is_stale_lock(path: str) -> bool:
    """Whether the lock is this user's, names processes of this machine, and all of those have ended."""
    try:
        info = os.lstat(path)
    except OSError:
        return False
    text = host.read_text(path, 4096)
    this_host = os.uname().nodename.partition(".")[0].lower()
    if info.st_uid != os.geteuid() or any(name.lower() != this_host for name in _HOST_IN_LOCK.findall(text)):
        return False

    def has_ended(pid: int) -> bool:
        # A process that began after the lock was written has only been given the same number.
        return not process_table.identify(pid) or process_table.started_at(pid, 0) > info.st_mtime + MINUTE

    pids = [int(pid) for pid in _PID_IN_LOCK.findall(text)]
    return bool(pids) and all(map(has_ended, pids))
