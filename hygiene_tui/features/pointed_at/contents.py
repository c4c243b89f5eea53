"""Find what in a folder must stay, and the largest parts around that.

This only chooses what to leave out. The usual guards then judge the rest, and refuse what was missed here.
"""

import os
import re
import stat
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress

from hygiene_tui.core.facts.walk import identity_of
from hygiene_tui.core.objection import Code, Objection, keep
from hygiene_tui.core.paths import PathSet, join, name_of, parent, protect_pattern, relative, upwards, within
from hygiene_tui.core.rules import file_rules, locations
from hygiene_tui.core.rules.file_rules import BARE_REPOSITORY, KEEP_MARKER
from hygiene_tui.core.units import BLOCK
from hygiene_tui.engine.context import Context
from hygiene_tui.features.pointed_at import recognise
from hygiene_tui.features.pointed_at.judgement import Part
from hygiene_tui.system.classifier import SIDE_FILES, Classifier, is_database_folder
from hygiene_tui.system.git import git_files
from hygiene_tui.system.git.git_command import Git
from hygiene_tui.system.path_aliases import folded, real_unless_hung
from hygiene_tui.system.processes.in_use import read_uses
from hygiene_tui.system.volumes import read_mounts

DATA_FOLDER = keep(
    Code.DATABASE, "it is a database's data folder, which only its own tools can change safely"
)
_BULK = 10  # git ignores the bulk of a folder if that is so many times as big as the rest
# A process that holds such a file open claims the folder around it, as a server or a build tool does.
_LOCK = re.compile(r"(?:.*[-._])?(?:lock|lck|pid)", re.IGNORECASE)


class FolderSplit:
    """A folder's contents, split into what stays and what may go.

    If the folder itself is in `stays`, nothing may go.
    """

    def __init__(self, context: Context, top: str) -> None:
        """Raises GitError."""
        self.top = top
        self.stays: dict[str, Objection] = {}
        self.users: dict[int, str] = {}  # the name of each process that uses something in it
        self.newest = 0.0  # of what stays too
        self.notable_files: list[str] = []  # the files whose names suggest work, a key or data
        self._mounts = read_mounts()
        self._real = real_unless_hung(self._mounts)
        self._protected = set(context.records().protected)
        self._protect = protect_pattern(context.scope.config.protect, top)
        self._tracked = set(map(folded, listed_by_git(top, "--cached")))
        self._sizes, self._files = Counter[str](), Counter[str]()  # of the files directly in each folder
        self._models: set[str] = set()
        if folded(top) in self._tracked:
            self.leave(top, keep(Code.TRACKED, "git tracks it as a submodule"))
        waiting = [top]
        while waiting:
            waiting += self._read(waiting.pop())
        self._leave_what_is_used()
        self._leave_uncommitted_work()

    def leave(self, path: str, why: Objection) -> None:
        """Have it stay, with all of a model that it is a part of, and with what it leads to as a link."""
        model = next((above for above in upwards(path) if above in self._models), path)
        if model != path:
            why = keep(why.code, f"a model goes whole, and {relative(path, model)} must stay: {why.text}")
        if model in self.stays:
            return
        self.stays[model] = why
        if model not in self._mounts.by_path and os.path.islink(model):
            for needed in recognise.link_route(model, self.top, self._real):
                if within(parent(needed), self.top) and os.path.lexists(needed):
                    self.leave(needed, keep(Code.LINKED_TO, f"the link {relative(model, self.top)} needs it"))

    def outermost(self) -> dict[str, Objection]:
        """Return the paths that stay, without those inside another."""
        staying = PathSet(self.stays)
        return {path: self.stays[path] for path in sorted(self.stays) if staying.is_outermost(path)}

    def enclosing_folders(self) -> set[str]:
        """Return the folders that are left for the sake of what stays in them."""
        above = {folder for path in self.outermost() for folder in upwards(parent(path))}
        return {folder for folder in above if within(folder, self.top)}

    def parts(self) -> list[Part]:
        """Return the largest parts that hold nothing that stays. Raises OSError."""
        stays, around = self.outermost(), self.enclosing_folders()
        paths = (join(folder, name) for folder in {self.top, *around} for name in os.listdir(folder))
        going = {path: os.lstat(path) for path in paths if path not in stays and path not in around}
        holders, sizes, files = PathSet(going), Counter[str | None](), Counter[str | None]()
        for folder in self._files:
            holder = holders.above(folder)
            sizes[holder] += self._sizes[folder]
            files[holder] += self._files[folder]
        return [
            Part(
                path=path,
                is_folder=stat.S_ISDIR(info.st_mode),
                size=info.st_blocks * BLOCK + sizes[path],
                files=files[path] if stat.S_ISDIR(info.st_mode) else 1,
                identity=identity_of(info),
            )
            for path, info in sorted(going.items())
        ]

    def _read(self, folder: str) -> list[str]:
        """Note what stays in the folder, and return the folders in it that are still to be read."""
        if recognise.is_model(folder):
            self._models.add(folder)
        try:
            device, names = os.lstat(folder).st_dev, os.listdir(folder)
            entries = dict(self._entries(folder, names))
        except FileNotFoundError:
            return []
        except OSError:
            self.leave(folder, keep(Code.UNREADABLE, "it cannot be read"))
            return []
        files = {name: info for name, info in entries.items() if not stat.S_ISDIR(info.st_mode)}
        is_downloaded = not self._models.isdisjoint(upwards(folder))
        databases = [] if is_downloaded else Classifier(folder).databases_among(files)
        if why := _why_folder_stays(folder, set(names), databases):
            self.leave(folder, why)
            return []
        for name, info in entries.items():
            self.newest = max(self.newest, info.st_mtime)
            if why := self._why_entry_stays(join(folder, name), info, device):
                self.leave(join(folder, name), why)
        database_files = {database + ending for database in databases for ending in ("", *SIDE_FILES)}
        for name in database_files & files.keys():
            self.leave(join(folder, name), keep(Code.DATABASE, "it is a database, or a part of one"))
        self._sizes[folder] = sum(info.st_blocks for info in files.values()) * BLOCK
        self._files[folder] = len(files)
        if not locations.is_installed(folder[len(parent(self.top)) :] + "/"):
            notable = (name for name in files if file_rules.is_authored(name) or file_rules.valuable(name))
            self.notable_files += (join(folder, name) for name in notable)
        inside = (join(folder, name) for name in entries.keys() - files.keys())
        return [path for path in inside if path not in self.stays]

    def _entries(self, folder: str, names: list[str]) -> Iterator[tuple[str, os.stat_result]]:
        for name in names:
            if (path := join(folder, name)) in self._mounts.by_path:  # a dead one would never answer
                self.leave(path, keep(Code.MOUNT, "it is a mount point"))
                continue
            with suppress(FileNotFoundError):
                yield name, os.lstat(path)

    def _why_entry_stays(self, path: str, info: os.stat_result, device: int) -> Objection | None:
        if self._tracked and folded(path) in self._tracked:
            return keep(Code.TRACKED, "git tracks it")
        if path in self._protected:
            return keep(Code.PROTECTED, "it is protected by you")
        if self._protect and re.match(self._protect, path):
            return keep(Code.PROTECTED, "it is protected by `protect`")
        if stat.S_ISDIR(info.st_mode) and info.st_dev != device:
            return keep(Code.MOUNT, "it is a mount point")
        if os.geteuid() not in (0, info.st_uid):
            return keep(Code.OTHER_USER, "it belongs to another user")
        return None

    def _leave_what_is_used(self) -> None:
        for use in read_uses().inside(self.top):
            needed = self._needed_with(use.path)
            subject = "it" if needed == use.path else relative(use.path, needed)
            self.users[use.pid] = use.name
            self.leave(needed, keep(Code.IN_USE, f"{subject} is {use}"))

    def _leave_uncommitted_work(self) -> None:
        """Where git ignores the bulk, the little that it does not ignore is what somebody is working on."""
        untracked = not_ignored(self.top)
        room = self._sizes.total() // _BULK
        for path in untracked:
            with suppress(OSError):
                room -= os.lstat(path).st_blocks * BLOCK
            if room < 0:
                return
        for path in untracked:
            if not recognise.install_around(path) and not self._models.intersection(upwards(path)):
                self.leave(
                    path, keep(Code.UNTRACKED, "git does not ignore it, so it may be uncommitted work")
                )

    def _needed_with(self, used: str) -> str:
        """Return the file or folder that must be whole while a process uses this path."""
        # Its path may lead through a link, a folder that stays, or one that is gone.
        unread = [above for above in upwards(used) if within(above, self.top) and above not in self._files]
        used = unread[-1] if unread else used
        needed, name = recognise.install_around(used) or used, name_of(used)
        is_database = used in self.stays and self.stays[used].code == Code.DATABASE and os.path.isfile(used)
        if is_database and not Classifier(parent(used)).one_file_database(name):
            return self.top  # a server's, and nothing says where its data ends
        if needed == used and _LOCK.fullmatch(name) and os.path.isfile(used):
            return parent(used)
        return needed if within(needed, self.top) else self.top


def _why_folder_stays(folder: str, names: set[str], databases: list[str]) -> Objection | None:
    """Return why all of the folder stays, by the names in it."""
    stores = names & locations.VCS_STORES
    dot_git = join(folder, ".git")
    if stores == {".git"} and os.path.isfile(dot_git) and not git_files.is_checkout(folder):
        stores = set()  # uv leaves an empty one as a marker
    if stores or names >= BARE_REPOSITORY:
        return keep(Code.HOLDS_REPOSITORY, "it is a repository or a worktree")
    if KEEP_MARKER in names:
        return keep(Code.PROTECTED, f"it is protected by {KEEP_MARKER}")
    return DATA_FOLDER if is_database_folder(names, databases) else None


def listed_by_git(path: str, *which: str) -> list[str]:
    """Return what `git ls-files` lists at or below the path; nothing outside a checkout. Raises GitError."""
    checkout = git_files.checkout_around(parent(path))
    if not checkout:
        return []
    names = Git(checkout).run("ls-files", "-z", *which, "--", f":(literal,icase){relative(path, checkout)}")
    return [join(checkout, name.rstrip("/")) for name in names.split("\0")[:-1]]


def not_ignored(path: str) -> list[str]:
    """Return the files at or below the path that git neither tracks nor ignores. Raises GitError."""
    return [file for file in listed_by_git(path, "--others", "--exclude-standard") if within(file, path)]


def why_nothing_goes(stays: Mapping[str, Objection], top: str) -> Objection:
    """Name the first thing in the way: a process before a file, and a tracked file last."""
    path = min(stays, key=lambda path: (stays[path].code != Code.IN_USE, stays[path].code == Code.TRACKED))
    more = f" and {len(stays) - 1:,} more" if len(stays) > 1 else ""
    return keep(
        stays[path].code, f"it holds only what must stay ({relative(path, top)}{more}): {stays[path].text}"
    )
