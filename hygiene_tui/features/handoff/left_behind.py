"""Worktrees and servers that a session made and did not take away. This only reads."""

import os
import shlex
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress

import psutil

from hygiene_tui.core.paths import relative, within
from hygiene_tui.core.tools.agents import AGENT_MARKERS, agent_of
from hygiene_tui.features.handoff.results import Finding, Severity
from hygiene_tui.system import host
from hygiene_tui.system.git import git_files
from hygiene_tui.system.processes import process_table

_MARKERS = (process_table.RUN_MARKER, *AGENT_MARKERS)
# Build tools start these by themselves, share them between sessions, and end them when idle.
_SHARED_DAEMONS = ("GradleDaemon", "KotlinCompileDaemon", "sccache", "bazel(", "adb", "watchman")


def worktrees_of(checkout: str) -> dict[str, str]:
    """Return the other linked worktrees of the checkout's repository that exist, with their git folders."""
    registered = git_files.registered_worktrees(git_files.git_dirs(checkout)[1])
    return {path: it for path, it in registered.items() if path != checkout and os.path.isdir(path)}


def working_folders() -> dict[int, str]:
    """Return the working folder of each process that we may inspect, apart from us and those above us."""
    ours = process_table.ourselves_and_ancestors()
    return {pid: folder for pid in psutil.pids() if pid not in ours and (folder := _working_folder(pid))}


def new_worktrees(
    checkout: str, known: Collection[str], since: float, processes: Mapping[int, str]
) -> Iterator[str]:
    """Yield the worktrees made since then, except those that are locked or that someone is working in."""
    own, common = git_files.git_dirs(checkout)
    for path, git_dir in worktrees_of(checkout).items():
        # Seen from a linked worktree, its siblings are as likely to be other sessions'.
        sibling = own != common and os.path.dirname(path) == os.path.dirname(checkout)
        if path in known or sibling or git_files.lock_reason(git_dir) is not None:
            continue
        occupied = any(within(it, path) and _is_at_work(pid) for pid, it in processes.items())
        with suppress(OSError):
            if not occupied and os.stat(f"{git_dir}/commondir").st_mtime >= since:
                yield path


def worktree_finding(path: str, folder: str) -> Finding:
    fix = f"merge its work, then run `git worktree remove {shlex.quote(path)}`"
    return Finding(Severity.WARNING, "worktree", relative(path, folder), fix)


def servers_in(folders: Collection[str], processes: Mapping[int, str]) -> Iterator[tuple[int, Finding]]:
    """Yield each process that listens on a port from one of the folders. The first is the project's."""
    project = next(iter(folders))
    for pid, cwd in processes.items():
        checkout = git_files.checkout_around(cwd) if any(within(cwd, it) for it in folders) else "/"
        # A worktree inside the project may be another session's.
        if checkout == "/" or (checkout and checkout not in folders and not within(project, checkout)):
            continue
        if (ports := process_table.listening_ports(pid)) and (process := process_table.identify(pid)):
            listening = ", ".join(f":{port}" for port in ports)
            finding = Finding(
                severity=Severity.WARNING,
                kind="server",
                path="." if cwd == project else relative(cwd, project),
                detail=f"stop {process_table.name_of(pid)}, pid {pid}, listening on {listening}",
                identity=f"{pid}@{process.started}",
            )
            yield pid, finding


def is_left_by_a_session(pid: int, since: float) -> bool:
    """Return whether an agent or a run started the process since then, or it has lost its parent since."""
    with suppress(*process_table.PROCESS_ERRORS):
        process = psutil.Process(pid)
        parent = process.ppid()
        if process.create_time() < since or _is_agent(pid) or _is_shared_daemon(process):
            return False
        if process_table.markers(pid, _MARKERS):
            return True
        return parent == 1 or process_table.name_of(parent) in process_table.ADOPTERS
    return False


def is_helper(pid: int) -> bool:
    """Return whether it is an agent, a shared build daemon, or what a person runs in another terminal."""
    with suppress(*process_table.PROCESS_ERRORS):
        process = psutil.Process(pid)
        by_hand = process.terminal() and not process_table.markers(pid, _MARKERS)
        return bool(by_hand) or _is_agent(pid) or _is_shared_daemon(process)
    return True


def _is_shared_daemon(process: psutil.Process) -> bool:
    names = (word.rpartition("/")[2].rpartition(".")[2] for word in process.cmdline())
    return any(name.startswith(_SHARED_DAEMONS) for name in names)


def _is_agent(pid: int) -> bool:
    with suppress(*process_table.PROCESS_ERRORS):
        process = psutil.Process(pid)
        return bool(agent_of(process.name(), process.cmdline(), process.exe()))
    return False


def _is_at_work(pid: int) -> bool:
    """Return whether it is an agent, part of another run, or anything with a terminal."""
    with suppress(*process_table.PROCESS_ERRORS):
        runs = set(process_table.markers(pid, [process_table.RUN_MARKER]).values())
        in_another_run = bool(runs - {os.environ.get(process_table.RUN_MARKER)})
        return in_another_run or _is_agent(pid) or bool(psutil.Process(pid).terminal())
    return False


def _working_folder(pid: int) -> str:
    if host.LINUX:
        return host.read_link(f"/proc/{pid}/cwd")
    with suppress(*process_table.PROCESS_ERRORS):
        return psutil.Process(pid).cwd()
    return ""
