"""Survey a filesystem, inside and outside the roots, and remember the result."""

import glob
import math
import os
import re
import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from hygiene_tui.core import causes
from hygiene_tui.core.config.values import Root
from hygiene_tui.core.facts.mounts import Mounts
from hygiene_tui.core.facts.space import Level, Volume
from hygiene_tui.core.facts.usage import DiskBranch, DiskFinding, Survey
from hygiene_tui.core.paths import PathSet, join, name_of, name_pattern, parent, upwards, within
from hygiene_tui.core.snapshot import Snapshot
from hygiene_tui.core.units import DAY
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.scope import Scope
from hygiene_tui.store.usage import surveys_file
from hygiene_tui.system import host, places
from hygiene_tui.system.path_aliases import real_path
from hygiene_tui.system.volumes import read_mounts, windows_drive
from hygiene_tui.system.walk.workers import Workers

TIME_LIMIT = 10.0  # seconds that `status` spends on all disks together
_TALLIES_SERVE = 15  # seconds
_ON_MACOS = (
    "Library/Containers/com.docker.docker/Data/vms/0/data/Docker.raw",
    *(f"Library/Group Containers/HUAQ24HBR6.dev.orbstack/data/data.img{end}" for end in ("", ".raw")),
)
_ON_WINDOWS = (
    *("wsl/*/ext4.vhdx", "Packages/*/LocalState/ext4.vhdx", "Docker/wsl/*/*.vhdx"),
    "Temp/wsl-crashes/*.dmp",
)


class Surveyor:
    """Makes and stores surveys of the roots; with `whole`, of the home and temp folders too."""

    def __init__(self, context: Context, whole: bool) -> None:
        self._context, self._whole = context, whole
        self._file = surveys_file(context.scope.places.state)
        self.surveys = {it.mount: it for it in self._file.read_or_empty() if it.whole is whole}
        self.cpu_seconds = 0.0  # that helpers have spent for it

    @property
    def problem(self) -> str:
        """What went wrong with the stored surveys, if anything."""
        return self._file.problem

    def of(self, volumes: Iterable[Volume]) -> tuple[Survey, ...]:
        """Return the latest survey of each volume that has one."""
        return tuple(self.surveys[volume.mount] for volume in volumes if volume.mount in self.surveys)

    def follow_roots(self, snapshot: Snapshot) -> None:
        """Correct what the remembered surveys count as inside, since their roots may have been others."""
        measured, matched = PathSet(_measured(snapshot)), _names_matched(snapshot.roots)

        def is_in_root(branch: DiskBranch) -> bool:
            folder = parent(branch.path)
            if not branch.is_group:
                names = matched.get(folder)
                return bool(measured.above(branch.path) or (names and names.match(name_of(branch.path))))
            is_member = re.compile(name_pattern([branch.glob])).match
            return (branch.is_in_root and folder in matched) or any(
                parent(path) == folder and is_member(name_of(path)) for path in measured.below(folder)
            )

        self.surveys = {mount: causes.with_roots(it, is_in_root) for mount, it in self.surveys.items()}

    def survey(
        self,
        snapshot: Snapshot,
        volume: Volume,
        workers: Workers,
        seconds: float = math.inf,
        cancel: threading.Event | None = None,
    ) -> None:
        """Walk the volume, and keep the result in `surveys` and on disk. A cancelled walk is dropped."""
        from hygiene_tui.system.survey import SurveyWalk, file_branches
        from hygiene_tui.system.survey_slice import SurveyRequest

        scope, mounts, now = self._context.scope, read_mounts(), self._context.clock()
        measured, matched = _measured(snapshot), _names_matched(snapshot.roots)
        wanted = [*measured, *(root.path for root in snapshot.roots if not root.is_partial)]
        wanted += [*matched, *_home_and_temp(scope)] if self._whole else []
        tops = _outermost_on(volume.mount, wanted, mounts)
        private = places.private_folders(root.path for root in scope.config.roots)
        request = SurveyRequest(
            closed=frozenset({*mounts.by_path, *private}.difference(tops)),
            measured=measured,
            matched=matched,
            holders=frozenset(
                folder for path in {*map(parent, measured), *matched} for folder in upwards(path)
            ),
            fresh_after=now - causes.LATELY,
        )
        # Between full scans, the dashboard's tally of an idle folder may be half an hour old.
        in_roots = PathSet(measured if now - snapshot.scanned < _TALLIES_SERVE else ())
        walk = SurveyWalk(tops, request, [it for it in snapshot.found.steady if in_roots.above(it.path)])
        walk.run(workers, seconds, cancel)
        self.cpu_seconds += walk.seconds
        if not (cancel and cancel.is_set()):
            unseen = _virtual_disks(scope, volume, mounts, tops, private) if self._whole else []
            survey = Survey(
                mount=volume.mount,
                time=now,
                used=volume.usage.used,
                branches=(*walk.branches(), *file_branches(unseen, request.fresh_after)),
                whole=self._whole,
                timed_out=walk.timed_out,
                unreadable=walk.unreadable,
                private=sum(
                    within(folder, top) and os.path.isdir(folder) for folder in private for top in tops
                ),
            )
            self._keep(survey)

    def _keep(self, survey: Survey) -> None:
        before = self.surveys.get(survey.mount)
        new = self.surveys[survey.mount] = causes.with_growth(survey, before)
        # A recent full picture is worth more to the next reader than a partial one.
        if not (new.timed_out and before and not before.timed_out and new.time - before.time < DAY):
            self._file.try_update(
                lambda old: [new, *(it for it in old if (it.mount, it.whole) != (new.mount, new.whole))]
            )


def surveyed(context: Context, snapshot: Snapshot, whole: bool, seconds: float) -> Snapshot:
    """Return the snapshot with surveys and causes.

    Disks in trouble are walked, for `seconds` in all. The others get what was remembered.
    """
    surveyor, deadline = Surveyor(context, whole), time.monotonic() + seconds
    surveyor.follow_roots(snapshot)
    troubled = [volume for volume in snapshot.volumes if volume.level is not Level.OK] if seconds else []
    for done, volume in enumerate(troubled):
        share = (deadline - time.monotonic()) / (len(troubled) - done)
        surveyor.survey(snapshot, volume, context.workers, share)
    surveys = surveyor.of(snapshot.volumes)
    return replace(
        snapshot,
        surveys=surveys,
        causes=current_causes(surveys, snapshot.volumes),
        warnings=(*snapshot.warnings, *filter(None, [surveyor.problem])),
    )


def current_causes(surveys: Iterable[Survey], volumes: Sequence[Volume]) -> tuple[DiskFinding, ...]:
    """Return each survey's findings in their order, without those that have since been deleted."""
    short_of_inodes = {volume.mount for volume in volumes if volume.out_of_inodes}
    found = [each for it in surveys for each in causes.findings(it, by_entries=it.mount in short_of_inodes)]
    with suppress(OSError):
        return host.in_time(lambda: tuple(filter(_exists, found)), "causes")
    return tuple(found)


def _exists(finding: DiskFinding) -> bool:
    return os.path.lexists(finding.branch.parent if finding.branch.is_group else finding.branch.path)


def _measured(snapshot: Snapshot) -> frozenset[str]:
    """Return the paths that the scan of the roots covers whole."""
    if snapshot.progress:  # it has not ended
        return frozenset(root.path for root in snapshot.roots if not root.is_partial)
    tasks = snapshot.found.tasks
    return frozenset(it.path for it in tasks if not (it.scan_unit.loose and it.scan_unit.root.match))


def _names_matched(roots: Iterable[Root]) -> dict[str, re.Pattern[str]]:
    globs: dict[str, tuple[str, ...]] = {}
    for root in roots:
        globs[root.path] = (*globs.get(root.path, ()), *root.match)
    return {folder: re.compile(name_pattern(names)) for folder, names in globs.items() if names}


def _home_and_temp(scope: Scope) -> list[str]:
    if scope.confined_to:
        return [scope.confined_to]
    # Whoever sets TMPDIR has said where temporary files go. macOS sets it for everyone.
    set_by_hand = scope.places.env.get("TMPDIR") and not scope.places.temp.startswith("/private/var/folders/")
    usual = [] if set_by_hand else [real_path(folder) for folder in ("/tmp", "/var/tmp")]
    return [scope.places.home, scope.places.temp, *usual]


def _virtual_disks(
    scope: Scope, volume: Volume, mounts: Mounts, tops: Sequence[str], private: Sequence[str]
) -> list[str]:
    """Return the files on the volume that often fill it, and that lie where the walk does not go."""
    paths, drive = [join(scope.places.home, name) for name in _ON_MACOS], windows_drive()
    if drive == volume.mount:
        globs = [f"{glob.escape(drive)}/Users/*/AppData/Local/{name}" for name in _ON_WINDOWS]
        with suppress(OSError):
            paths = host.in_time(lambda: [path for each in globs for path in glob.glob(each)], drive)
    walked, closed = PathSet(tops), PathSet(private)
    return [
        path
        for path in paths
        if mounts.filesystem(path).path == volume.mount and (closed.above(path) or not walked.above(path))
    ]


def _outermost_on(mount: str, paths: Iterable[str], mounts: Mounts) -> list[str]:
    """Return the paths on that filesystem which a walk of the others would not reach."""
    here = {path for path in paths if mounts.filesystem(path).path == mount}
    others = PathSet(here)

    def is_reached(path: str) -> bool:
        outer = None if path == "/" else others.above(parent(path))
        return outer is not None and mounts.holding(outer) == mounts.holding(path)

    return sorted(path for path in here if not is_reached(path))
