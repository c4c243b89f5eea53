"""Put saved files into scratch that exists, and run recipes. Nothing that a person put there is destroyed."""

import glob
import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from hygiene_tui.actions.remove import remove_own_file, remove_own_folder
from hygiene_tui.actions.shelving.lay_over import (
    DISPLACED,
    Clash,
    free_name,
    is_folder,
    is_same,
    make_moves,
    moves,
)
from hygiene_tui.core import words
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.paths import PathSet, inner, matches_parts, name_of, parent, rebased, relative, within
from hygiene_tui.core.saving import Recipe, Shelf
from hygiene_tui.core.units import HOUR
from hygiene_tui.system import children

DRAFT = ".hygiene-restore-"
ASIDE = ".hygiene-aside"  # ends the name of a scratch folder while its recipe runs
_TIMEOUT = 6 * HOUR
_LINES_OF_ERROR = 8


@dataclass(frozen=True, kw_only=True)
class RestoreSource:
    """Where something comes back from: a repository or a remote, a shelf, recipes, or several of those."""

    path: str
    removed_at: float
    git_dir: str = ""
    remote: str = ""
    branch: str | None = None
    commit: str = ""
    shelf: Shelf | None = None
    recipes: tuple[Recipe, ...] = ()
    leftovers: tuple[str, ...] = ()  # what its interrupted removal left

    @cached_property
    def scratch(self) -> set[str]:
        left_out = map(self.shelf.path_of, self.shelf.left_out) if self.shelf else ()
        return {*left_out, *(recipe.path for recipe in self.recipes)}

    def saved_as(self, path: str) -> str:
        """Return where the saved version of a path lies once it is unpacked."""
        return rebased(path, self.path, draft_of(self.path))


def draft_of(path: str) -> str:
    """Return where the path is built. It is fixed, so that a restore finds what a killed one left."""
    return f"{holder_of(path)}/new/{name_of(path)}"  # git names a worktree's record after its folder


def holder_of(path: str) -> str:
    return f"{parent(path)}/{DRAFT}{hashlib.sha256(os.fsencode(name_of(path))).hexdigest()[:8]}"


def put_back(saved: RestoreSource, folder: str, older: PathSet | None = None) -> list[str]:
    """Lay the saved files over `folder`, and return what did not go as saved. Raises OSError.

    If a recipe has only just made the folder, `older` is what it did not make: that stays, and any other
    file in the way is replaced. Otherwise such a file stays if it was written since the removal, and since
    the tool last described its work; and if not, it moves aside.
    """
    if not os.path.lexists(saved.saved_as(folder)):
        return []
    left, built = [], {recipe: _last_built(recipe) for recipe in saved.recipes}

    def decide(source: str, target: str) -> Clash:
        around = [recipe for recipe in saved.recipes if within(target, recipe.path)]
        if any(matches_parts(relative(target, it.path), record) for it in around for record in it.records):
            return Clash.LEAVE
        if not (is_folder(source) or is_folder(target)):
            if older is not None and not older.above(target):
                return Clash.REPLACE
            since = max([saved.removed_at, *map(built.__getitem__, around)])
            if older is None and os.lstat(target).st_mtime <= since:
                return Clash.DISPLACE
        left.append(inner(target, saved.path))
        return Clash.LEAVE

    planned = list(moves(saved.saved_as(folder), folder, decide))
    make_moves(planned, saved.scratch)
    displaced = sorted(inner(move.target, saved.path) for move in planned if move.displaced)
    notes = [f"what was at {words.some(displaced)} now ends in {DISPLACED}"] if displaced else []
    stays = f"something newer is at {words.some(sorted(left))}, and stays; the saved version is on the shelf"
    return [*notes, *([stays] if left else [])]


def _last_built(recipe: Recipe) -> float:
    times = [0.0]
    for record in recipe.records:
        for name in glob.iglob(record, root_dir=recipe.path, include_hidden=True):
            with suppress(OSError):
                times.append(os.lstat(f"{recipe.path}/{name}").st_mtime)
    return max(times)


def rebuild(saved: RestoreSource, tell: Callable[[str], object]) -> list[str]:
    """Run the recipes, then lay over each result what was in its folder before, and the saved files.

    A folder waits beside its path meanwhile, as `npm ci` would wipe it and `uv venv` refuse it. So do the
    others of its workspace, which then return as they were. Raises OSError, and HygieneError for a command
    that fails; that folder is then as after a plain restore.
    """
    every = PathSet(recipe.path for recipe in saved.recipes)
    folders = sorted({recipe.path for recipe in saved.recipes if every.is_outermost(recipe.path)})
    for folder in folders:
        if os.path.realpath(folder) != folder or os.path.isfile(folder):
            raise HygieneError(f"{folder} is a link or a file now; move it away first")
    others = sorted(
        {path for it in saved.recipes for path in _also_rewritten(it) if not every.touching(path)}
    )
    for folder in others:
        take_back(saved, folder)  # after a kill
    for folder in filter(is_folder, (*folders, *others)):
        os.rename(folder, free_name(_aside(folder)))
    notes, done = [], set()
    try:
        for recipe in saved.recipes:
            if (recipe.folder, recipe.commands) not in done:  # one install serves a whole workspace
                _run(recipe, tell)
                done.add((recipe.folder, recipe.commands))
    finally:
        for folder in others:
            if is_folder(folder):
                remove_own_folder(folder)  # the recipe has just made it
            take_back(saved, folder)
        for folder in folders:
            is_made = all((it.folder, it.commands) in done for it in saved.recipes if it.path == folder)
            if not is_made and is_folder(folder):
                remove_own_folder(folder)  # half a `node_modules` would pass for a whole one
            notes += put_back(saved, folder, PathSet(take_back(saved, folder, is_fresh=True)))
    return notes


def _run(recipe: Recipe, tell: Callable[[str], object]) -> None:
    if not os.path.isdir(recipe.folder):
        raise HygieneError(f"the recipe for {recipe.path} runs in {recipe.folder}, which is gone")

    def run_all(commands: Iterable[tuple[str, ...]]) -> None:
        for command in commands:
            tell(words.command(command))
            children.call(command, cwd=recipe.folder, timeout=_TIMEOUT, last_lines=_LINES_OF_ERROR)

    try:
        run_all(recipe.commands)
    except HygieneError:
        if not recipe.fallback:
            raise
        run_all(recipe.fallback)


def _also_rewritten(recipe: Recipe) -> Iterator[str]:
    """Yield each `node_modules` of the project, waiting or in place: an install rewrites them all."""
    name = name_of(recipe.path)
    for folder, inside, _ in os.walk(recipe.folder) if name == "node_modules" else ():
        if is_folder(f"{folder}/{name}") or name_of(_aside(f"{folder}/{name}")) in inside:
            yield f"{folder}/{name}"
        inside[:] = (
            each
            for each in inside
            if each != name and each[0] != "." and not os.path.lexists(f"{folder}/{each}/.git")
        )


def take_back(saved: RestoreSource, folder: str, is_fresh: bool = False) -> list[str]:
    """Move what waits beside the folder back into it, and return the paths that arrived. Raises OSError."""
    arrived: list[str] = []
    for aside in sorted(glob.glob(f"{glob.escape(_aside(folder))}*")):
        earlier = PathSet(arrived)

        def decide(source: str, target: str, earlier: PathSet = earlier) -> Clash:
            if is_same(source, saved.saved_as(target)):
                return Clash.LEAVE  # an earlier restore put it there, and this one does so again
            is_ours = is_fresh and not (earlier.above(target) or is_folder(source) or is_folder(target))
            return Clash.REPLACE if is_ours else Clash.DISPLACE

        planned = list(moves(aside, folder, decide))
        is_whole = [move.source for move in planned] == [aside]  # it goes back as it was
        make_moves(planned, () if is_whole else saved.scratch)
        arrived += (move.target for move in planned)
        if not is_whole:
            (remove_own_folder if is_folder(aside) else remove_own_file)(aside)
    return arrived


def _aside(folder: str) -> str:
    return f"{parent(folder)}/.{name_of(folder)}{ASIDE}"
