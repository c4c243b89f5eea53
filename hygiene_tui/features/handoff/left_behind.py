"""What is alive in a project: worktrees, servers, and files in use. This only reads."""

import os
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import psutil

from hygiene_tui.core.facts.runs import Run
from hygiene_tui.core.paths import relative, within
from hygiene_tui.core.tools.agents import AGENT_MARKERS, agent_of
from hygiene_tui.features.handoff.results import DELETION, SWAP_FILE, Finding, Severity
from hygiene_tui.system import host
from hygiene_tui.system.git import git_files
from hygiene_tui.system.processes import process_table, session_ties

WORKTREE = "worktree"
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


def worktrees_and_servers(folder: str, known: Collection[str], since: float) -> Iterator[Finding]:
    """Yield the worktrees made since then, and every server in those or in the project."""
    checkout, processes = git_files.checkout_around(folder), working_folders()
    worktrees = list(_new_worktrees(checkout, known, since, processes)) if checkout else []
    for path in worktrees:
        fix = f"merge its work, then run `git worktree remove {shlex.quote(path)}`"
        yield Finding(Severity.WARNING, WORKTREE, relative(path, folder), fix)
    yield from servers_in([folder, *worktrees], processes)


def _new_worktrees(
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


def servers_in(folders: Collection[str], processes: Mapping[int, str]) -> Iterator[Finding]:
    """Yield each process that listens on a port from one of the folders. The first is the project's."""
    project = next(iter(folders))
    for pid, cwd in processes.items():
        checkout = git_files.checkout_around(cwd) if any(within(cwd, it) for it in folders) else "/"
        # A worktree inside the project may be another session's.
        if checkout == "/" or (checkout and checkout not in folders and not within(project, checkout)):
            continue
        if (ports := process_table.listening_ports(pid)) and (process := process_table.identify(pid)):
            listening = ", ".join(f":{port}" for port in ports)
            fix = f"stop {process_table.name_of(pid)}, pid {pid}, listening on {listening}"
            where = "." if cwd == project else relative(cwd, project)
            yield Finding(
                Severity.WARNING, "server", where, fix, identity=f"{pid}@{process.started}", pid=pid
            )


def minding_uses(folder: str, findings: Sequence[Finding]) -> list[Finding]:
    """Return the findings, without the advice to remove anything that a process is using."""
    removable = {it for it in findings if it.severity is not Severity.INFO and not it.line and it.path != "."}
    if not removable:
        return list(findings)
    from hygiene_tui.system.processes.in_use import read_uses  # slow to import, and most turns find nothing

    uses = read_uses()

    def minded(finding: Finding) -> Finding:
        holds = uses.inside(os.path.join(folder, finding.path))
        if finding not in removable or finding.pid or finding.kind == DELETION or not (holds or uses.error):
            return finding
        why = f"it is {holds[0]}" if holds else uses.error
        if finding.kind == SWAP_FILE:
            return replace(finding, severity=Severity.INFO, detail=why)
        otherwise = "" if finding.kind == WORKTREE else ", or add it to .gitignore"
        return replace(finding, detail=f"{why}, so leave it for now{otherwise}")

    return list(map(minded, findings))


def is_of_session(pid: int, run: Run, runs: Sequence[Run]) -> bool | None:
    """Return whether the session started the process, or None if nothing tells. `runs` are all sessions."""
    process, variables = process_table.identify(pid), process_table.markers(pid, session_ties.SESSION_MARKERS)
    if process and run.session and (owner := session_ties.session_of(process, variables, runs)):
        return bool(owner.session and owner.session.id == run.session.id)
    agents = {it.wrapper.pid for it in runs if session_ties.has_agent(it)}
    with suppress(*process_table.PROCESS_ERRORS):
        if above := [it.pid for it in psutil.Process(pid).parents() if it.pid in agents or _is_agent(it.pid)]:
            return above[0] == run.wrapper.pid
    return False if variables else None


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
