"""Measure what holds the space in a git store: a repository's, or an agent's store of snapshots."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from hygiene_tui.core import words
from hygiene_tui.core.facts.usage import Cause, DiskScan
from hygiene_tui.core.paths import name_of, parent, upwards, within
from hygiene_tui.core.units import MB
from hygiene_tui.system.git.git_command import Git, GitError
from hygiene_tui.system.git.git_files import is_store

_SECONDS = 5  # for each question to git
_MOST_STORES, _MOST_NAMESPACES = 2, 4
_HISTORY = ("heads", "tags", "remotes", "notes", "stash", "replace", "bisect", "worktree", "rewritten")
_CHECKPOINT = re.compile(r"checkpoint|snapshot|(?<![a-z])turns?(?![a-z])", re.IGNORECASE)
_UNREACHABLE = "dropped stashes, and files that were staged and never committed"


@dataclass(frozen=True, slots=True)
class Holding:
    """A part of a store that is not the project's history."""

    size: int
    what: str  # follows its size, and "is"
    command: str = ""  # frees it; empty if only the tool that made it knows what would be lost
    loses: str = ""


def stores_of(cause: Cause, scan: DiskScan) -> list[str]:
    """Return the store that the cause lies in; or the biggest ones in it, if stores are most of it."""
    if around := next(filter(is_store, upwards(cause.path)), ""):
        return [around]
    inside = Counter(
        {
            parent(path): node.size
            for path, node in scan.totals.items()
            if name_of(path) == "objects" and within(path, cause.path) and is_store(parent(path))
        }
    )
    if cause.is_rest or 2 * inside.total() < cause.node.size:
        return []
    return [store for store, _ in inside.most_common(_MOST_STORES)]


def holdings(store: str) -> list[Holding] | None:
    """Return them, the biggest first; None if git cannot say."""
    with suppress(GitError, ValueError):
        found = _measure(Git(store, _SECONDS), words.command(("git", "-C", store.removesuffix("/.git"))))
        return sorted((part for part in found if part.size >= MB), key=lambda part: -part.size)
    return None


def _measure(git: Git, start: str) -> Iterator[Holding]:
    def reachable(*options: str) -> int:
        return int(git.run("rev-list", "--disk-usage", "--objects", *options, "--all", "--indexed-objects"))

    prune, refs = f"{start} gc --prune=now", git.run("for-each-ref", "--format=%(refname)").splitlines()
    listed = git.run("cat-file", "--batch-all-objects", "--unordered", "--batch-check=%(objectsize:disk)")
    with_reflogs = reachable("--reflog")
    unreachable = sum(map(int, listed.split())) - with_reflogs
    if refs or name_of(git.folder) == ".git":
        yield Holding(unreachable, "objects that no branch, index or reflog holds", prune, _UNREACHABLE)
    else:
        what = f"earlier snapshots in {name_of(git.folder)}, a store with no branch, such as an agent's"
        yield Holding(unreachable, what, prune, "the undo of every step but the last")
    yield Holding(
        with_reflogs - reachable(),
        "held only by reflogs",
        f"{start} reflog expire --expire-unreachable=now --all && {prune}",
        f"commits that were amended, reset or rebased away, all but the newest stash, {_UNREACHABLE}",
    )
    counts = dict(line.split(": ", 1) for line in git.run("count-objects", "-v").splitlines())
    yield Holding(
        int(counts["size-garbage"]) * 1024,
        "unfinished files that an interrupted git left among its objects",
        f"{start} prune --expire=now",
        _UNREACHABLE,
    )
    for prefix, count, are_checkpoints in _namespaces(refs):
        size = with_reflogs - reachable("--reflog", f"--exclude={prefix}/*")
        if are_checkpoints:
            listing = f"{start} for-each-ref --format='delete %(refname)' {words.command([prefix + '/'])}"
            command = f"{listing} | {start} update-ref --no-deref --stdin && {prune}"
            what = f"held only by {words.count(count, 'checkpoint')} under {prefix}"
            yield Holding(size, what, command, f"the agent's undo, {_UNREACHABLE}")
        else:
            maker = "`hygiene restore` needs" if prefix == "refs/hygiene" else "another tool made"
            yield Holding(size, f"held only by {words.count(count, 'ref')} under {prefix}, which {maker}")


def _namespaces(refs: list[str]) -> Iterator[tuple[str, int, bool]]:
    """Yield each prefix that git itself does not use, with its count, and whether all are checkpoints."""
    foreign = [ref for ref in refs if ref.count("/") > 1 and ref.split("/")[1] not in _HISTORY]
    counts = Counter("/".join(ref.split("/")[:2]) for ref in foreign)
    for prefix, count in counts.most_common(_MOST_NAMESPACES):
        own = [ref for ref in foreign if within(ref, prefix)]
        yield prefix, count, prefix != "refs/hygiene" and all(map(_CHECKPOINT.search, own))
