"""One short slice of a walk. It follows no link, enters no mount, and holds one descriptor at a time."""

import os
import re
import stat
import time
from heapq import nlargest

from hygiene_tui.core import rules
from hygiene_tui.core.facts import Note, Part, Recent, Role
from hygiene_tui.core.paths import join, name_of, parent, relative, upwards
from hygiene_tui.core.rules import Rule
from hygiene_tui.probes.descriptors import open_folder
from hygiene_tui.probes.recognise import recogniser
from hygiene_tui.probes.tally import BLOCK, RECENT_FOLDERS, Found, Spec, Tally, Todo

SLICE = 0.06
CHUNK = 4000  # names; a huge flat folder is shared between slices

# Where we are: among a person's files, in build output, in downloaded packages, in git's own folder.
PLAIN, BUILT, FETCHED, GIT = range(4)
_OTHER_VCS = frozenset((".hg", ".jj", ".svn"))
_PACKAGES = ("/node_modules", "/site-packages")
_NOTHING: frozenset[str] = frozenset()


def walk_slice(spec: Spec, stack: list[Todo] | None) -> tuple[Found, list[Todo]]:
    """Start at the top, or go on with `stack`. Returns what was found, and what is left."""
    started = time.monotonic()
    walk = _Walk(spec, stack or [])
    if stack is None:
        walk.start()
    while walk.stack:
        walk.visit(*walk.stack.pop())
        if time.monotonic() - started > SLICE:
            break
    walk.found.recent = nlargest(RECENT_FOLDERS, walk.found.recent)
    walk.found.seconds = time.monotonic() - started
    return walk.found, walk.stack


class _Walk:
    def __init__(self, spec: Spec, stack: list[Todo]) -> None:
        self.spec, self.stack, self.found = spec, stack, Found()
        self.recogniser = recogniser(spec.extra_rules)
        self.telling = (
            _OTHER_VCS | rules.BARE_REPOSITORY | self.recogniser.markers | {".git", rules.KEEP_MARKER}
        )
        self.is_protected = re.compile(spec.protect).match if spec.protect else None
        self.above_mounts = {parent(mount) for mount in spec.mounts}
        self.uid = os.geteuid()

    def start(self) -> None:
        top, found = self.spec.top, self.found
        try:
            info = os.lstat(top)
        except (FileNotFoundError, NotADirectoryError):
            return
        except OSError:
            found.top = ((0, 0), True)
            found.tally(top).notes[Note.UNREADABLE] = top
            return
        found.top = ((info.st_dev, info.st_ino), stat.S_ISDIR(info.st_mode))
        for path in upwards(top):
            if os.path.lexists(join(path, rules.KEEP_MARKER)) or (
                self.is_protected and self.is_protected(path)
            ):
                found.protected.append(path)
        if stat.S_ISDIR(info.st_mode):
            self.stack.append((top, info, top, GIT if name_of(top) == ".git" else PLAIN, None))
        else:
            self.visit(parent(top), info, top, PLAIN, [name_of(top)])

    def visit(self, path: str, info: os.stat_result, owner: str, mode: int, names: list[str] | None) -> None:
        fd = -1
        try:
            fd = open_folder(path)
            if names is None:
                names = os.listdir(fd)
                owner, mode = self._enter(path, info, owner, mode, names)
            while len(names) > CHUNK:
                self.stack.append((path, info, owner, mode, names[-CHUNK:]))
                del names[-CHUNK:]
            self._read(fd, path, info.st_dev, owner, mode, names)
        except FileNotFoundError:
            pass
        except OSError:
            if names is None:
                owner, _ = self._enter(path, info, owner, mode, [])
            self.found.tally(owner).notes.setdefault(Note.UNREADABLE, path)
        finally:
            if fd >= 0:
                os.close(fd)

    def _enter(
        self, path: str, info: os.stat_result, owner: str, mode: int, names: list[str]
    ) -> tuple[str, int]:
        """Settle what the folder is, and count the folder itself."""
        spec, found = self.spec, self.found
        telling = self.telling.intersection(names)
        roles: list[tuple[Role, Rule | None]] = []
        if telling and mode != GIT and not spec.shallow:
            if telling >= rules.BARE_REPOSITORY:
                roles.append((Role.CHECKOUT, None))
                mode = GIT
            elif ".git" in telling and not _is_empty_file(join(path, ".git")):
                roles.append((Role.CHECKOUT, None))
        if path in spec.named:
            roles.append((spec.named[path], None))
            mode = FETCHED
        elif mode == PLAIN and spec.finds_scratch and path != spec.top:
            if rule := self.recogniser.rule_for(path, names, telling):
                roles.append((Role.SCRATCH, rule))
                mode = FETCHED if rule.downloaded else BUILT
                if rule.only and (strangers := set(names).difference(rule.only)):
                    found.tally(path).notes[Note.STRANGER] = join(path, min(strangers))
                if rule.downloaded:
                    self._note_keys(path, path, "\0".join(names))
        elif mode == BUILT and path.endswith(_PACKAGES):
            mode = FETCHED
        for role, rule in roles:
            owner = path
            found.marks.append((path, role, rule, (info.st_dev, info.st_ino)))
        tally = found.tally(owner)
        if not spec.shallow:
            tally.blocks += info.st_blocks
            # Any git command touches git's folders, even one that only looks.
            if mode != GIT and info.st_mtime > tally.newest:
                tally.newest = max(tally.newest, spec.folder_times.get(path, info.st_mtime))
        if self.uid and info.st_uid != self.uid:
            tally.notes.setdefault(Note.FOREIGN, path)
        if telling:
            if rules.KEEP_MARKER in telling:
                found.protected.append(path)
            for name in telling & _OTHER_VCS:
                tally.notes.setdefault(Note.OTHER_VCS, join(path, name))
        return owner, mode

    def _read(self, fd: int, path: str, device: int, owner: str, mode: int, names: list[str]) -> None:
        """The inner loop: one lstat a name, and as little else as can be."""
        spec, tally, lstat, uid = self.spec, self.found.tally(owner), os.lstat, self.uid
        prefix = join(path, "")
        if path in self.above_mounts:
            names = [name for name in names if not self._is_mount(prefix + name, tally, mode)]
        blocks = files = 0
        newest, newest_name, newest_blocks = 0.0, "", 0
        for name in names:
            try:
                info = lstat(name, dir_fd=fd)
            except FileNotFoundError:
                continue
            except OSError:
                tally.notes.setdefault(Note.UNREADABLE, prefix + name)
                continue
            if info.st_mode & 0o170000 == 0o040000:
                if info.st_dev != device:
                    tally.notes.setdefault(Note.MOUNT, prefix + name)
                elif not spec.shallow:
                    self.stack.append((prefix + name, info, owner, GIT if name == ".git" else mode, None))
                continue
            files += 1
            if info.st_nlink > 1:
                tally.links.extend((info.st_ino, info.st_blocks, info.st_nlink))
            else:
                blocks += info.st_blocks
            if info.st_mtime > newest:
                newest, newest_name, newest_blocks = info.st_mtime, name, info.st_blocks
            if uid and info.st_uid != uid:
                tally.notes.setdefault(Note.FOREIGN, prefix + name)
        tally.blocks += blocks
        tally.files += files
        if newest > tally.newest_file:
            tally.newest_file = newest
        if newest > spec.recent_after and mode != GIT:
            self.found.recent.append(
                Recent(newest, path, prefix + newest_name, newest_blocks * BLOCK, mode != PLAIN)
            )
        if self.is_protected:
            self.found.protected += filter(self.is_protected, [prefix + name for name in names])
        if mode <= BUILT and files:
            self._pick_files(fd, path, owner, mode, names)

    def _is_mount(self, path: str, tally: Tally, mode: int) -> bool:
        """Known by name, because a stat of a dead mount never returns."""
        if path not in self.spec.mounts:
            return False
        tally.notes.setdefault(Note.MOUNT, path)
        if (
            mode == PLAIN
            and self.spec.finds_scratch
            and (rule := self.recogniser.rule_for(path, [], _NOTHING))
        ):
            self.found.marks.append((path, Role.SCRATCH, rule, (0, 0)))
        return True

    def _pick_files(self, fd: int, path: str, owner: str, mode: int, names: list[str]) -> None:
        """The files that are candidates on their own, or that speak against deleting their folder."""
        spec = self.spec
        if spec.lists_files:
            self.found.files += filter(None, (self._file(fd, path, name, Role.LOG) for name in names))
        elif not spec.finds_scratch:
            return
        listing = "\0".join(names)
        if mode == BUILT:
            self._note_keys(path, owner, listing)
        if not rules.FILE_HINT.search(listing):
            return
        for name in filter(rules.FILE_HINT.search, names):
            part = self._file(fd, path, name, Role.SCRATCH)
            if part and mode == PLAIN:
                self.found.files.append(part)
            elif part and part.rule == rules.DUMP:
                self.found.tally(owner).notes.setdefault(Note.DUMP, part.path)

    def _note_keys(self, path: str, owner: str, listing: str) -> None:
        if match := rules.KEY_MATERIAL.search(listing):
            name = listing[listing.rfind("\0", 0, match.start()) + 1 : match.end()]
            self.found.tally(owner).notes.setdefault(Note.KEY, join(path, name))

    def _file(self, fd: int, folder: str, name: str, role: Role) -> Part | None:
        try:
            info = os.lstat(name, dir_fd=fd)
        except OSError:
            return None
        path = join(folder, name)
        inside = name if path == self.spec.top else relative(path, self.spec.top)
        rule = rules.file_rule(inside, info.st_size) if role is Role.SCRATCH else None
        if not stat.S_ISREG(info.st_mode) or (role is Role.SCRATCH and not rule):
            return None
        size = info.st_blocks * BLOCK
        notes = {Note.FOREIGN: path} if self.uid and info.st_uid != self.uid else {}
        linked = size if info.st_nlink > 1 else 0
        identity = (info.st_dev, info.st_ino)
        return Part(path, role, rule, identity, False, size, linked, 1, info.st_mtime, info.st_mtime, notes)


def _is_empty_file(path: str) -> bool:
    """Some caches plant an empty `.git` only to stop git from looking further up."""
    try:
        info = os.lstat(path)
    except OSError:
        return False
    return stat.S_ISREG(info.st_mode) and not info.st_size
