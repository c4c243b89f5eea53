"""Measure what holds the space in a git store: a repository's, or an agent's store of snapshots."""

import glob
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from hygiene_tui.core import words
from hygiene_tui.core.facts.usage import Cause, DiskScan
from hygiene_tui.core.paths import name_of, parent, within
from hygiene_tui.core.units import MB
from hygiene_tui.system.git.git_command import Git, GitError
from hygiene_tui.system.git.git_files import alternates, is_store, store_around

_SECONDS = 5  # for each question to git
_MOST_STORES, _MOST_NAMESPACES = 2, 4
_HISTORY = ("heads", "tags", "remotes", "notes", "stash", "replace", "bisect", "worktree", "rewritten")
# The word must name a folder of refs. A copy of a branch, such as `refs/archive/fix-checkpoint`, is none.
_CHECKPOINT = re.compile(
    r"refs/(?!(?:.*/)?(?:heads|tags|remotes)/)(?:.*[-/_])?(?:checkpoint|snapshot|turn)s?(?:-diffs)?/.+",
    re.IGNORECASE,
)
_UNREACHABLE = "dropped stashes, deleted branches, and files that were staged and never committed"
# Unlike the option `--expire-unreachable`, these settings spare the stashes.
_EXPIRE_REFLOGS = "-c gc.reflogExpire=never -c gc.reflogExpireUnreachable=now reflog expire --all"


@dataclass(frozen=True, slots=True)
class StorePart:
    """A part of a store that is not the project's history."""

    size: int
    what: str  # follows its size, and "is"
    command: str = ""  # frees it; empty if only the tool that made it knows what would be lost
    loses: str = ""
    needs: int = 0  # the free bytes that the command takes while it runs


def stores_of(cause: Cause, scan: DiskScan) -> list[str]:
    """Return the store that the cause lies in; or the biggest ones in it, if stores are most of it."""
    if around := store_around(cause.path):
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


def prunable_parts(store: str) -> list[StorePart] | None:
    """Return the parts that are not the project's history, the biggest first; None if git cannot say."""
    with suppress(GitError, ValueError):
        found = _measure(_Store(store))
        return sorted((part for part in found if part.size >= MB), key=lambda part: -part.size)
    return None


class _Store:
    """The objects that a store has itself, and can drop. Raises GitError."""

    def __init__(self, folder: str) -> None:
        self.git = Git(folder, _SECONDS)
        self.start = words.command(("git", "-C", folder.removesuffix("/.git")))
        self.sizes = _sizes(self.git)
        for lender in alternates(folder):
            borrowed = _sizes(Git(parent(lender), _SECONDS))
            self.sizes = {name: size for name, size in self.sizes.items() if name not in borrowed}
        objects = f"{folder}/objects"
        self._loose = {name.replace("/", "") for name in glob.iglob("??/*", root_dir=objects)}
        # Git never rewrites such packs, and a partial clone has them.
        self._can_repack = not any(
            glob.glob(f"pack/*.{ending}", root_dir=objects) for ending in ("keep", "promisor")
        )

    def held_by(self, *revisions: str) -> set[str]:
        """Return what the refs and the indexes hold, with these revisions or options before them."""
        listing = ("rev-list", "--objects", "--no-object-names", "--missing=allow-any")
        return set(self.git.run(*listing, *revisions, "--all", "--indexed-objects").split())

    def size_of(self, objects: set[str]) -> int:
        return sum(self.sizes.get(name, 0) for name in objects)

    def part(self, objects: set[str], what: str, loses: str, first: str = "") -> StorePart:
        """`first` is the command that makes the objects unreachable.

        `git gc` would also forget each worktree whose disk is not mounted, and expire old reflogs.
        """
        size, loose = self.size_of(objects), self.size_of(objects & self._loose)
        prune = f"{self.start} prune"
        if first:
            prune = f"{first} && {prune}"
        if self._can_repack and 10 * loose < 9 * size:
            staying = sum(self.sizes.values()) - size
            return StorePart(size, what, f"{prune} && {self.start} repack -adl", loses, staying)
        return StorePart(loose, what, prune, loses)


def _sizes(git: Git) -> dict[str, int]:
    fields = "--batch-check=%(objectname) %(objectsize:disk)"
    lines = git.run("cat-file", "--batch-all-objects", "--unordered", fields).splitlines()
    return {name: int(size) for name, size in map(str.split, lines)}


def _measure(store: _Store) -> Iterator[StorePart]:
    git, start = store.git, store.start
    refs, held = git.run("for-each-ref", "--format=%(refname)").splitlines(), store.held_by("--reflog")
    unreachable = store.sizes.keys() - held
    if refs or name_of(git.folder) == ".git":
        yield store.part(unreachable, "objects that no branch, index or reflog holds", _UNREACHABLE)
    else:
        what = f"earlier snapshots in {name_of(git.folder)}, a store with no branch, such as an agent's"
        yield store.part(unreachable, what, "the undo of every step but the last")
    stashes = git.run("rev-list", "--walk-reflogs", "refs/stash").split() if "refs/stash" in refs else []
    yield store.part(
        held - store.held_by(*stashes),
        "held only by reflogs",
        f"commits that were amended, reset or rebased away, {_UNREACHABLE}",
        f"{start} {_EXPIRE_REFLOGS}",
    )
    counts = dict(line.split(": ", 1) for line in git.run("count-objects", "-v").splitlines())
    yield StorePart(
        int(counts["size-garbage"]) * 1024,
        "unfinished files that an interrupted git left among its objects",
        f"{start} prune",
        _UNREACHABLE,
    )
    for prefix, count, are_checkpoints in _namespaces(refs):
        objects = held - store.held_by("--reflog", f"--exclude={prefix}/*")
        if are_checkpoints:
            listing = f"{start} for-each-ref --format='delete %(refname)' {words.command([prefix + '/'])}"
            yield store.part(
                objects,
                f"held only by {words.count(count, 'checkpoint')} under {prefix}",
                f"the agent's undo, with each file that only a checkpoint has, {_UNREACHABLE}",
                f"{listing} | {start} update-ref --no-deref --stdin",
            )
        else:
            maker = "`hygiene restore` needs" if prefix == "refs/hygiene" else "another tool made"
            what = f"held only by {words.count(count, 'ref')} under {prefix}, which {maker}"
            yield StorePart(store.size_of(objects), what)


def _namespaces(refs: list[str]) -> Iterator[tuple[str, int, bool]]:
    """Yield each prefix that git itself does not use, with its count, and whether all are checkpoints."""
    foreign = [ref for ref in refs if ref.count("/") > 1 and ref.split("/")[1] not in _HISTORY]
    counts = Counter("/".join(ref.split("/")[:2]) for ref in foreign)
    for prefix, count in counts.most_common(_MOST_NAMESPACES):
        own = [ref for ref in foreign if within(ref, prefix)]
        yield prefix, count, prefix != "refs/hygiene" and all(map(_CHECKPOINT.fullmatch, own))
