"""What filled a disk, who is doing it, and what would release it."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from hygiene_tui.core import words
from hygiene_tui.core.facts.processes import Process
from hygiene_tui.core.facts.space import Volume
from hygiene_tui.core.paths import name_of, parent
from hygiene_tui.core.rules import file_rules
from hygiene_tui.core.snapshot import Snapshot
from hygiene_tui.core.units import MB
from hygiene_tui.engine import surveys
from hygiene_tui.engine.context import Context
from hygiene_tui.features.usage import usage_text
from hygiene_tui.features.usage.culprit import Culprit, culprit, has_looked
from hygiene_tui.system.git.git_command import Git, GitError
from hygiene_tui.system.processes import process_table
from hygiene_tui.system.processes.folder_writers import writers_of

_SECONDS = 5  # for a look at the disk, and again for git


@dataclass(frozen=True, slots=True)
class Triage:
    said: str  # the cause in one line
    cause: Culprit | None = None
    writers: tuple[Process, ...] = ()
    under: str = ""  # the session that the first writer belongs to
    about_git: tuple[str, ...] = ()
    deletable: str = ""  # the file or folder that a person could point at
    is_log: bool = False

    @property
    def size(self) -> int:
        """The bytes that lie at the cause, old and new."""
        return (
            0
            if self.cause is None
            else self.cause.finding.branch.size
            if self.cause.finding
            else self.cause.size
        )


def triage(context: Context, snapshot: Snapshot, volume: Volume) -> Triage:
    """It looks at the disk again first, if the last look cannot have seen the cause."""
    if not has_looked(snapshot, volume):
        looked = surveys.surveyed(context, replace(snapshot, volumes=(volume,)), True, _SECONDS)
        snapshot = replace(looked, surveying=False)
    said, it = usage_text.cause(snapshot, volume, context.scope.places.home), culprit(snapshot, volume)
    if it is None or it.is_one_of_many:
        return Triage(said, it)
    if it.git_dir:
        return Triage(said, it, about_git=tuple(about_git(it.git_dir)))
    if os.path.isdir(it.path):
        writers = writers_of(it.path, it.size, (it.finding.seen if it.finding else snapshot.now) - it.newest)
    else:
        table, pids = (
            process_table.read_table(),
            (each.pid or 0 for each in snapshot.writers if each.path == it.path),
        )
        writers = [table.by_pid[pid] for pid in pids if pid in table.by_pid]
        if not os.path.lexists(it.path) and not writers:  # a group
            writers = writers_of(parent(it.path), it.size, snapshot.now - it.newest)
    around = (
        f"{session.name} “{session.title}”" if session.title else session.name
        for session in snapshot.sessions
        if any(
            member.id == writer.id and member.depth for writer in writers[:1] for member in session.members
        )
    )
    is_log = os.path.isfile(it.path) and file_rules.is_log(name_of(it.path))
    deletable = it.path if os.path.lexists(it.path) else ""
    return Triage(said, it, tuple(writers), next(around, ""), deletable=deletable, is_log=is_log)


def about_git(git_dir: str) -> Iterator[str]:
    """Yield how much of a repository's store nothing needs, what frees it, and what that loses."""
    with suppress(GitError, ValueError):
        git = Git(git_dir, _SECONDS)
        listed = git.run("cat-file", "--batch-all-objects", "--unordered", "--batch-check=%(objectsize:disk)")
        held = ("rev-list", "--disk-usage", "--objects", "--all", "--indexed-objects")
        by_refs, by_reflogs = int(git.run(*held)), int(git.run(*held, "--reflog"))
        start = words.command(("git", "-C", git_dir.removesuffix("/.git")))
        if (unreachable := sum(map(int, listed.split())) - by_reflogs) >= MB:
            yield f"{words.size(unreachable)} is unreachable objects: no branch, index or reflog holds them."
            yield f"While no other git runs there, this frees them: {start} gc --prune=now"
            yield "It loses dropped stashes, and files that were staged and never committed, for good."
        if (left := by_reflogs - by_refs) >= MB:
            expire = f"{start} reflog expire --expire-unreachable=now --all && {start} gc --prune=now"
            yield f"{words.size(left)} is held only by reflogs. This frees it: {expire}"
            yield "It loses commits that were amended, reset or rebased away, and all but the newest stash."
        if max(unreachable, left) < MB:
            yield "All of it is history that a branch, a tag or an index needs, or is stored by LFS."
