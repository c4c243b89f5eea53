"""Recognise and prove what a walk meets in a root: checkouts, scratch, links, logs and keep markers."""

import os
import re
import stat
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile

from hygiene_tui.core.facts.references import Link
from hygiene_tui.core.facts.walk import Hazard, MeasuredPath, PathRole
from hygiene_tui.core.paths import join, name_of, parent, upwards, within
from hygiene_tui.core.rules import file_rules, folders, locations
from hygiene_tui.core.tools.ecosystem import NO_PROOF, Contents, Rule
from hygiene_tui.core.tools.native import CMAKE_OUTPUT
from hygiene_tui.system.classifier import Classifier
from hygiene_tui.system.host import read_text
from hygiene_tui.system.proof.prover import Entry
from hygiene_tui.system.recipes import table as recipes
from hygiene_tui.system.walk import contents, recognise, surroundings
from hygiene_tui.system.walk.areas import Area, Areas, strangers
from hygiene_tui.system.walk.single_files import measure_file
from hygiene_tui.system.walk.tally import PendingFolder, Place, SliceTotals, WalkRequest

PERSONAL, SCRATCH, STORE = Place
_UNFINISHED = ("tmp_pack_", "tmp_idx_")
_ENVIRONMENTS = (Contents.PYTHON_PACKAGES, Contents.CONDA_PACKAGES)


class Inspector:
    """It is shown each folder of one slice, and adds what it learns to `found`."""

    def __init__(self, request: WalkRequest, stack: list[PendingFolder], found: SliceTotals) -> None:
        self.request, self.stack, self.found = request, stack, found
        self.recogniser = recognise.recogniser(request.extra_rules)
        self.markers = (
            locations.VCS_STORES | folders.BARE_REPOSITORY | self.recogniser.markers | {folders.KEEP_MARKER}
        )
        self.is_protected = re.compile(request.protect).match if request.protect else None
        self.areas = Areas(request)

    def start(self, is_folder: bool) -> tuple[Place, Area | None]:
        """Return the place and the area of the walk's top."""
        request, top = self.request, self.request.top
        area = Area(top, request.proof, request.rule) if request.proof else None
        if not request.is_aside:
            self.found.protected += surroundings.protections(top, request.protect, request.elsewhere)
        if not is_folder:
            return PERSONAL, area
        if area and request.rule:
            self.found.links += self.areas.inputs(area)
            self._note_recipe(area, top, top)
            return SCRATCH, area
        return STORE if locations.is_in_vcs_store(top) else PERSONAL, area

    def enter(
        self, path: str, info: os.stat_result, owner: str, place: Place, area: Area | None, names: list[str]
    ) -> tuple[str, Place, Area | None, list[str]]:
        """Settle what the folder is. Returns its owner, place and area, and the names left to read."""
        request, found = self.request, self.found
        markers = self.markers.intersection(names)
        if markers and place is not STORE and request.finds_checkouts and self._is_checkout(path, markers):
            owner, area = self._mark(path, PathRole.CHECKOUT, info), None  # git answers for its files
            place = STORE if markers >= folders.BARE_REPOSITORY else place
        if path in request.sessions:  # it is read like a temp folder
            owner, area = self._mark(path, PathRole.RUN, info), Area(path, NO_PROOF)
        elif path in request.named:
            role = request.named[path]
            owner, place = self._mark(path, role, info), SCRATCH
            area = area if role is PathRole.TEST_OUTPUT else None
        elif place is PERSONAL and request.finds_scratch:
            owner, place, area, names = self._enter_personal(path, info, owner, area, names, markers)
            if path in found.aside:
                return owner, place, area, []
        elif area and not area.holds_packages:
            area = self.areas.inner(area, path) or self._area_by_rule(path, area, names, markers)
            if area.top == path and area.proof.contents in _ENVIRONMENTS and not request.is_cache:
                self._note_recipe(area, owner, path)
        elif place is PERSONAL and name_of(path) == "evidence" and contents.is_run_folder(parent(path)):
            owner, place = self._mark(path, PathRole.EVIDENCE, info), SCRATCH
        if markers:
            if folders.KEEP_MARKER in markers:
                found.protected.append(path)
            for name in markers & locations.OTHER_VCS:
                found.tally(owner).hazards.setdefault(Hazard.OTHER_VCS, join(path, name))
                found.other_checkouts.append(path)
        if path.endswith("/site-packages"):
            found.links += surroundings.editable_installs(path, names)
        return owner, place, area, names

    def read(
        self,
        fd: int,
        path: str,
        owner: str,
        place: Place,
        area: Area | None,
        names: list[str],
        entries: Sequence[Entry],
    ) -> None:
        """Prove the open folder's entries, and note those that are protected or are candidates."""
        found, top = self.found, self.request.top
        if area and (unproven := self.areas.read(area, fd, path, entries)):
            found.unproven.setdefault(owner, []).append(unproven)
        if self.is_protected:
            found.protected += filter(self.is_protected, [join(path, name) for name in names])
        if place is STORE and path.endswith("/objects/pack"):
            packs = (name for name in names if name.startswith(_UNFINISHED))
            found.files += filter(
                None, (measure_file(fd, path, name, PathRole.UNFINISHED_PACK, top) for name in packs)
            )
        elif place is PERSONAL:
            self._pick_files(fd, path, names)

    def note_mount(self, path: str, place: Place) -> None:
        """Scratch that is a mount point is listed, so that a person learns why it stays."""
        if (
            place is PERSONAL
            and self.request.finds_scratch
            and (rule := self.recogniser.rule_for(path, [], frozenset()))
        ):
            self.found.marks.append(MeasuredPath(path=path, role=PathRole.SCRATCH, rule=rule, is_folder=True))

    def note_link(self, fd: int, folder: str, name: str, owner: str, place: Place, area: Area | None) -> None:
        with suppress(OSError):
            target = os.path.normpath(os.path.join(folder, os.readlink(name, dir_fd=fd)))
            # One that stays inside its scratch goes with it.
            if place is PERSONAL or not within(target, owner):
                among_packages = place is SCRATCH and (not area or area.holds_packages)
                self.found.links.append(Link(join(folder, name), target, among_packages))

    def _is_checkout(self, path: str, markers: frozenset[str]) -> bool:
        if self.request.shallow or markers >= folders.BARE_REPOSITORY:
            return not self.request.shallow
        # Some caches plant an empty `.git` only to stop git from looking further up.
        if ".git" not in markers or _is_empty_file(f"{path}/.git"):
            return False
        if self.request.worktrees_apart and "/worktrees/" in read_text(f"{path}/.git", 4096):
            self.found.apart.append(path)
        return True

    def _area_by_rule(self, path: str, area: Area, names: list[str], markers: frozenset[str]) -> Area:
        """Return the area for a folder inside scratch or a cache. Another tool may have written it."""
        rule = path != area.top and self.recogniser.rule_for(path, names, markers)
        # A folder that the outer tool's layout covers stays under that proof.
        if rule and not rule.plain_word and not self.areas.is_in_layout(area, path):
            return Area(path, rule.proof, rule)
        # The project of a CMake build may be anywhere.
        return Area(path, CMAKE_OUTPUT) if "CMakeCache.txt" in markers and path != area.top else area

    def _enter_personal(
        self,
        path: str,
        info: os.stat_result,
        owner: str,
        area: Area | None,
        names: list[str],
        markers: frozenset[str],
    ) -> tuple[str, Place, Area | None, list[str]]:
        name, is_top = name_of(path), path == self.request.top
        if name == "evidence" and contents.is_run_folder(parent(path)):
            return self._mark(path, PathRole.EVIDENCE, info), SCRATCH, None, names
        if name in locations.PROGRAM_FOLDERS and locations.is_in_program(path):
            self.found.programs.append(path)
        may_be_scratch = not is_top or self.request.top_may_be_scratch
        if not (rule := may_be_scratch and self.recogniser.rule_for(path, names, markers)):
            # A temp folder may itself be an install or a build, which its own proof then covers.
            if (
                is_top
                and area
                and (rule := self.recogniser.rule_for(path, names, markers))
                and not rule.plain_word
            ):
                area = Area(path, rule.proof)
                self._note_recipe(area._replace(rule=rule), owner, path)
                return owner, SCRATCH, area, names
            return owner, PERSONAL, area, names
        reports = list(filter(file_rules.REPORTS.fullmatch, names)) if rule.keeps_reports else []
        # A task may well be called `builds`, or have an environment made around its files.
        if is_top and (rule.plain_word or reports or strangers(rule, names)):
            return owner, PERSONAL, area, names
        own = Area(path, rule.proof, rule)
        is_aside = self.request.sets_aside and own.holds_packages and not reports and ".git" not in markers
        self._note_surroundings(own, with_inputs=not is_aside)
        if is_aside:
            self.found.aside[path] = rule
        if not reports:
            return self._mark(path, PathRole.SCRATCH, info, own), SCRATCH, own, names
        # The reports stay, so each of the folder's other children is a candidate of its own.
        for other in set(names).difference(reports):
            with suppress(FileNotFoundError):
                child = self._mark(join(path, other), PathRole.SCRATCH, os.lstat(join(path, other)), own)
                self.stack.append((path, info, child, SCRATCH, own, [other]))
        return owner, SCRATCH, area and Area(path, NO_PROOF), reports

    def _note_surroundings(self, scratch: Area, with_inputs: bool) -> None:
        found, path = self.found, scratch.top
        if not path.endswith("/__pycache__"):
            found.links += self.areas.inputs(scratch) if with_inputs else ()
            # An installer that has marked its folder as complete never fills it again.
            inside = takewhile(lambda each: within(each, self.request.top), upwards(parent(path)))
            found.programs += (each for each in inside if os.path.lexists(f"{each}.complete"))

    def _mark(self, path: str, role: PathRole, info: os.stat_result, scratch: Area | None = None) -> str:
        """Have the path measured on its own. Returns it, as the owner of what lies below."""
        identity, is_folder = (info.st_dev, info.st_ino), stat.S_ISDIR(info.st_mode)
        part = MeasuredPath(path=path, role=role, identity=identity, is_folder=is_folder)
        if scratch and (rule := scratch.rule):
            way_back, lockfile = recipes.way_back(rule, scratch.top, self.request.top)
            part = replace(part, rule=rule, way_back=way_back, lockfile=lockfile)
            self._note_recipe(scratch, path, path)
            if not path.endswith("/__pycache__") and contents.may_be_tracked(scratch.top):
                self.found.maybe_tracked.append(path)
        self.found.marks.append(part)
        return path

    def _note_recipe(self, area: Area, owner: str, path: str) -> None:
        """In a recheck, read how to make `path`, which is the area or a part of it."""
        if self.areas.is_exact(area):
            rule = area.rule or Rule(label="", proof=area.proof)
            if recipe := recipes.read_recipe(rule, area.top, self.request.top, self.request.made):
                self.found.recipes.setdefault(owner, []).append(replace(recipe, path=path))

    def _pick_files(self, fd: int, path: str, names: list[str]) -> None:
        """Note the files that are candidates on their own."""
        request = self.request
        if request.lists_files:
            classifier = Classifier(path, request.log_place) if request.log_place else None
            self.found.files += filter(
                None, (measure_file(fd, path, name, PathRole.LOG, request.top, classifier) for name in names)
            )
        if (request.lists_files or request.finds_scratch) and file_rules.FILE_HINT.search("\0".join(names)):
            hinted = filter(file_rules.FILE_HINT.search, names)
            self.found.files += filter(
                None, (measure_file(fd, path, name, PathRole.SCRATCH, request.top) for name in hinted)
            )


def _is_empty_file(path: str) -> bool:
    try:
        info = os.lstat(path)
    except OSError:
        return False
    return stat.S_ISREG(info.st_mode) and not info.st_size
