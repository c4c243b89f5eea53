"""Read where HEAD and the branches have been, and count the commits that only those reflogs hold."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from hygiene_tui.system.git import git_files
from hygiene_tui.system.git.strict_git import StrictGit
from hygiene_tui.system.host import read_text

_IN_FILE = re.compile(r"^([0-9a-f]+) ([0-9a-f]+) [^\t\n]*<([^\t\n]*)> (\d+) [-+]\d+\t?(.*)", re.MULTILINE)
_FROM_GIT = re.compile(r"^(\S+)@\{(\d+)\}\0([0-9a-f]+)\0(.*?)\0(.*)", re.MULTILINE)
# Git writes these words into a reflog untranslated.
_ADDS = re.compile(r"(?:commit(?: \((?:initial|merge|cherry-pick)\))?|cherry-pick|revert|am|merge [^:]*):")
_REBASE_STEP = re.compile(r"(?:rebase|pull)[^:]*\((\w+)\):")
_FOLDS = ("squash", "fixup")
_MOST_REBASES_CHECKED = 10


@dataclass(frozen=True, slots=True)
class ReflogEntry:
    """One move of HEAD or of a branch."""

    old: str  # empty for the first
    new: str
    email: str
    time: int
    message: str

    @property
    def rebase_step(self) -> str:
        return found[1] if (found := _REBASE_STEP.match(self.message)) else ""

    @property
    def is_rewrite(self) -> bool:
        """The new commit is a later draft of the old one."""
        amends = self.message.startswith("commit (amend):") or self.rebase_step in (*_FOLDS, "reword")
        return amends and self.old not in ("", self.new)

    @property
    def makes_commit(self) -> bool:
        return bool(_ADDS.match(self.message) or self.is_rewrite or self.rebase_step)

    @property
    def is_own_work(self) -> bool:
        """The new commit was written here, and did not merely arrive from another branch."""
        adds = _ADDS.match(self.message) and not self.message.startswith("merge ")
        return bool(adds or self.is_rewrite or self.rebase_step in ("pick", "continue"))


def of_head(git: StrictGit) -> list[ReflogEntry]:
    """Return HEAD's moves, oldest first."""
    if git_files.is_reftable(git.common_dir):
        return _ask(git, ["HEAD"])
    return read_file(f"{git.own_dir}/logs/HEAD")


def of_branches(git: StrictGit, refs: Collection[str]) -> list[ReflogEntry]:
    """Return the moves of those `refs/heads/...` that exist, oldest first for each."""
    if git_files.is_reftable(git.common_dir):
        return _ask(git, refs) if refs else []
    return [move for ref in refs for move in read_file(f"{git.common_dir}/logs/{ref}")]


def branches_visited(moves: Iterable[ReflogEntry]) -> set[str]:
    matches = (re.match(r"checkout: moving from (\S+) to ", move.message) for move in moves)
    return {f"refs/heads/{match[1]}" for match in matches if match and ".." not in match[1]}


def left_by(moves: Sequence[ReflogEntry]) -> set[str]:
    """Return the commits that were moved away from, other than by building on them or rewriting them."""
    left = set()
    for before, move in zip([None, *moves], moves, strict=False):
        gave_up_rebase = move.rebase_step == "abort" and before and before.rebase_step
        builds_on = _ADDS.match(move.message) or move.rebase_step in ("pick", "continue")
        if move.old and move.old != move.new and not (builds_on or gave_up_rebase):
            left.add(move.old)
    return left - {move.old for move in moves if move.is_rewrite}


def count_lost(git: StrictGit, left: set[str], moves: Sequence[ReflogEntry], saved: Sequence[str]) -> int:
    """Count the commits up to `left` that `saved` does not reach, and that no later commit replaces."""

    def lost(replaced: Iterable[str]) -> list[str]:
        return git.run("rev-list", "--ignore-missing", *left, "--not", *saved, *replaced, "--").split()

    drafts = {move.old for move in moves if move.is_rewrite}
    if not left or not (found := lost(drafts)):
        return 0
    rebases = [
        move for move in moves if move.rebase_step == "finish" and move.old != move.new and move.old in found
    ]
    rebases.sort(key=lambda move: -move.time)
    folds = sum(move.rebase_step in _FOLDS for move in moves)
    replaced = {rebase.old for rebase in rebases[:_MOST_REBASES_CHECKED] if _dropped(git, rebase) <= folds}
    replaced |= _committed_again(git, left.intersection(found) - replaced, moves)
    return len(lost(drafts | replaced) if replaced else found)


def _dropped(git: StrictGit, rebase: ReflogEntry) -> int:
    """Count the commits that did not come through. A rebased commit keeps its author and date."""
    both = f"{rebase.old}...{rebase.new}"
    lines = git.run("rev-list", "--left-right", "--no-merges", "--format=%m%at %ae", both, "--").splitlines()
    before, after = (Counter(line[1:] for line in lines if line.startswith(side)) for side in "<>")
    return (before - after).total()


def _committed_again(git: StrictGit, tips: set[str], moves: Sequence[ReflogEntry]) -> set[str]:
    """Return the tips whose very files a later commit has, as after a squash."""
    if not tips:
        return set()
    order = list(dict.fromkeys(commit for move in moves for commit in (move.old, move.new) if commit))
    listing = git.run("rev-list", "--no-walk", "--ignore-missing", "--format=%T", *order, "--")
    trees = dict(re.findall(r"commit (\w+)\n(\w+)", listing))
    latest = {trees[commit]: commit for commit in order if commit in trees}
    return {tip for tip in tips if tip in trees and latest[trees[tip]] != tip}


def read_file(file: str) -> list[ReflogEntry]:
    """Return the moves in one reflog file, oldest first; none if it is missing."""
    entries = _IN_FILE.findall(read_text(file, 10**8)) if os.path.isfile(file) else []
    return [
        ReflogEntry(old if old.strip("0") else "", new, email, int(time), message)
        for old, new, email, time, message in entries
        if new.strip("0")
    ]


def _ask(git: StrictGit, refs: Iterable[str]) -> list[ReflogEntry]:
    options = ("--no-show-signature", "--date=unix", "--format=%gD%x00%H%x00%ge%x00%gs")
    listing = git.run("log", "--walk-reflogs", "--ignore-missing", *options, *refs, "--")
    last: dict[str, str] = {}
    moves = []
    for ref, time, new, email, message in reversed(_FROM_GIT.findall(listing)):
        moves.append(ReflogEntry(last.get(ref, ""), new, email, int(time), message))
        last[ref] = new
    return moves
