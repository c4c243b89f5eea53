"""Save what would otherwise be lost with a run's scratch: commits, edits, and what its evidence links to."""

import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from hygiene_tui.actions.ownership import handing_over
from hygiene_tui.core import words
from hygiene_tui.core.errors import HygieneError, cause
from hygiene_tui.core.facts.runs import SHORTCUT_LINK, Pin, Run
from hygiene_tui.core.item import Item
from hygiene_tui.core.paths import parent, within
from hygiene_tui.core.saving import PINS as SHELF_PINS
from hygiene_tui.core.units import MB
from hygiene_tui.system.git import git_files, reflogs
from hygiene_tui.system.git.git_command import Git, GitError
from hygiene_tui.system.git.strict_git import StrictGit

PINS = "refs/hygiene/pinned"
# For `git rev-list`: leave out the commits that outlive the worktree anyway.
# HEAD is the main checkout's. A pin does not count, so that each run names the commits that it left.
_NOT_HELD_ELSEWHERE = (
    "--not",
    "HEAD",
    f"--exclude={PINS}/*",
    f"--exclude={SHELF_PINS}*",
    "--exclude=refs/stash",
    "--glob=refs/*",
)
_MOST_SAVED = 10 * MB
_STATUS = ("status", "--porcelain", "-z", "-uall", "--no-renames", "--ignore-submodules=all")


@dataclass(frozen=True, slots=True)
class Uncommitted:
    """Work that a checkout in a run's scratch held when it was deleted. Its fields are in the receipt."""

    checkout: str
    files: int | None  # changed, deleted or untracked; None if git could not tell
    saved: int = 0  # of those
    shelf: str | None = None


def uncommitted_text(work: Iterable[Uncommitted]) -> str:
    """Return one sentence on the work of one run, or nothing if there was none."""
    checkouts = list(work)
    if not checkouts:
        return ""
    files = sum(checkout.files or 0 for checkout in checkouts)
    saved = sum(checkout.saved for checkout in checkouts)
    where = words.some([checkout.checkout for checkout in checkouts])
    if files:
        text = f"uncommitted work in {where} went with the scratch"
    else:
        text = f"git could not tell whether {where} held uncommitted work"
    shelves = [checkout.shelf for checkout in checkouts if checkout.shelf]
    if not shelves:
        return f"{text}; it was not saved"
    return f"{text}; `hygiene restore {shelves[0]}` puts back {saved:,} of its {words.count(files, 'file')}"


class RunWorkSaver:
    """Saves commits and evidence, and lists them for a receipt. Raises HygieneError if scratch must stay."""

    def __init__(self, runs: Iterable[Run], expected_dirty: str = "") -> None:
        """`expected_dirty` is a checkout whose changes the caller has recorded itself."""
        self._expected_dirty = expected_dirty
        self._dirty: dict[str, list[Uncommitted]] = {}  # by the scratch that is about to go
        self.uncommitted: list[Uncommitted] = []
        self._runs = {run.scratch: run for run in runs}
        self.pins: dict[tuple[str, str], Pin] = {}  # by repository and commit
        self.repositories: set[str] = set()  # the git folders that had a worktree in what was deleted
        self.copied: list[str] = []  # links in evidence that now hold what they pointed at
        self.dangling: dict[str, str] = {}  # links that die with the scratch, and their targets

    def include(self, run: Run) -> None:
        self._runs[run.scratch] = run

    def uncommitted_files(self, scratch: str, checkouts: Iterable[str]) -> list[str]:
        """Note the dirty checkouts, and return the files to save: all, or the tracked ones, or none."""
        changes = {path: _changes_in(path) for path in sorted(checkouts) if path != self._expected_dirty}
        states = {path: state for changed in changes.values() if changed for path, state in changed.items()}
        chosen = _files_that_fit(states)
        self._dirty[scratch] = []
        for checkout, changed in changes.items():
            if changed is None:
                self._dirty[scratch].append(Uncommitted(checkout, files=None))
            elif changed:
                self._dirty[scratch].append(Uncommitted(checkout, len(changed), len(chosen & changed.keys())))
        return sorted(chosen)

    def after_deleting(self, scratch: str, shelf: str) -> str:
        """List the uncommitted work that went with the scratch. Return a note for the purge's report."""
        work = [
            replace(dirty, shelf=shelf) if shelf and dirty.saved else replace(dirty, saved=0)
            for dirty in self._dirty.pop(scratch, ())
        ]
        self.uncommitted += work
        return uncommitted_text(work)

    def before_deleting(self, item: Item) -> str:
        """Pin the item's commits and copy out its evidence. Return a note for the purge's report."""
        pins = [
            pin
            for git in item.worktrees
            if not within(git.common_dir, item.path)
            for pin in self.pin(git.path, git_files.git_dirs(git.path)[0], git.common_dir)
        ]
        notes = [f"pinned {pin.ref} in {pin.repository}" for pin in pins]
        if run := self._runs.get(item.path):
            self.keep_evidence(run)
            notes += (f"{link} now links to nothing" for link in self.dangling if within(link, run.folder))
        return "; ".join(notes)

    def pin(self, worktree: str, git_dir: str, common_dir: str) -> list[Pin]:
        """Give a ref to each line of commits that only this worktree holds."""
        if not os.path.isdir(git_dir):
            return []
        try:
            git = Git(common_dir)
            tips = [f"worktrees/{os.path.basename(git_dir)}/HEAD", *git_files.reflog(git_dir)[1]]
            if git_files.is_reftable(git_dir):
                tips += reflogs.left_by(reflogs.of_head(StrictGit(git_dir)))
            if git_files.has_own_refs(git_dir):
                own = ("refs/worktree", "refs/bisect", "refs/rewritten")
                tips += Git(git_dir).run("for-each-ref", "--format=%(objectname)", *own).split()
            listing = git.run("rev-list", "--ignore-missing", "--parents", *tips, *_NOT_HELD_ELSEWHERE, "--")
            rows = [line.split() for line in listing.splitlines()]  # a commit, and then its parents
            parents = {commit for row in rows for commit in row[1:]}
            heads = [row[0] for row in rows if row[0] not in parents]
            repository = common_dir.removesuffix("/.git")
            pins = [Pin(commit, f"{PINS}/{commit[:12]}", repository, worktree) for commit in heads]
            for pin in pins:
                with handing_over(common_dir):
                    git.run("update-ref", pin.ref, pin.commit, changes=True)
        except GitError as error:
            raise HygieneError(f"the commits of the worktree {worktree} cannot be saved: {error}") from None
        self.pins |= {(pin.repository, pin.commit): pin for pin in pins}
        self.repositories.add(common_dir)
        return pins

    def keep_evidence(self, run: Run) -> None:
        """Replace each link from evidence into scratch by what it points at."""
        copies: dict[str, str] = {}
        waiting = [(link, link) for link in _links_in(run.evidence)]
        while waiting:
            link, origin = waiting.pop()  # a copied link still means what it meant at its origin
            try:
                target = _target(origin, run)
                if link != origin or _passes_through(target, run.scratch):
                    waiting += self._detach_link(link, os.path.realpath(target), run.scratch, copies)
            except OSError as error:
                raise HygieneError(
                    f"the evidence {link} links into it, and cannot be copied: {cause(error)}"
                ) from None

    def _detach_link(
        self, link: str, real: str, scratch: str, copies: dict[str, str]
    ) -> list[tuple[str, str]]:
        """Make one link outlive the scratch.

        If a folder was copied, return its links, each with its origin.
        """
        if not within(real, scratch):
            _repoint(link, real)
        elif source := next((copy for copy in copies if within(real, copy)), None):
            _repoint(link, os.path.relpath(copies[source] + real[len(source) :], parent(link)))
        elif real == scratch or not (os.path.isdir(real) or os.path.isfile(real)):
            self.dangling[link] = real  # all of it is not evidence, and a socket cannot be
        else:
            _replace_with_copy(link, real)
            copies[real] = link
            self.copied.append(link)
            return [(inner, real + inner[len(link) :]) for inner in _links_in(link)]
        return []


def _files_that_fit(states: dict[str, str]) -> set[str]:
    """Return all the changed files if they are small enough together; else the tracked ones; else none."""
    sizes = {}
    for path in states:
        with suppress(OSError):
            info = os.lstat(path)
            if not stat.S_ISDIR(info.st_mode):  # a folder is a checkout of its own
                sizes[path] = info.st_size
    tracked = {path for path in sizes if states[path] != "??"}
    for choice in (set(sizes), tracked):
        if sum(sizes[path] for path in choice) < _MOST_SAVED:
            return choice
    return set()


def _changes_in(checkout: str) -> dict[str, str] | None:
    """Return git's two letters for each changed or untracked path, or None if git cannot tell."""
    try:
        return {
            f"{checkout}/{row[3:]}": row[:2] for row in StrictGit(checkout).run(*_STATUS).split("\0")[:-1]
        }
    except (GitError, OSError):
        return None


def _links_in(top: str) -> Iterator[str]:
    if os.path.islink(top):
        yield top
        return
    for folder, folders, files in os.walk(top):
        yield from filter(os.path.islink, (f"{folder}/{name}" for name in folders + files))


def _target(link: str, run: Run) -> str:
    """Return where the link points, with the run's shortcut replaced by the run's folder.

    The shortcut itself may be gone, since a restart empties /tmp.
    """
    target, short = os.path.join(parent(link), os.readlink(link)), f"{run.shortcut}/{SHORTCUT_LINK}"
    return run.folder + target[len(short) :] if run.shortcut and within(target, short) else target


def _passes_through(target: str, scratch: str) -> bool:
    while target.strip("/"):
        if within(os.path.realpath(target), scratch):
            return True
        target = os.path.dirname(target)
    return False


def _draft(link: str) -> str:
    return f"{parent(link)}/.hygiene-draft-{os.urandom(5).hex()}"


def _repoint(link: str, target: str) -> None:
    if os.readlink(link) != target:
        os.symlink(target, draft := _draft(link))
        os.replace(draft, link)


def _replace_with_copy(link: str, real: str) -> None:
    draft = _draft(link)
    try:
        if os.path.isdir(real):
            shutil.copytree(real, draft, symlinks=True, copy_function=_link_or_copy)
            os.unlink(link)  # a folder cannot be renamed over a link
        else:
            _link_or_copy(real, draft)
        os.replace(draft, link)
    except OSError:
        shutil.rmtree(draft, ignore_errors=True)
        with suppress(OSError):
            os.unlink(draft)
        raise


def _link_or_copy(source: str, copy: str) -> None:
    """Hard-link a regular file, which needs no free space; copy it if that fails."""
    if os.path.isfile(source):
        try:
            os.link(source, copy)
        except OSError:
            shutil.copy2(source, copy)
