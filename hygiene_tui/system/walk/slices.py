"""One short slice of a walk. It follows no link, enters no mount, and holds one descriptor at a time."""

import os
import re
import resource
import stat
import time
from contextlib import suppress
from heapq import nlargest

from hygiene_tui.core.facts.references import Link
from hygiene_tui.core.facts.walk import Hazard, MeasuredPath, PathRole, RecentFile
from hygiene_tui.core.paths import join, name_of, parent, upwards, within
from hygiene_tui.core.rules import file_rules, folders, locations
from hygiene_tui.core.rules.folders import Rule, Zone
from hygiene_tui.system.descriptors import open_folder
from hygiene_tui.system.host import read_text
from hygiene_tui.system.walk import contents, recognise, surroundings
from hygiene_tui.system.walk.single_files import measure_file
from hygiene_tui.system.walk.tally import (
    BLOCK,
    RECENT_FOLDERS,
    PendingFolder,
    SliceTotals,
    Tally,
    WalkRequest,
)

SLICE = 0.06
CHUNK = 4000  # names; a huge flat folder is shared between slices

PERSONAL, OUTPUT, MIXED, STRAY, STRANGER, PACKAGES, STORE = Zone
_DOWNLOADS = ("/node_modules", "/site-packages", "/SourcePackages", "/_deps", "/CMakeFiles", ".noindex")
_UNFINISHED = ("tmp_pack_", "tmp_idx_")
_NOTHING: frozenset[str] = frozenset()


def walk_slice(
    request: WalkRequest, stack: list[PendingFolder] | None
) -> tuple[SliceTotals, list[PendingFolder]]:
    """Start at the top, or go on with `stack`. Returns what was found, and what is left."""
    started, before = time.monotonic(), resource.getrusage(resource.RUSAGE_SELF)
    walk = _Walk(request, stack or [])
    if stack is None:
        walk.start()
    while walk.stack:
        walk.visit(*walk.stack.pop())
        if time.monotonic() - started > SLICE:
            break
    walk.found.recent = nlargest(RECENT_FOLDERS, walk.found.recent)
    after = resource.getrusage(resource.RUSAGE_SELF)
    walk.found.disk_waits = min(after.ru_nvcsw - before.ru_nvcsw, after.ru_inblock - before.ru_inblock)
    walk.found.seconds = time.monotonic() - started
    return walk.found, walk.stack


class _Walk:
    def __init__(self, request: WalkRequest, stack: list[PendingFolder]) -> None:
        self.request, self.stack, self.found = request, stack, SliceTotals()
        self.recogniser = recognise.recogniser(request.extra_rules)
        self.markers = (
            locations.VCS_STORES | folders.BARE_REPOSITORY | self.recogniser.markers | {folders.KEEP_MARKER}
        )
        self.is_protected = re.compile(request.protect).match if request.protect else None
        self.above_mounts = {parent(mount) for mount in request.mounts}
        self.uid = os.geteuid()

    def start(self) -> None:
        top, found = self.request.top, self.found
        try:
            info = os.lstat(top)
        except (FileNotFoundError, NotADirectoryError):
            return
        except OSError:
            found.top = ((0, 0), True)
            found.tally(top).hazards[Hazard.UNREADABLE] = top
            return
        found.top = ((info.st_dev, info.st_ino), stat.S_ISDIR(info.st_mode))
        for path in upwards(top):
            if os.path.lexists(join(path, folders.KEEP_MARKER)) or (
                self.is_protected and self.is_protected(path)
            ):
                found.protected.append(path)
        for here, there in self.request.elsewhere:
            if any(os.path.lexists(join(path, folders.KEEP_MARKER)) for path in upwards(there)):
                found.protected.append(here)
        if stat.S_ISDIR(info.st_mode):
            self.stack.append((top, info, top, STORE if locations.is_in_vcs_store(top) else PERSONAL, None))
        else:
            self.visit(parent(top), info, top, PERSONAL, [name_of(top)])

    def visit(self, path: str, info: os.stat_result, owner: str, zone: Zone, names: list[str] | None) -> None:
        fd = -1
        try:
            fd = open_folder(path)
            if names is None:
                names = os.listdir(fd)
                if self.request.only_names:
                    names = list(filter(re.compile(self.request.only_names).match, names))
                owner, zone, names = self._enter(path, info, owner, zone, names)
            while len(names) > CHUNK:
                self.stack.append((path, info, owner, zone, names[-CHUNK:]))
                del names[-CHUNK:]
            self._read(fd, path, info.st_dev, owner, zone, names)
        except FileNotFoundError:
            pass
        except OSError:
            if names is None:
                owner = self._enter(path, info, owner, zone, [])[0]
            self.found.tally(owner).hazards.setdefault(Hazard.UNREADABLE, path)
        finally:
            if fd >= 0:
                os.close(fd)

    def _enter(
        self, path: str, info: os.stat_result, owner: str, zone: Zone, names: list[str]
    ) -> tuple[str, Zone, list[str]]:
        """Settle what the folder is, and count the folder itself. Returns the names that are left to read."""
        request, found = self.request, self.found
        markers = self.markers.intersection(names)
        if markers and zone is not STORE and not request.shallow:
            owner, zone = self._enter_checkout(path, info, owner, zone, markers)
        if path in request.named:
            owner, zone = self._mark(path, request.named[path], info), PACKAGES
        elif zone is PERSONAL:
            owner, zone, names = self._enter_personal(path, info, owner, names, markers)
        elif zone < PACKAGES and path.endswith(_DOWNLOADS):
            zone = PACKAGES
        elif MIXED <= zone <= STRAY and (rule := self.recogniser.rule_for(path, names, markers)):
            zone, names = self._by_zone(rule, path, info, owner, names)
        elif MIXED <= zone <= STRAY and ("CMakeCache.txt" in markers or ".fingerprint" in names):
            zone = OUTPUT  # a CMake build, or a Cargo profile
        tally = found.tally(owner)
        if OUTPUT <= zone <= STRAY and names and path != owner and file_rules.is_evidence_folder(path, zone):
            tally.hazards.setdefault(Hazard.PRECIOUS, path)
        if not request.shallow:
            tally.blocks += info.st_blocks
            # Any git command touches git's folders, even one that only looks.
            if zone is not STORE and info.st_mtime > tally.newest:
                tally.newest = max(tally.newest, request.folder_times.get(path, info.st_mtime))
        if self.uid and info.st_uid != self.uid:
            tally.hazards.setdefault(Hazard.FOREIGN, path)
        if markers:
            if folders.KEEP_MARKER in markers:
                found.protected.append(path)
            for name in markers & locations.OTHER_VCS:
                tally.hazards.setdefault(Hazard.OTHER_VCS, join(path, name))
                found.other_checkouts.append(path)
        if path.endswith("/site-packages"):
            found.links += surroundings.editable_installs(path, names)
        return owner, zone, names

    def _enter_checkout(
        self, path: str, info: os.stat_result, owner: str, zone: Zone, markers: frozenset[str]
    ) -> tuple[str, Zone]:
        if markers >= folders.BARE_REPOSITORY:
            return self._mark(path, PathRole.CHECKOUT, info), STORE
        # Some caches plant an empty `.git` only to stop git from looking further up.
        if ".git" not in markers or _is_empty_file(f"{path}/.git"):
            return owner, zone
        if self.request.worktrees_apart and "/worktrees/" in read_text(f"{path}/.git", 4096):
            self.found.apart.append(path)
        # Git accounts for the sources of a clone in scratch.
        return self._mark(path, PathRole.CHECKOUT, info), OUTPUT if MIXED <= zone <= STRANGER else zone

    def _enter_personal(
        self, path: str, info: os.stat_result, owner: str, names: list[str], markers: frozenset[str]
    ) -> tuple[str, Zone, list[str]]:
        name = name_of(path)
        if name == "evidence" and contents.is_run_folder(parent(path)):
            return self._mark(path, PathRole.EVIDENCE, info), PACKAGES, names
        if name in locations.PROGRAM_FOLDERS and locations.is_in_program(path):
            self.found.programs.append(path)
        if not self.request.finds_scratch or (
            path == self.request.top and not self.request.top_may_be_scratch
        ):
            return owner, PERSONAL, names
        if not (rule := self.recogniser.rule_for(path, names, markers)):
            return owner, PERSONAL, names
        # A task may well be called `builds`, or have an environment made around its files.
        if path == self.request.top and (
            rule.plain_word or STRANGER in recognise.zones_of(rule, path, names)
        ):
            return owner, PERSONAL, names
        reports = list(filter(file_rules.REPORTS.fullmatch, names)) if rule.keeps_reports else []
        if reports and path == self.request.top:
            return owner, PERSONAL, names
        if reports:
            self._mark_all_but(reports, rule, path, info, names)
            return owner, PACKAGES, reports
        self._mark(path, PathRole.SCRATCH, info, rule)
        return path, *self._by_zone(rule, path, info, path, names)

    def _by_zone(
        self, rule: Rule, path: str, info: os.stat_result, owner: str, names: list[str]
    ) -> tuple[Zone, list[str]]:
        """Queue a scratch folder's children zone by zone. Returns those of one zone, to be read now."""
        zones, hazards = recognise.zones_of(rule, path, names), self.found.tally(owner).hazards
        for zone, children in zones.items():
            for hazard, example in contents.unexplained(path, children, zone, owner, at_top=True).items():
                hazards.setdefault(hazard, example)
        if "pyvenv.cfg" in rule.holds and (script := recognise.handmade_script(path)):
            hazards.setdefault(Hazard.UNEXPLAINED, script)
        now = zones.popitem() if zones else (rule.inside, [])
        self.stack += ((path, info, owner, zone, children) for zone, children in zones.items())
        return now

    def _mark_all_but(
        self, reports: list[str], rule: Rule, path: str, info: os.stat_result, names: list[str]
    ) -> None:
        """The reports stay, so each of the folder's other children is a candidate of its own."""
        for zone, children in recognise.zones_of(rule, path, names).items():
            for name in set(children).difference(reports):
                child = join(path, name)
                with suppress(FileNotFoundError):
                    self._mark(child, PathRole.SCRATCH, os.lstat(child), rule, rebuilt_as=path)
                    self.found.tally(child).hazards |= contents.unexplained(
                        path, [name], zone, path, at_top=True
                    )
                    self.stack.append((path, info, child, zone, [name]))

    def _mark(
        self, path: str, role: PathRole, info: os.stat_result, rule: Rule | None = None, rebuilt_as: str = ""
    ) -> str:
        """Have the path measured on its own. Returns it, as the owner of what lies below."""
        way_back, lockfile = (
            recognise.way_back(rule, rebuilt_as or path, self.request.top) if rule else (None, "")
        )
        self.found.marks.append(
            MeasuredPath(
                path=path,
                role=role,
                rule=rule,
                identity=(info.st_dev, info.st_ino),
                is_folder=stat.S_ISDIR(info.st_mode),
                way_back=way_back,
                lockfile=lockfile,
            )
        )
        return path

    def _read(self, fd: int, path: str, device: int, owner: str, zone: Zone, names: list[str]) -> None:
        """The inner loop: one lstat a name, and as little else as can be."""
        request, tally, lstat, uid = self.request, self.found.tally(owner), os.lstat, self.uid
        prefix = join(path, "")
        if path in self.above_mounts:
            names = [name for name in names if not self._is_mount(prefix + name, tally, zone)]
        blocks = files = 0
        newest, newest_name, newest_blocks = 0.0, "", 0
        for name in names:
            try:
                info = lstat(name, dir_fd=fd)
            except FileNotFoundError:
                continue
            except OSError:
                tally.hazards.setdefault(Hazard.UNREADABLE, prefix + name)
                continue
            if info.st_mode & 0o170000 != 0o100000:
                if stat.S_ISDIR(info.st_mode):
                    if info.st_dev != device:
                        tally.hazards.setdefault(Hazard.MOUNT, prefix + name)
                    elif not request.shallow:
                        below = STORE if name in locations.VCS_STORES else zone
                        self.stack.append((prefix + name, info, owner, below, None))
                    continue
                if stat.S_ISLNK(info.st_mode):
                    self._record_link(fd, path, name, owner, zone)
            files += 1
            if info.st_nlink > 1:
                tally.links.extend((info.st_ino, info.st_blocks, info.st_nlink))
            else:
                blocks += info.st_blocks
            if info.st_mtime > newest:
                newest, newest_name, newest_blocks = info.st_mtime, name, info.st_blocks
            if uid and info.st_uid != uid:
                tally.hazards.setdefault(Hazard.FOREIGN, prefix + name)
        tally.blocks += blocks
        tally.files += files
        if newest > tally.newest_file:
            tally.newest_file = newest
        if newest > request.recent_after and zone is not STORE:
            self.found.recent.append(
                RecentFile(newest, path, prefix + newest_name, newest_blocks * BLOCK, zone is not PERSONAL)
            )
        if self.is_protected:
            self.found.protected += filter(self.is_protected, [prefix + name for name in names])
        if zone is STORE and path.endswith("/objects/pack"):
            packs = (name for name in names if name.startswith(_UNFINISHED))
            self.found.files += filter(
                None, (measure_file(fd, path, it, PathRole.UNFINISHED_PACK, request.top) for it in packs)
            )
        elif zone < PACKAGES:
            self._pick_files(fd, path, owner, zone, names)

    def _record_link(self, fd: int, folder: str, name: str, owner: str, zone: Zone) -> None:
        with suppress(OSError):
            target = os.path.normpath(os.path.join(folder, os.readlink(name, dir_fd=fd)))
            # One that stays inside its scratch goes with it.
            if zone is PERSONAL or not within(target, owner):
                self.found.links.append(Link(join(folder, name), target, zone is PACKAGES))

    def _is_mount(self, path: str, tally: Tally, zone: Zone) -> bool:
        """Whether it is a mount point, which is then noted. A stat of a dead mount would never return."""
        if path not in self.request.mounts:
            return False
        tally.hazards.setdefault(Hazard.MOUNT, path)
        if (
            zone is PERSONAL
            and self.request.finds_scratch
            and (rule := self.recogniser.rule_for(path, [], _NOTHING))
        ):
            self.found.marks.append(MeasuredPath(path=path, role=PathRole.SCRATCH, rule=rule, is_folder=True))
        return True

    def _pick_files(self, fd: int, path: str, owner: str, zone: Zone, names: list[str]) -> None:
        """Note the files that are candidates on their own, or that speak against deleting their folder."""
        tally, top = self.found.tally(owner), self.request.top
        if self.request.lists_files:
            self.found.files += filter(
                None, (measure_file(fd, path, name, PathRole.LOG, top) for name in names)
            )
        elif not self.request.finds_scratch:
            return
        if zone is not PERSONAL:
            tally.hazards = contents.unexplained(path, names, zone, owner) | tally.hazards
        if not file_rules.FILE_HINT.search("\0".join(names)):
            return
        for name in filter(file_rules.FILE_HINT.search, names):
            part = measure_file(fd, path, name, PathRole.SCRATCH, top)
            if part and zone is PERSONAL:
                self.found.files.append(part)
            elif part:
                tally.hazards = {**part.hazards, **tally.hazards}


def _is_empty_file(path: str) -> bool:
    try:
        info = os.lstat(path)
    except OSError:
        return False
    return stat.S_ISREG(info.st_mode) and not info.st_size
