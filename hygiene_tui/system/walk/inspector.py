"""Say what a walk meets in a root: checkouts, scratch, links, logs and keep markers.

`slices.py` shows it each folder. Which rule a folder meets is in `recognise.py`, and the proofs are in
`proofs.py`.
"""

import os
import re
import stat
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice, takewhile

from hygiene_tui.core.facts.references import Link
from hygiene_tui.core.facts.unproven import ALL_PROVEN, Unproven, Valuable
from hygiene_tui.core.facts.walk import Hazard, MeasuredPath, PathRole, identity_of
from hygiene_tui.core.paths import join, name_of, parent, relative, upwards, within
from hygiene_tui.core.rules import file_rules, locations
from hygiene_tui.core.tools.ecosystem import NO_PROOF, ContentType, Rule
from hygiene_tui.core.tools.native import CMAKE_OUTPUT
from hygiene_tui.core.units import BLOCK
from hygiene_tui.system.classifier import Classifier
from hygiene_tui.system.host import read_text
from hygiene_tui.system.proof.prover import Entry
from hygiene_tui.system.recipes import table as recipes
from hygiene_tui.system.walk import recognise, surroundings
from hygiene_tui.system.walk.proofs import Proofs, ProofScope, unexpected_names
from hygiene_tui.system.walk.request import Inspection, WalkRequest
from hygiene_tui.system.walk.totals import PendingFolder, Position, WalkTotals, Zone

_MOST_MEMBERS = 2000
_MOST_UNPACKED = 4_000_000  # bytes of a compressed tar that are read for its first names


_UNFINISHED_PACKS = ("tmp_pack_", "tmp_idx_")
_ENVIRONMENTS = (ContentType.PYTHON_PACKAGES, ContentType.CONDA_PACKAGES)


class Inspector:
    """It is shown each folder of one slice, and adds what it learns to `found`."""

    def __init__(
        self, request: WalkRequest, inspection: Inspection, stack: list[PendingFolder], found: WalkTotals
    ) -> None:
        self.request, self.inspection, self.stack, self.found = request, inspection, stack, found
        self.top, self.wanted = request.top, inspection.wanted
        self.recogniser = recognise.recogniser(self.wanted.extra_rules)
        # The names whose presence says something about the folder that holds them.
        self.markers = (
            locations.VCS_STORES
            | file_rules.BARE_REPOSITORY
            | self.recogniser.markers
            | {file_rules.KEEP_MARKER}
        )
        pattern = inspection.protection.pattern
        self.is_protected = re.compile(pattern).match if pattern else None
        self.proofs = Proofs(inspection.proving, request.made)

    def start(self, is_folder: bool) -> Position:
        """Return the position of the walk's top."""
        top, proving = self.top, self.inspection.proving
        scope = ProofScope(top, proving.top_proof, proving.top_rule) if proving.top_proof else None
        if not self.inspection.is_of_deferred_folder:  # else the walk around it has done this
            self.found.protected += surroundings.protections(top, self.inspection.protection)
        if not is_folder:
            return Position(top, Zone.PERSONAL, scope)
        if scope and scope.rule:
            self.found.links += self.proofs.inputs(scope)
            self._note_recipe(scope, top, top)
            return Position(top, Zone.SCRATCH, scope)
        return Position(top, Zone.VCS_STORE if locations.is_in_vcs_store(top) else Zone.PERSONAL, scope)

    def enter(
        self, path: str, info: os.stat_result, position: Position, names: list[str]
    ) -> tuple[Position, list[str]]:
        """Decide what the folder is. Returns its own position, and the names that are left to read."""
        wanted, markers = self.wanted, self.markers.intersection(names)
        if markers and position.zone is not Zone.VCS_STORE and self._is_checkout(path, markers):
            position = self._enter_checkout(path, info, position, markers)
        if path in wanted.recorded:
            position = self._enter_recorded(path, info, position)
        elif position.zone is Zone.PERSONAL and wanted.scratch:
            position, names = self._enter_personal(path, info, position, names, markers)
            if path in self.found.deferred:
                return position, []
        elif position.scope and not position.scope.holds_packages:
            scope = self._scope_inside_scratch(path, position.scope, names, markers)
            if scope is not position.scope:
                position = position._replace(scope=scope)
            is_environment = scope.top == path and scope.proof.contents in _ENVIRONMENTS
            if is_environment and not self.inspection.proving.top_is_cache:
                self._note_recipe(scope, position.owner, path)
        elif position.zone is Zone.PERSONAL and surroundings.is_run_evidence(path):
            position = Position(self._add_part(path, PathRole.EVIDENCE, info), Zone.SCRATCH, position.scope)
        if markers:
            self._note_markers(path, position.owner, markers)
        if path.endswith("/site-packages"):
            self.found.links += surroundings.editable_installs(path, names)
        return position, names

    def read(
        self, fd: int, path: str, position: Position, names: list[str], entries: Sequence[Entry]
    ) -> None:
        """Prove the open folder's entries, and note those that are protected or are candidates."""
        found, wanted = self.found, self.wanted
        if position.scope and (unproven := self.proofs.unproven_in(position.scope, fd, path, entries)):
            found.unproven.setdefault(position.owner, []).append(unproven)
        if self.is_protected:
            found.protected += filter(self.is_protected, [join(path, name) for name in names])
        if position.zone is Zone.VCS_STORE and path.endswith("/objects/pack"):
            packs = (name for name in names if name.startswith(_UNFINISHED_PACKS))
            self._add_files(fd, path, packs, PathRole.UNFINISHED_PACK)
        elif position.zone is Zone.PERSONAL:
            if wanted.every_file:
                classifier = Classifier(path, wanted.log_place) if wanted.log_place else None
                self._add_files(fd, path, names, PathRole.LOG, classifier)
            # One search of all the names rules out most folders.
            if (wanted.every_file or wanted.scratch) and file_rules.FILE_HINT.search("\0".join(names)):
                self._add_files(fd, path, filter(file_rules.FILE_HINT.search, names), PathRole.SCRATCH)

    def note_mount(self, path: str, position: Position) -> None:
        """Scratch that is a mount point is listed, so that a person learns why it stays."""
        if position.zone is not Zone.PERSONAL or not self.wanted.scratch:
            return
        if rule := self.recogniser.rule_for(path, [], frozenset()):
            self.found.parts.append(MeasuredPath(path=path, role=PathRole.SCRATCH, rule=rule, is_folder=True))

    def note_link(self, fd: int, folder: str, name: str, position: Position) -> None:
        owner, zone, scope = position
        with suppress(OSError):
            target = os.path.normpath(os.path.join(folder, os.readlink(name, dir_fd=fd)))
            # One that stays inside its scratch goes with it.
            if zone is Zone.PERSONAL or not within(target, owner):
                among_packages = zone is Zone.SCRATCH and (not scope or scope.holds_packages)
                self.found.links.append(Link(join(folder, name), target, among_packages))

    # What sort of folder it is

    def _is_checkout(self, path: str, markers: frozenset[str]) -> bool:
        if self.request.top_level_only or not self.wanted.checkouts:
            return False
        # Some caches plant an empty `.git` only to stop git from searching further up.
        return markers >= file_rules.BARE_REPOSITORY or (
            ".git" in markers and not _is_empty_file(f"{path}/.git")
        )

    def _enter_checkout(
        self, path: str, info: os.stat_result, position: Position, markers: frozenset[str]
    ) -> Position:
        """No proof holds in a checkout: git answers for its files."""
        owner = self._add_part(path, PathRole.CHECKOUT, info)
        if markers >= file_rules.BARE_REPOSITORY:
            return Position(owner, Zone.VCS_STORE, None)
        if self.wanted.worktrees_age_alone and "/worktrees/" in read_text(f"{path}/.git", 4096):
            self.found.aging_alone.append(path)
        return Position(owner, position.zone, None)

    def _enter_recorded(self, path: str, info: os.stat_result, position: Position) -> Position:
        role = self.wanted.recorded[path]
        owner = self._add_part(path, role, info)
        if path in self.wanted.session_scratch:  # it is read like a temp folder
            return Position(owner, position.zone, ProofScope(path, NO_PROOF))
        return Position(owner, Zone.SCRATCH, position.scope if role is PathRole.TEST_OUTPUT else None)

    def _enter_personal(
        self, path: str, info: os.stat_result, position: Position, names: list[str], markers: frozenset[str]
    ) -> tuple[Position, list[str]]:
        """Enter a folder among a person's files, which may be scratch."""
        if surroundings.is_run_evidence(path):
            return Position(self._add_part(path, PathRole.EVIDENCE, info), Zone.SCRATCH, None), names
        if name_of(path) in locations.PROGRAM_FOLDERS and locations.is_in_program(path):
            self.found.programs.append(path)
        is_top = path == self.top
        if is_top and not self.wanted.top_may_be_scratch:
            return self._enter_top(position, names, markers), names
        rule = self.recogniser.rule_for(path, names, markers)
        if not rule:
            return position, names
        reports = list(filter(file_rules.REPORTS.fullmatch, names)) if rule.keeps_reports else []
        # A task may well be called `builds`, or have an environment made around its files.
        if is_top and (rule.has_common_name or reports or unexpected_names(rule, names)):
            return position, names
        scope = ProofScope(path, rule.proof, rule)
        if reports:
            self._note_surroundings(scope)
            self._split_around(reports, info, scope, names)
            reports_scope = ProofScope(path, NO_PROOF) if position.scope else None
            return Position(position.owner, Zone.SCRATCH, reports_scope), reports
        if self.inspection.defers_dependencies and scope.holds_packages and ".git" not in markers:
            self.found.deferred[path] = rule
        self._note_surroundings(scope)
        return Position(self._add_part(path, PathRole.SCRATCH, info, scope), Zone.SCRATCH, scope), names

    def _enter_top(self, position: Position, names: list[str], markers: frozenset[str]) -> Position:
        """A temp folder may itself be an install or a build, which its own proof then covers."""
        rule = self.recogniser.rule_for(self.top, names, markers) if position.scope else None
        if not rule or rule.has_common_name:
            return position
        self._note_recipe(ProofScope(self.top, rule.proof, rule), position.owner, self.top)
        return Position(position.owner, Zone.SCRATCH, ProofScope(self.top, rule.proof))

    def _split_around(
        self, reports: list[str], info: os.stat_result, scratch: ProofScope, names: list[str]
    ) -> None:
        """The reports in the scratch folder stay, so make each of its other children a part of its own."""
        for name in set(names).difference(reports):
            with suppress(FileNotFoundError):
                path = join(scratch.top, name)
                owner = self._add_part(path, PathRole.SCRATCH, os.lstat(path), scratch)
                position = Position(owner, Zone.SCRATCH, scratch)
                self.stack.append(PendingFolder(scratch.top, info, position, [name]))

    def _scope_inside_scratch(
        self, path: str, outer: ProofScope, names: list[str], markers: frozenset[str]
    ) -> ProofScope:
        """Return the scope for a folder inside scratch or a cache. Another tool may have written it."""
        if path == outer.top:
            return outer
        if inner := self.proofs.inner_scope(outer, path):
            return inner
        rule = self.recogniser.rule_for(path, names, markers)
        # A folder that the outer tool's layout covers stays under that proof.
        if rule and not rule.has_common_name and not self.proofs.is_in_layout(outer, path):
            return ProofScope(path, rule.proof, rule)
        # The project of a CMake build may be anywhere.
        return ProofScope(path, CMAKE_OUTPUT) if "CMakeCache.txt" in markers else outer

    # What is noted about it

    def _add_part(
        self, path: str, role: PathRole, info: os.stat_result, scratch: ProofScope | None = None
    ) -> str:
        """Have the path measured on its own. Returns it, as the owner of what lies below."""
        identity, is_folder = identity_of(info), stat.S_ISDIR(info.st_mode)
        part = MeasuredPath(path=path, role=role, identity=identity, is_folder=is_folder)
        if scratch and (rule := scratch.rule):
            way_back, lockfile = recipes.way_back(rule, scratch.top, self.top)
            part = replace(part, rule=rule, way_back=way_back, lockfile=lockfile)
            self._note_recipe(scratch, path, path)
            if not path.endswith("/__pycache__") and surroundings.may_be_tracked(scratch.top):
                self.found.maybe_tracked.append(path)
        self.found.parts.append(part)
        return path

    def _add_files(
        self, fd: int, folder: str, names: Iterable[str], role: PathRole, classifier: Classifier | None = None
    ) -> None:
        for name in names:
            if file := _measure_file(fd, folder, name, role, self.top, classifier):
                self.found.files.append(file)

    def _note_markers(self, path: str, owner: str, markers: frozenset[str]) -> None:
        if file_rules.KEEP_MARKER in markers:
            self.found.protected.append(path)
        for name in markers & locations.OTHER_VCS:
            self.found.of(owner).hazards.setdefault(Hazard.OTHER_VCS, join(path, name))
            self.found.other_checkouts.append(path)

    def _note_surroundings(self, scratch: ProofScope) -> None:
        """Note what the scratch was made from, and any installed program that it is a part of."""
        found, path = self.found, scratch.top
        if path.endswith("/__pycache__"):
            return
        if path not in found.deferred:  # else its own walk reads them
            found.links += self.proofs.inputs(scratch)
        # An installer that has marked its folder as complete never fills it again.
        above = takewhile(lambda folder: within(folder, self.top), upwards(parent(path)))
        found.programs += (folder for folder in above if os.path.lexists(f"{folder}.complete"))

    def _note_recipe(self, scope: ProofScope, owner: str, path: str) -> None:
        """In a recheck, read how to make `path`, which is the scope's folder or a part of it."""
        if self.proofs.is_exact(scope):
            rule = scope.rule or Rule(label="", proof=scope.proof)
            if recipe := recipes.read_recipe(rule, scope.top, self.top, self.request.made):
                self.found.recipes.setdefault(owner, []).append(replace(recipe, path=path))


def _is_empty_file(path: str) -> bool:
    try:
        info = os.lstat(path)
    except OSError:
        return False
    return stat.S_ISREG(info.st_mode) and not info.st_size


def _measure_file(
    fd: int, folder: str, name: str, role: PathRole, top: str, classifier: Classifier | None
) -> MeasuredPath | None:
    """Return the regular file of that name in the open folder. As scratch, it must also meet a file rule.

    With the folder's `classifier`, it is tested for being a log.
    """
    try:
        info = os.lstat(name, dir_fd=fd)
    except OSError:
        return None
    path = join(folder, name)
    inside, rule = name, None
    if role is PathRole.SCRATCH:
        inside = name if path == top else relative(path, top)
        rule = file_rules.file_rule(inside, info.st_size)
    if not stat.S_ISREG(info.st_mode) or (role is PathRole.SCRATCH and not rule):
        return None
    size = info.st_blocks * BLOCK
    hazards = {Hazard.FOREIGN: path} if os.geteuid() not in (0, info.st_uid) else {}
    unproven = ALL_PROVEN
    if rule is file_rules.DUMP:
        unproven = Unproven(valuables={Valuable.DUMP: path})
    elif rule and file_rules.archive_is_precious(inside, _archive_members(path)):
        unproven = Unproven(valuables={Valuable.PRECIOUS: path})
    try:
        why_no_log = classifier.why_no_log(name, info.st_size) if classifier else ""
    except OSError:
        why_no_log = "it cannot be read"
    return MeasuredPath(
        path=path,
        role=role,
        rule=rule,
        identity=identity_of(info),
        size=size,
        linked=size if info.st_nlink > 1 else 0,
        hard_links=array("Q", (info.st_ino, size, 1, info.st_nlink)).tobytes() if info.st_nlink > 1 else b"",
        files=1,
        newest=info.st_mtime,
        newest_file=info.st_mtime,
        changed=info.st_ctime,
        hazards=hazards,
        unproven=unproven,
        why_no_log=why_no_log,
    )


def _archive_members(path: str) -> Iterator[str]:
    """Yield the names that are cheap to read: a zip's index, a tar's headers, the start of a packed tar."""
    import tarfile
    import zipfile

    # Whatever a damaged archive raises, it only means that its path alone must speak for it.
    with suppress(Exception):
        if path.lower().endswith(".zip"):
            with zipfile.ZipFile(path) as zipped:
                yield from zipped.namelist()
            return
        is_plain = path.lower().endswith(".tar")
        with tarfile.open(path, "r:") if is_plain else tarfile.open(path, "r|*") as archive:
            for member in islice(archive, _MOST_MEMBERS):
                yield member.name
                if not is_plain and member.offset_data + member.size > _MOST_UNPACKED:
                    return
