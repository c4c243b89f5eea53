"""What filled a disk, who is doing it, and what would release it."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from hygiene_tui.core import words
from hygiene_tui.core.causes import culprit
from hygiene_tui.core.facts.space import Volume
from hygiene_tui.core.facts.usage import Cause, CauseKind, Measure
from hygiene_tui.core.paths import name_of
from hygiene_tui.core.snapshot import Snapshot
from hygiene_tui.core.units import MB
from hygiene_tui.engine.context import Context
from hygiene_tui.features.pointed_at.folders import why_never
from hygiene_tui.features.usage import usage_text
from hygiene_tui.system.classifier import LogPlace, has_log_name
from hygiene_tui.system.git.git_command import Git, GitError
from hygiene_tui.system.processes import process_table
from hygiene_tui.system.processes.folder_writers import NOT_WRITTEN, Writing, writing_to

_SECONDS = 5  # for git


@dataclass(frozen=True, slots=True)
class Triage:
    said: str  # the cause in one line
    cause: Cause | None = None
    writing: Writing = NOT_WRITTEN
    under: str = ""  # the session that the first writer belongs to
    about_git: tuple[str, ...] = ()
    deletable: str = ""  # the file or folder that a person could point at
    is_log: bool = False

    def without_writer(self) -> "Triage":
        return replace(self, writing=NOT_WRITTEN)

    @property
    def role(self) -> str:
        """What its processes do to the cause."""
        is_held = self.cause and self.cause.kind is CauseKind.DELETED and not self.cause.rate
        return "holder" if is_held else "writer"

    @property
    def size(self) -> int:
        """The bytes that lie at the cause, old and new."""
        return usage_text.size(self.cause) if self.cause else 0


def triage(context: Context, snapshot: Snapshot, volume: Volume) -> Triage:
    said = str(usage_text.cause(snapshot, volume, context.scope.places.home))
    it = culprit(snapshot.usage_of(volume), volume)
    if it is None or it.kind not in (CauseKind.FILE, CauseKind.FOLDER, CauseKind.DELETED):
        return Triage(said, it)
    if it.git_dir:
        return Triage(said, it, about_git=tuple(about_git(it.git_dir)))
    if it.kind is CauseKind.FOLDER:
        writing = writing_to(it.path, it.bytes, snapshot.now - it.node.newest)
    else:
        table = process_table.read_table()
        running = tuple(table.by_pid[pid] for pid, _ in it.processes if pid in table.by_pid)
        writing = Writing(running, is_certain=True)
    around = (
        f"{session.name} “{session.title}”" if session.title else session.name
        for session in snapshot.sessions
        if any(
            member.id == writer.id and member.depth
            for writer in writing.writers[:1]
            for member in session.members
        )
    )
    is_log = os.path.isfile(it.path) and has_log_name(name_of(it.path), LogPlace.LOGS_ROOT)
    # What has lain there for days is somebody's data, whatever its size.
    is_news = it.measure is Measure.GROWTH or it.node.fresh
    is_refused = os.path.isdir(it.path) and why_never(context, it.path)
    deletable = it.deletable if os.path.lexists(it.path) and is_news and not is_refused else ""
    return Triage(said, it, writing, next(around, ""), deletable=deletable, is_log=is_log and bool(deletable))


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
        counts = dict(line.split(": ", 1) for line in git.run("count-objects", "-v").splitlines())
        if (garbage := int(counts["size-garbage"]) * 1024) >= MB:
            yield f"{words.size(garbage)} is unfinished files that an interrupted git left among its objects."
            yield f"While no other git runs there, this frees them: {start} prune --expire=now"
            yield "It also loses every unreachable object, such as a dropped stash, for good."
        if max(unreachable, left, garbage) < MB:
            yield "All of it is history that a branch, a tag or an index needs, or is stored by LFS."
