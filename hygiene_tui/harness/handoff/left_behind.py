"""Find the worktrees and servers that were left in a project, and whose they are. This only reads."""

import os
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from hygiene_tui.core.facts.git import MergeStatus
from hygiene_tui.core.facts.processes import RUN_MARKER, SESSION_MARKER, Process
from hygiene_tui.core.facts.runs import AgentSession
from hygiene_tui.core.paths import relative, within
from hygiene_tui.core.policy.git_objections import changes
from hygiene_tui.core.policy.processes import owner_of
from hygiene_tui.core.tools.agents import AGENT_MARKERS, SESSION_VARIABLES
from hygiene_tui.harness.handoff.results import DELETION, SWAP_FILE, Finding, Severity
from hygiene_tui.system.git import git_files
from hygiene_tui.system.git.git_command import GitError
from hygiene_tui.system.processes import process_table

WORKTREE = "worktree"
_SESSION_IDS = (SESSION_MARKER, *SESSION_VARIABLES)
# Build tools start these by themselves, share them between sessions, and end them when idle.
_SHARED_DAEMONS = ("GradleDaemon", "KotlinCompileDaemon", "sccache", "bazel(", "adb", "watchman")


def worktrees_of(checkout: str) -> dict[str, str]:
    """Return the other linked worktrees of the checkout's repository that exist, with their git folders."""
    registered = git_files.registered_worktrees(git_files.git_dirs(checkout)[1])
    return {path: git_dir for path, git_dir in registered.items() if path != checkout and os.path.isdir(path)}


def working_folders() -> dict[int, str]:
    """Return the working folder of each process that we may inspect, apart from us and those above us."""
    ours = process_table.ourselves_and_ancestors()
    return {
        pid: folder
        for pid in process_table.all_pids()
        if pid not in ours and (folder := process_table.folder_of(pid))
    }


def worktrees_and_servers(folder: str, known: Collection[str], since: float) -> Iterator[Finding]:
    """Yield the worktrees made since then, and every server in those or in the project."""
    checkout, processes = git_files.checkout_around(folder), working_folders()
    worktrees = list(_new_worktrees(checkout, known, since, processes)) if checkout else []
    for path in worktrees:
        fix = f"{_before_removing(path, checkout or folder)} `git worktree remove {shlex.quote(path)}`"
        yield Finding(Severity.WARNING, WORKTREE, relative(path, folder), fix)
    yield from servers_in([folder, *worktrees], processes)


def _before_removing(worktree: str, checkout: str) -> str:
    """Return what is still to be done with its work, as the start of a sentence."""
    from hygiene_tui.system.git.checkouts import read_checkout  # slow to import, and most turns find none

    state = read_checkout(worktree).state
    if state.error:
        return "git cannot read it; save any work in it, then run"
    if state.commits.merge_status is MergeStatus.UNCHANGED:
        settled = "it has no commit of its own"
    elif state.commits.merge_status is MergeStatus.MERGED or _has_commit(checkout, state.commit):
        settled = "its commits are merged"
    else:
        return "merge its work, then run"
    if state.dirty:
        return f"{settled}, but it has changes ({changes(state)}); keep what you need, then run"
    return f"{settled}; run"


def _has_commit(checkout: str, commit: str) -> bool:
    """Return whether the branch that is being handed over has the commit, or a squash of it."""
    from hygiene_tui.system.git import merge_status
    from hygiene_tui.system.git.strict_git import StrictGit

    with suppress(GitError):
        git = StrictGit(checkout)
        tip = git.run("rev-parse", "--verify", "HEAD").strip()
        return bool(commit) and (
            not git.count(commit, "--not", tip) or merge_status.has_work_of(git, tip, commit)
        )
    return False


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
        occupied = any(within(cwd, path) and _is_at_work(pid) for pid, cwd in processes.items())
        with suppress(OSError):
            if not occupied and os.stat(f"{git_dir}/commondir").st_mtime >= since:
                yield path


def servers_in(folders: Collection[str], processes: Mapping[int, str]) -> Iterator[Finding]:
    """Yield each process that listens on a port from one of the folders. The first is the project's."""
    project = next(iter(folders))
    for pid, cwd in processes.items():
        if not any(within(cwd, folder) for folder in folders):
            continue
        checkout = git_files.checkout_around(cwd)
        if checkout and checkout not in folders and not within(project, checkout):
            continue  # a worktree inside the project may be another session's
        if (ports := process_table.listening_ports(pid)) and (process := process_table.identify(pid)):
            listening = ", ".join(f":{port}" for port in ports)
            fix = f"stop {process_table.name_of(pid)}, pid {pid}, listening on {listening}"
            where = "." if cwd == project else relative(cwd, project)
            yield Finding(
                Severity.WARNING, "server", where, fix, identity=f"{pid}@{process.started}", pid=pid
            )


def sparing_what_is_in_use(folder: str, findings: Sequence[Finding]) -> list[Finding]:
    """Return the findings, without the advice to remove anything that a process is using."""
    removable = {
        finding
        for finding in findings
        if finding.severity is not Severity.INFO and not finding.line and finding.path != "."
    }
    if not removable:
        return list(findings)
    from hygiene_tui.system.processes.in_use import read_uses  # slow to import, and most turns find nothing

    uses = read_uses()

    def with_safe_advice(finding: Finding) -> Finding:
        holds = uses.inside(os.path.join(folder, finding.path))
        if finding not in removable or finding.pid or finding.kind == DELETION or not (holds or uses.error):
            return finding
        why = f"it is {holds[0]}" if holds else uses.error
        if finding.kind == SWAP_FILE:
            return replace(finding, severity=Severity.INFO, detail=why)
        otherwise = "" if finding.kind == WORKTREE else ", or add it to .gitignore"
        return replace(finding, detail=f"{why}, so leave it for now{otherwise}")

    return list(map(with_safe_advice, findings))


def is_of_session(pid: int, run: AgentSession, runs: Sequence[AgentSession]) -> bool | None:
    """Return whether the session started the process, or None if nothing tells. `runs` are all sessions."""
    table = process_table.read_table()
    if not (process := table.by_pid.get(pid)):
        return False
    if owner := owner_of(table, process, runs):
        return owner.session_id == run.session_id
    agents = {session.wrapper for session in runs if table.has_agent(session)}
    for ancestor in table.ancestry(pid)[1:]:
        if ancestor.agent or ancestor.id in agents:
            return ancestor.id == run.wrapper
    return None if process.variables.keys().isdisjoint(_SESSION_IDS) else False


def is_left_by_a_session(pid: int, since: float) -> bool:
    """Return whether an agent or a run started the process since then, or it has lost its parent since."""
    table = process_table.read_table()
    if (
        not (process := table.by_pid.get(pid))
        or process_table.started_at(pid) < since
        or _serves_many(process)
    ):
        return False
    return _is_marked(process) or table.is_adopted(process)


def is_helper(pid: int) -> bool:
    """Return whether it is an agent, a shared build daemon, or what a person runs in another terminal."""
    return all(
        _serves_many(process) or (process.terminal and not _is_marked(process))
        for process in process_table.read_table([pid])
    )


def _is_marked(process: Process) -> bool:
    return not process.variables.keys().isdisjoint((RUN_MARKER, *AGENT_MARKERS))


def _serves_many(process: Process) -> bool:
    names = (word.rpartition("/")[2].rpartition(".")[2] for word in process.command)
    return bool(process.agent) or any(name.startswith(_SHARED_DAEMONS) for name in names)


def _is_at_work(pid: int) -> bool:
    """Return whether it is an agent, part of another run, or anything with a terminal."""
    return any(
        process.agent
        or process.terminal
        or process.variables.get(RUN_MARKER) not in (None, os.environ.get(RUN_MARKER))
        for process in process_table.read_table([pid])
    )
