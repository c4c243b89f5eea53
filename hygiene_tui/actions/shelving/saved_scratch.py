"""Put saved files back into a folder that a tool made, such as `node_modules` or a virtual environment.

The tool's own records come back only with the packages that they list, or the tool would be misled. An edited
file goes only over the version that it was made on. What cannot go in place is unpacked beside the folder.
"""

import glob
import json
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from hygiene_tui.actions.remove import remove_own_file, remove_own_folder
from hygiene_tui.actions.shelving.placing import (
    NEWER,
    FilePlacer,
    OnConflict,
    files_in,
    free_name,
    is_folder,
    is_same,
    take_out,
    unless_newer,
)
from hygiene_tui.actions.shelving.staging import RestoreSource, staging_folder, staging_of
from hygiene_tui.actions.shelving.unpack import entries_of, unpack
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.paths import join, name_of, parent, rebased, relative
from hygiene_tui.core.saving import Recipe
from hygiene_tui.system.recipes import node, python
from hygiene_tui.system.recipes.files import matching, read_table
from hygiene_tui.system.recipes.layouts import Packages, is_remade, layout_of

_OTHER_VERSION = "{} belongs to a version that is not installed"
_BUILT = "the build has made {} anew"
_RUNNERS = "tox or nox would take a folder with only {} in it for an environment"
_CREATION_TIME = 2  # seconds within which a tool writes an environment's own files, such as `activate`


@contextmanager
def opened(source: RestoreSource, recipe: Recipe) -> Iterator["SavedScratch"]:
    """Lock the recipe's folder against other restores. Raises HygieneError, for the block's OSError too."""
    if os.path.realpath(recipe.path) != recipe.path or os.path.isfile(recipe.path):
        raise HygieneError(f"{recipe.path} is a link or a file now; move it away first")
    staging = f"{staging_of(recipe.path)}-files"
    with staging_folder(recipe.path, staging):
        yield SavedScratch(source, recipe, f"{staging}/new")


class SavedScratch:
    """One recipe's folder and its saved files. The methods raise OSError and HygieneError."""

    def __init__(self, source: RestoreSource, recipe: Recipe, work: str) -> None:
        self.recipe, self.path, self.layout = recipe, recipe.path, layout_of(recipe)
        self.top = recipe.top or recipe.path
        self.versions = {name: version for name, version in recipe.packages.items() if version}
        self._source, self._work, self._placer = source, work, FilePlacer(recipe.path)
        self._held = f"{self._placer.beside}/{name_of(self.path)}.before-rebuild"  # see `hold`
        self._held_packages: dict[str, Packages] = {}
        self._draft = ""  # where the saved files are unpacked, until they are used up
        self._notes: list[str] = []

    def notes(self) -> list[str]:
        return [*self._notes, *self._placer.notes()]

    def saved(self) -> str:
        """Return a folder with the saved files, which is missing if there are none."""
        source = self._source
        if not self._draft:
            root = free_name(f"{self._work}/saved")
            os.mkdir(root)
            self._draft = rebased(self.path, source.path, f"{root}/files")
            tool_folders = {*source.tool_folders, self.path}
            shelf, contents = source.shelf, source.contents
            if shelf and contents and entries_of(shelf, contents, tool_folders, self.path):
                self._notes += unpack(shelf, contents, f"{root}/files", tool_folders, self.path)
        return self._draft

    def packages_in(self, folder: str) -> Packages:
        return self.layout.read(folder, self.versions) if self.layout.read else Packages()

    def put_back(self, keeps_times: bool = False) -> None:
        """Lay the saved files among whatever is there, with no rebuild before it."""
        self.release()  # after a rebuild that was killed
        if not os.path.lexists(self.path) and self._is_all_saved():
            os.rename(self.saved(), self.path)
            self._draft = ""
            return
        draft = self._filtered_draft(is_fresh=False)
        frame = self._untouched_frame(draft)
        if len(frame) == len(list(files_in(draft))):
            return
        if os.path.lexists(f"{self.path}/pyvenv.cfg") or not python.needs_frame(draft):
            for path in frame:
                if not path.endswith("ignore"):  # a .gitignore keeps the checkout clean
                    take_out(path, draft)
        if python.is_of_test_runner(self.path) and not os.path.lexists(f"{self.path}/pyvenv.cfg"):
            for path in list(files_in(draft)):
                if path in frame:
                    take_out(path, draft)
                else:
                    self._placer.put_beside(path, draft, _RUNNERS)
            return
        if not keeps_times:
            _touch(draft)
        if self.layout.read:
            self._placer.lay(draft, unless_newer(max(self._source.removed_at, self._last_install())))
        else:
            self._placer.lay(draft, lambda _: OnConflict.LEAVE)

    def lay_settings(self) -> None:
        """Copy in the saved files that tell the installer where its packages come from."""
        for name in self.layout.settings:
            saved, target = join(self.saved(), name), join(self.path, name)
            if os.path.lexists(saved) and is_folder(self.path) and not os.path.lexists(target):
                shutil.copy2(saved, target, follow_symlinks=False)

    def lay_over_rebuilt(self) -> None:
        """Lay the saved files over what the recipe has just made.

        They replace a package's files. They never replace a build's, which fit only one another.
        """
        held_folders = self._held_folders()
        for held in held_folders:
            self._drop_copies(held)
        draft = self._filtered_draft(is_fresh=True)
        for path in list(files_in(draft)):
            if held_folders and os.path.lexists(rebased(path, draft, held_folders[0])):
                self._placer.put_beside(path, draft, NEWER)
            elif self.layout.builds_in_place and is_same(path, rebased(path, draft, self.path)):
                _touch(rebased(path, draft, self.path))
        _touch(draft)
        if self.layout.read:
            self._placer.lay(draft, lambda _: OnConflict.REPLACE)
        else:
            self._placer.lay(draft, lambda _: OnConflict.LEAVE, _BUILT)

    def lay_ledgers(self) -> None:
        """Put back the tool's own account of the install, now that it is true again."""
        _touch(f"{self._work}/ledgers")
        self._placer.lay(f"{self._work}/ledgers", lambda _: OnConflict.REPLACE)

    def claim_for_tox(self) -> None:
        """tox refuses an environment without its record. With no packages in that, it installs them all."""
        record = read_table(f"{self._work}/ledgers/{python.TOX_RECORD}")
        if record and os.path.exists(f"{self.path}/bin/python"):
            with suppress(FileExistsError), open(join(self.path, python.TOX_RECORD), "x") as file:
                json.dump({key: record.get(key) for key in ("ToxEnv", "Python")}, file)

    def hold(self) -> None:
        """Move what is in the folder out of the tool's way, as `npm ci` would wipe it."""
        if is_folder(self.path):
            self._placer.make_beside()
            os.rename(self.path, free_name(self._held))

    def release(self) -> None:
        """Move back what was held. Where it differs from what is there, it is a person's, and wins."""
        for number, held in enumerate(self._held_folders()):
            if not os.path.lexists(self.path):
                os.rename(held, self.path)
                continue
            packages = self._packages_held(held)
            self._remove_unfit(held, packages, packages.versions, is_fresh=False)
            _touch(held)
            # A later one holds what a killed rebuild left, which may be half written.
            wins = number == 0 and self.layout.read is not None
            self._placer.lay(held, _replace_all_but_settings if wins else lambda _: OnConflict.LEAVE, _BUILT)
            if os.path.lexists(held):
                remove_own_folder(held)  # only copies are left
        self._placer.tidy()

    def _held_folders(self) -> list[str]:
        return sorted(glob.glob(f"{glob.escape(self._held)}*"))

    def _packages_held(self, held: str) -> Packages:
        """Return them as they were before any of their files went."""
        if held not in self._held_packages:
            read = self.layout.read
            self._held_packages[held] = read(held, read(held, ()).versions) if read else Packages()
        return self._held_packages[held]

    def _drop_copies(self, held: str) -> None:
        """Remove the held files that the install or the shelf has too, so that a person's are left."""
        packages, saved = self._packages_held(held), self.saved()
        extra_packages = (
            packages.versions.keys() - self.packages_in(self.path).versions.keys() - self.versions.keys()
        )
        for path in list(files_in(held)):
            is_copy = any(is_same(path, rebased(path, held, other)) for other in (self.path, saved))
            if is_copy and packages.owner(relative(path, held)) not in extra_packages:
                take_out(path, held)

    def _filtered_draft(self, is_fresh: bool) -> str:
        """Return the saved files that may be laid. The caller uses them up."""
        draft, self._draft = self.saved(), ""
        packages = self.packages_in(draft)
        self._remove_unfit(
            draft, packages, self.versions or packages.versions, is_fresh, f"{self._work}/ledgers"
        )
        return draft

    def _remove_unfit(
        self, tree: str, packages: Packages, versions: Mapping[str, str], is_fresh: bool, ledgers: str = ""
    ) -> None:
        """Take out of the tree the tool's records, and the files of versions that are not installed.

        `packages` are the tree's own, and `versions` those that its files were made on. `is_fresh` says that
        the recipe has just run. With `ledgers`, the tool's records are moved to that folder.
        """
        now, layout = self.packages_in(self.path), self.layout
        # The same lockfile gave the version that a person's own copy of a package stood in for.
        may_replace = is_fresh and self._has_same_lockfile()
        is_installed = bool(now.versions.keys() - packages.whole)
        for path in list(files_in(tree)):
            target = rebased(path, tree, self.path)
            name = relative(target, self.top)
            owner = packages.owner(name) or now.owner(name)
            was, present = versions.get(owner), now.versions.get(owner)
            is_whole = owner in packages.whole
            if re.fullmatch(layout.ledgers, name):
                take_out(path, tree, rebased(path, tree, ledgers) if ledgers else "")
                continue
            if (present or not is_whole) and is_remade(self.recipe, name, path):
                take_out(path, tree)
                continue
            if os.path.islink(target) and re.fullmatch(layout.frame, name):  # the interpreter's
                take_out(path, tree)
                continue
            if not owner or is_same(path, target):
                fits = True
            elif not present:
                fits = is_whole or not (is_installed or re.fullmatch(layout.inside, name))
            elif was:
                fits = was == present or (is_whole and may_replace)
            else:
                fits = not (self.versions or self._source.is_lock_changed)
            if not fits:
                self._placer.put_beside(path, tree, _OTHER_VERSION)
            elif name.endswith(".py") and os.path.isfile(target) and not is_same(path, target):
                _drop_bytecode(target)

    def _has_same_lockfile(self) -> bool:
        recipe = self.recipe
        return bool(recipe.lock_sha256) and recipe.lock_sha256 == node.lock_sha256(recipe.tool, recipe.folder)

    def _is_all_saved(self) -> bool:
        """Whether it is an environment of which the shelf has every package, so that its records are true."""
        saved = self.packages_in(self.saved()) if self.layout.inside else Packages()
        return bool(saved.whole) and {*saved.versions, *self.versions} <= set(saved.whole)

    def _untouched_frame(self, draft: str) -> list[str]:
        """Return the environment's own files, but for an `activate` that was edited later, as it often is."""
        settings = f"{draft}/pyvenv.cfg"
        made = os.lstat(settings).st_mtime if os.path.lexists(settings) else 0
        return [
            path
            for path in files_in(draft)
            if re.fullmatch(self.layout.frame, relative(rebased(path, draft, self.path), self.top))
            # Also `Activate.ps1` and `deactivate`.
            if not ("ctivate" in name_of(path) and os.lstat(path).st_mtime > made + _CREATION_TIME)
        ]

    def _last_install(self) -> float:
        names = matching(self.path, (".", ".bin", *self.recipe.records))
        return max((os.lstat(join(self.path, name)).st_mtime for name in names), default=0)


def _replace_all_but_settings(target: str) -> OnConflict:
    """A new environment keeps the settings that go with its interpreter."""
    return OnConflict.LEAVE if name_of(target) == "pyvenv.cfg" else OnConflict.REPLACE


def _drop_bytecode(module: str) -> None:
    """Python would take it for an edit's, if that has the same size and is laid within the same second."""
    cache = f"{parent(module)}/__pycache__"
    if os.path.realpath(cache) == cache:
        for name in matching(cache, [f"{glob.escape(name_of(module).removesuffix('.py'))}.*.pyc"]):
            remove_own_file(join(cache, name))


def _touch(tree: str) -> None:
    """Give its files the present time: the next purge then sees that they are newer than the build."""
    for path in files_in(tree):
        os.utime(path, follow_symlinks=False)
