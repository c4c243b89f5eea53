"""Which processes hold which paths."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import psutil

from hygiene_tui.core.errors import cause
from hygiene_tui.core.facts.mounts import Mount, Mounts
from hygiene_tui.core.facts.uses import ANY_ENVIRONMENT, Use, Uses, paths_in_arguments, programs_in_arguments
from hygiene_tui.core.paths import rebased, within
from hygiene_tui.core.tools.programs import SHELLS
from hygiene_tui.system import host, places, volumes
from hygiene_tui.system.path_aliases import PathAliases, folded
from hygiene_tui.system.processes import lsof, process_table
from hygiene_tui.system.processes.open_files import DELETED, OpenFile, OpenFiles, descriptors
from hygiene_tui.system.processes.process_table import PROCESS_ERRORS, answer_or

_WORKING, _OPEN, _MAPPED, _SOCKET = "the working folder of", "open in", "mapped by", "a socket of"
_PROGRAM, _RUN, _NAMED = "the program of", "run by", "named in the arguments of"
_BOUND = "mounted in a container or sandbox of"
_VARIABLES = {"PATH": "on the PATH of", "VIRTUAL_ENV": "the active environment of"}
_ONLY_WORDS = (_NAMED, *_VARIABLES.values())  # unless there is such a file
_HIDDEN = "perhaps active in the hidden variables of"
_WATCHER = "/hygiene_tui/system/watcher.py"  # which a dashboard holds open while it watches


@dataclass(slots=True)
class _Process:
    """What could be read of it."""

    pid: int
    name: str = ""
    cwd: str = ""
    program: str = ""
    command: list[str] = field(default_factory=list)
    files: list[tuple[str, str]] = field(default_factory=list)  # a path, and how it is held
    variables: dict[str, str] = field(default_factory=dict)  # those of `_VARIABLES`


def read_uses(thorough: bool = True) -> Uses:
    """Every hold, under each path that leads to it. Working folders and programs alone are quick.

    What we may not read of one process is passed over. If the whole look fails, `error` says why.
    """
    try:
        return host.call_with_timeout(
            partial(_read_uses, thorough), "uses", lsof.PATIENCE + 3 * host.PATIENCE
        )
    except PROCESS_ERRORS as error:
        return Uses(error=f"the process list cannot be read ({cause(error)})")


def _read_uses(thorough: bool) -> Uses:
    ours = process_table.ourselves_and_ancestors()
    if host.LINUX:
        table = [_from_proc(pid, thorough) for pid in psutil.pids()]
    else:
        table = _from_lsof() if thorough else [_from_psutil(pid, thorough) for pid in psutil.pids()]
    found = list(_uses(table, ours, _MountNamespaces() if host.LINUX and thorough else None))
    mounts = volumes.read_mounts()
    if thorough:
        found = list(_with_real_paths(found, PathAliases(mounts, places.private_folders())))
    if thorough and not host.LINUX:
        found += _hidden_scripts({process.pid for process in table if process.cwd})
    bound = [replace(use, path=path) for use in found for path in mounts.other_paths(use.path)]
    return Uses(dict.fromkeys((*found, *bound)))


def refreshed(earlier: Uses) -> Uses:
    """Today's working folders, with the other holds of an earlier, thorough look, and its error."""
    quick = read_uses(thorough=False)
    alive = {use.pid for use in quick.every}
    for pid in {use.pid for use in earlier.every} - alive:  # other users' processes show nothing quickly
        alive |= {pid} if process_table.identify(pid) else set()
    moved = {pid for pid, _ in _standing(quick) - _standing(earlier)}
    kept = (
        use for use in earlier.every if use.pid in alive and not (use.how == _WORKING and use.pid in moved)
    )
    return Uses(dict.fromkeys((*kept, *quick.every)), quick.error or earlier.error)


def open_files(wanted: Callable[[str], bool], pids: list[int] | None = None) -> list[OpenFile]:
    """Regular files that are open for writing, or deleted. `wanted` keeps us off mounts that may hang."""
    return OpenFiles(pids).look(wanted)


def _standing(uses: Uses) -> set[tuple[int, str]]:
    return {(use.pid, folded(use.path)) for use in uses.every if use.how == _WORKING}


def _uses(table: list[_Process], ours: set[int], views: "_MountNamespaces | None") -> Iterator[Use]:
    # A shell's subshell has the shell's command line.
    our_commands = [process.command for process in table if process.pid in ours]
    views_met = set()
    for process in table:
        pid = process.pid
        holds = dict(_holds(process, by_arguments=process.command not in our_commands))
        if views and (view := views.of(pid)):
            holds |= {own: how for path, how in holds.items() for own in view.our_paths(path)}
            if view not in views_met and pid not in ours:
                views_met.add(view)
                holds |= dict.fromkeys(view.bound, _BOUND)
        if holds and not _is_probe_or_gone(pid, name := process_table.name_of(pid) or process.name):
            yield from (Use(path, pid, name or "a process", how, pid in ours) for path, how in holds.items())


def _hidden_scripts(readable: set[int]) -> Iterator[Use]:
    """Yield a use for each script whose variables neither it nor any command under it shows."""
    table = process_table.read_table(readable)
    ours = {process.command for process in table.ancestry(table.us)}
    for process in table:
        has_script = process.launches or any(not word.startswith("-") for word in process.command[1:])
        # A loop that was typed at a prompt has no script, and shows only by its `sleep`.
        is_script = process.name == "sleep" or (process.name in SHELLS and has_script)
        if is_script and process.command not in ours and all(each.hidden for each in table.trees([process])):
            yield Use(ANY_ENVIRONMENT, process.pid, process.name, _HIDDEN)


def _holds(process: _Process, by_arguments: bool) -> Iterator[tuple[str, str]]:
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
    in_pipeline = set(
        filter(process_table.in_our_pipeline, {use.pid for use in uses if use.how in _ONLY_WORDS})
    )
    for use in uses:
        path = real[use.path]
        if use.how not in _ONLY_WORDS or (path and use.pid not in in_pipeline):
            yield use
            if path and path != use.path:
                yield replace(use, path=path)


def _is_probe_or_gone(pid: int, name: str) -> bool:
    """Whether it is a helper of ours, or may have been one: a process loses its marker as it ends."""
    if name and not name.lower().startswith(("git", "env", "python", "lsof")):
        return False
    if process_table.markers(pid, [host.PROBE_MARKER]):
        return True
    if host.LINUX:  # its memory, and with it the link to its program, goes before its working folder
        return not host.read_link(f"/proc/{pid}/exe") and not host.read_bytes(f"/proc/{pid}/cmdline", 1)
    status = answer_or(lambda: psutil.Process(pid).status(), "")  # a refusal is no sign of an end
    return status == psutil.STATUS_ZOMBIE or not psutil.pid_exists(pid)


def _from_proc(pid: int, thorough: bool) -> _Process:
    cwd, program = host.read_link(f"/proc/{pid}/cwd"), host.read_link(f"/proc/{pid}/exe")
    process = _Process(pid, cwd=cwd if _exists(cwd) else "", program=program if _exists(program) else "")
    if thorough:
        # Anyone may read another user's command line.
        process.command = host.read_text(f"/proc/{pid}/cmdline", 2**16).rstrip("\0").split("\0")
        process.files = list(_files_in_proc(pid)) if cwd else []
        process.variables = process_table.markers(pid, _VARIABLES) if cwd else {}
    return process


def _exists(link_target: str) -> bool:
    return not link_target.endswith(DELETED) or os.path.lexists(link_target)


def _files_in_proc(pid: int) -> Iterator[tuple[str, str]]:
    for line in host.read_text(f"/proc/{pid}/maps", 10**8).split("\n"):
        if (start := line.find("/")) > 0 and not line.endswith(DELETED):
            yield line[start:].replace("\\012", "\n"), _MAPPED
    targets = [target for _, target in descriptors(pid)]
    yield from ((path, _OPEN) for path in targets if _exists(path))
    if sockets := {target[8:-1] for target in targets if target.startswith("socket:[")}:
        for line in host.read_text(f"/proc/{pid}/net/unix", 10**8).split("\n"):
            if len(fields := line.split(maxsplit=7)) == 8 and fields[6] in sockets and fields[7][0] != "@":
                yield fields[7], _SOCKET


def _from_psutil(pid: int, thorough: bool) -> _Process:
    """Each question on its own: macOS refuses them one by one, in several ways."""
    found = _Process(pid, cwd=process_table.folder_of(pid))
    found.program = answer_or(lambda: psutil.Process(pid).exe(), "")
    if thorough:
        found.variables = process_table.markers(pid, _VARIABLES)
        found.command = answer_or(lambda: psutil.Process(pid).cmdline(), list[str]())
    return found


def _from_lsof() -> list[_Process]:
    entries = lsof.read_entries()
    table = {pid: _from_psutil(pid, thorough=True) for pid in psutil.pids()}
    for entry in entries:
        process = table.setdefault(entry.pid, _Process(entry.pid))
        process.name = entry.command
        if not entry.deleted and entry.descriptor != "rtd":
            process.files += _files_in_entry(entry)
            if entry.descriptor == "cwd" and entry.kind == "DIR" and entry.names:
                process.cwd = process.cwd or entry.names[0]
    return list(table.values())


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
    """The mount namespaces of other processes. Each is read once, so make a new one for each look."""

    def __init__(self) -> None:
        table = volumes.mount_table("self")
        self._ours = volumes.parse_mounts(table)
        self._by_table: dict[str, _NamespaceView | None] = {table: None, "": None}
        self._by_name: dict[str, _NamespaceView | None] = {host.read_link("/proc/self/ns/mnt"): None}

    def of(self, pid: int) -> _NamespaceView | None:
        """Return the process's view, or None if it is in our own namespace."""
        # Only root may read the name of another user's namespace, but anyone may read its mounts.
        name = host.read_link(f"/proc/{pid}/ns/mnt")
        if name and name in self._by_name:
            return self._by_name[name]
        table = volumes.mount_table(pid)
        if table not in self._by_table:
            self._by_table[table] = _NamespaceView(volumes.parse_mounts(table), self._ours)
        if table:
            self._by_name[name] = self._by_table[table]
        return self._by_table[table]
