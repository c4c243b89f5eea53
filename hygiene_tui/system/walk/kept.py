"""Keep the tally of an idle dependency folder or cache, and tell from a few stats whether it still holds."""

import os
import threading
from collections.abc import MutableMapping
from dataclasses import replace
from typing import NamedTuple

from hygiene_tui.core.hard_links import only_copy
from hygiene_tui.core.paths import within
from hygiene_tui.system.descriptors import open_folder
from hygiene_tui.system.walk.tally import Effort, SliceTotals, WalkRequest
from hygiene_tui.system.walk.witnesses import Witnesses, stamp_of
from hygiene_tui.system.walk.workers import Workers

_AT_ONCE = 400_000  # bytes of names for one helper

Stamped = tuple[bytes, int]  # paths, each ended by a zero byte, and the sum of their stamps


class KeptTally(NamedTuple):
    asked: object  # see `terms_of`
    totals: SliceTotals
    own: Stamped  # its folders, and a few files
    shared: Stamped  # its hard-linked files


class KeptTallies:
    """The tallies by folder, for one pass. Any thread may use it."""

    def __init__(self, kept: MutableMapping[str, KeptTally], workers: Workers) -> None:
        self._kept, self._workers = kept, workers
        self._shared_hold: dict[int, bool] = {}
        self._asking: dict[int, threading.Lock] = {}

    def recall(self, request: WalkRequest) -> SliceTotals | None:
        """Return the folder's tally if it still holds. What it is made of must not be changed."""
        it, effort = self._kept.get(request.top), SliceTotals()
        if not it or it.asked != terms_of(request) or not _is_plain(request):
            return None
        if not self._holds(request.top, it.own, effort):
            return None
        # Installs from one store have the same files, so one look at those serves them all.
        with self._asking.setdefault(shared := it.shared[1], threading.Lock()):
            if shared not in self._shared_hold:
                self._shared_hold[shared] = self._holds(request.top, it.shared, effort)
        found = replace(it.totals, seconds=effort.seconds, disk_waits=effort.disk_waits)
        return found if self._shared_hold[shared] else None

    def keep(self, request: WalkRequest, totals: SliceTotals, own: Witnesses, shared: Witnesses) -> None:
        """Keep it if the folder is idle, and holds nothing that its witnesses do not answer for."""
        top, tally = request.top, totals.tallies.get(request.top)
        is_idle = tally and not tally.hazards and max(tally.newest, tally.newest_file) < request.recent_after
        if is_idle and _is_plain(request) and not totals.marks and not totals.files:
            self._kept[top] = KeptTally(terms_of(request), totals, _stamped(top, own), _stamped(top, shared))
        else:
            self._kept.pop(top, None)

    def _holds(self, top: str, stamped: Stamped, effort: SliceTotals) -> bool:
        (names, stamp), start = stamped, 0
        while start < len(names):
            end = names.find(b"\0", start + _AT_ONCE) + 1 or len(names)
            try:
                found, seconds, waits = self._workers.call(_sum_of_stamps, top, names[start:end])
            except TimeoutError:
                raise
            except OSError:
                return False
            stamp, start = stamp - found, end
            effort.seconds += seconds
            effort.disk_waits += waits
        return not stamp


def terms_of(request: WalkRequest) -> tuple[object, ...]:
    """Return what a tally depends on besides the files. It serves only a walk on the same terms."""
    return request.rule, request.proof, request.extra_rules, request.protect, *request.caches.values()


def _is_plain(request: WalkRequest) -> bool:
    """Whether no mount and none of our own records lies in it."""
    special = (*request.mounts, *request.named, *request.folder_times)
    return not any(within(path, request.top) for path in special)


def _stamped(top: str, witnesses: Witnesses) -> Stamped:
    names = "".join(f"{path}\0" for path in sorted(witnesses.paths))
    relative = f"\0{names}".replace(f"\0{top}/", "\0").replace(f"\0{top}\0", "\0.\0")[1:]
    return only_copy(os.fsencode(relative)), witnesses.stamp


def _sum_of_stamps(top: str, names: bytes) -> tuple[int, float, int]:
    """Return it with the seconds and the waits for the disk that it took. What is absent adds nothing."""
    effort, fd, lstat, total = Effort(), open_folder(top), os.lstat, 0
    try:
        for name in names.split(b"\0")[:-1]:
            try:
                total += stamp_of(lstat(name, dir_fd=fd))
            except FileNotFoundError:
                continue
        return total, *effort.spent()
    finally:
        os.close(fd)
