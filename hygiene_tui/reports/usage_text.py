"""What fills a disk, split into parts that add up to `df`, and what made it grow, in words."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from hygiene_tui.core import words
from hygiene_tui.core.causes import culprit
from hygiene_tui.core.facts.space import Level, Volume
from hygiene_tui.core.facts.usage import Category, Cause, CauseKind, DiskScan, DiskUsage, Measure
from hygiene_tui.core.growth import summed
from hygiene_tui.core.paths import name_of, upwards
from hygiene_tui.core.sizes import LEAST_SIZE
from hygiene_tui.core.snapshot import Snapshot
from hygiene_tui.core.units import DAY, MB
from hygiene_tui.engine.projects import owners
from hygiene_tui.reports.lines import join_present
from hygiene_tui.reports.rows import tilde

_MOST_NAMED = 5


@dataclass(frozen=True, slots=True)
class AccountPart:
    category: Category
    size: int
    path: str = ""  # of a folder outside the roots


def account(snapshot: Snapshot, volume: Volume, most_named: int = _MOST_NAMED) -> list[AccountPart]:
    """Return parts whose sizes add up to the used bytes exactly. No part is empty."""
    usage, sizes = snapshot.usage_of(volume), dict(volume.categories)
    if usage and usage.scan.containers is None:  # the engine's files are among the folders
        sizes.pop(Category.CONTAINERS, None)
    parts = [AccountPart(category, size) for category, size in sizes.items()]
    if usage and usage.scan.whole:
        parts += _folders_outside_roots(snapshot, usage.scan, most_named)
    held_open = sum(file.size for file in snapshot.held_open if file.mount == volume.mount)
    parts.append(AccountPart(Category.DELETED, held_open))
    rest = volume.usage.used - sum(part.size for part in parts)
    parts.append(AccountPart(Category.UNREAD if rest > 0 else Category.SHARED, rest))
    return [part for part in parts if part.size]


def _folders_outside_roots(snapshot: Snapshot, scan: DiskScan, most_named: int) -> list[AccountPart]:
    """Return the biggest folders by name, and one part for all the others."""
    outside = outside_roots(snapshot, scan)
    tops = scan.children.get("", ())
    below_tops = (path for top in tops for path in scan.children.get(top, ()))
    # A folder that is nearly all roots is not worth a line.
    notable = [path for path in below_tops if 100 * outside[path] > scan.totals[path].size]
    named = sorted(notable, key=lambda path: -outside[path])[:most_named]
    rest = sum(outside[top] for top in tops) - sum(outside[path] for path in named)
    parts = [AccountPart(Category.OTHER, outside[path], path) for path in named]
    return [*parts, AccountPart(Category.OTHER, max(0, rest))]


def outside_roots(snapshot: Snapshot, scan: DiskScan) -> Counter[str]:
    """Return the bytes at each node, with all inside it, that no task or worktree counts."""
    known = owners(snapshot.found)
    own = Counter({path: node.size for path, node in scan.nodes.items()})
    for task in (task for project in known.found for task in project.tasks):
        if snapshot.disk_of(task.path) == scan.mount:
            nearest_node = next((path for path in upwards(task.path) if path in own), task.path)
            own[nearest_node] -= known.sizes[task.key]
    return summed(own, scan.nodes)


UNREAD = "the system, other users, and folders beyond home and temp"
NOT_FOUND = "not in the places that I can read"
_SHARED = "counted twice above: reflinks, compression or shared layers"
_PLACES = {
    CauseKind.CONTAINERS: "the container engine",
    CauseKind.SCATTERED: "many small changes",
    CauseKind.UNEXPLAINED: NOT_FOUND,
}
_TITLES = {
    Measure.GROWTH: "What grew most:",
    Measure.WRITTEN: "Written lately:",
    Measure.SIZE: "Biggest:",
    Measure.ENTRIES: "Most entries:",
}


def place(cause: Cause, home: str = "/") -> str:
    return _PLACES.get(cause.kind) or tilde(cause.path, home)


def size(cause: Cause) -> int:
    """Return all that lies there, old and new."""
    if cause.alike:
        return cause.alike.size
    return cause.bytes if cause.is_rest else cause.node.size


def amount(cause: Cause) -> str:
    """Return its growth with a sign; or its size, where no growth is known."""
    if cause.measure is Measure.GROWTH and cause.bytes:
        return words.signed_size(cause.bytes)
    return words.size(cause.node.size if cause.measure is Measure.ENTRIES else size(cause))


def what(cause: Cause) -> str:
    """Return "40 new worktrees of web", "900 alike files named core.<n>", "12 files", or nothing."""
    if cause.kind is CauseKind.WORKTREES:
        return f"{len(cause.worktrees):,} new worktrees of {name_of(cause.repository).removesuffix('.git')}"
    if cause.kind is CauseKind.DELETED:
        return "deleted, but still open"
    if cause.kind is not CauseKind.FOLDER:
        return ""
    if alike := cause.alike:
        return f"{alike.count:,} alike {'folders' if alike.are_folders else 'files'} named {alike.pattern}"
    if cause.is_rest:
        return "the rest of it"
    return "" if cause.measure is Measure.ENTRIES else words.count(cause.node.files, "file")


def who(cause: Cause) -> str:
    """Return how fast it is growing, and which process writes there or holds it."""
    names = words.some([f"{name}, pid {pid}" for pid, name in cause.processes], 1)
    if cause.rate:
        return f"growing {words.rate(cause.rate)}" + (f" by {names}" if names else "")
    return f"in {names}" if names else ""


def remarks(cause: Cause, now: float) -> str:
    """Return all that is known of a cause besides its amount and its place."""
    is_in_tree = cause.kind in (CauseKind.FILE, CauseKind.FOLDER)
    outside = "outside the roots" if is_in_tree and not cause.is_in_root else ""
    details = f"{what(cause)} {who(cause)}" if cause.processes and not cause.rate else what(cause)
    return join_present(", ", details, who(cause) if cause.rate else _history(cause, now), outside)


def _history(cause: Cause, now: float) -> str:
    node = cause.node
    if cause.measure is Measure.ENTRIES:
        return words.count(cause.bytes, "entry", "entries")
    if cause.measure is Measure.GROWTH:
        is_all_new = cause.is_rest or cause.kind is CauseKind.UNEXPLAINED or 10 * cause.bytes >= 9 * node.size
        return "" if is_all_new else f"now {words.size(node.size)}"
    if cause.measure is Measure.WRITTEN and 10 * cause.bytes < 9 * size(cause):
        return f"{words.size(cause.bytes)} written in 2 d"
    if not node.newest:
        return ""
    age = "just now" if now - node.newest < 10 else f"{words.span(now - node.newest)} ago"
    return f"written {age}" if cause.measure is Measure.WRITTEN else f"last written {age}"


def described(cause: Cause, now: float, home: str = "/") -> str:
    """Return its place with its remarks."""
    said = remarks(cause, now)
    return place(cause, home) + (f" ({said})" if said else "")


def since(when: float, now: float) -> str:
    """Return "since 09:00", "since yesterday 09:00", "since Monday 09:00" or "since 3 Dec"."""
    then = time.localtime(when)
    days = (date.fromtimestamp(now) - date.fromtimestamp(when)).days
    if now - when >= 6 * DAY:
        return f"since {then.tm_mday} {time.strftime('%b', then)}"
    if days < 1:
        return time.strftime("since %H:%M", then)
    return time.strftime("since yesterday %H:%M" if days == 1 else "since %A %H:%M", then)


def _starting_a_sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


class CauseLine(NamedTuple):
    """In three parts, so that a narrow screen can shorten each in its own way."""

    amount: str = ""
    place: str = ""
    remarks: str = ""

    def __str__(self) -> str:
        return join_present(" ", *self)


def cause(snapshot: Snapshot, volume: Volume, home: str = "/") -> CauseLine:
    """Return the cause in one line. A green disk has none."""
    usage = snapshot.usage_of(volume)
    if volume.level is not Level.OK and snapshot.is_rescanning:
        return CauseLine(
            remarks="scanning again, since df has moved…" if usage and usage.change else "scanning…"
        )
    if usage is None or (found := culprit(usage, volume)) is None:
        return CauseLine()
    details, period = remarks(found, snapshot.now), ""
    if usage.change is None:
        details = join_present("; ", details, "no earlier scan to compare with")
    elif found.measure is Measure.GROWTH and found.bytes:
        period = since(usage.change.since, snapshot.now)
    elif found.measure in (Measure.WRITTEN, Measure.SIZE):
        details = join_present("; ", details, f"little has grown {since(usage.change.since, snapshot.now)}")
    return CauseLine(
        amount(found), place(found, home), f"({details}) {period}".strip() if details else period
    )


def change_line(usage: DiskUsage, now: float) -> str:
    """Return how df has changed over the period, and how much of that no cause explains."""
    if not (change := usage.change):
        return "There is no earlier scan to compare with."
    unexplained = f", of which {words.signed_size(change.unexplained)} is unexplained"
    period = _starting_a_sentence(since(change.since, now))
    said = f"{period}, used space has changed by {words.signed_size(change.used_change)}"
    return said + (unexplained if abs(change.unexplained) >= LEAST_SIZE else "") + "."


def grew_by(usage: DiskUsage, now: float) -> str:
    if not (change := usage.change):
        return "There is no earlier scan to compare with."
    verb = "grew" if change.used_change >= 0 else "shrank"
    period = _starting_a_sentence(since(change.since, now))
    return f"{period} it {verb} by {words.size(abs(change.used_change))}."


def for_triage(usage: DiskUsage, most: int) -> list[Cause]:
    """Return the likeliest cause, and those of its kind or growing that are not small beside it."""
    if not usage.findings:
        return []
    first = usage.findings[0]
    least = min(first.bytes // 100, 100 * MB)
    alike = (cause for cause in usage.findings if cause.measure in (first.measure, Measure.GROWTH))
    return [cause for cause in alike if cause.rate or cause.bytes >= least][:most]


def coverage(scan: DiskScan) -> str:
    """Return what a reader must know before trusting a scan; nothing if it is complete."""
    gaps = []
    if scan.gaps:
        gaps.append(f"{words.count(len(scan.gaps), 'folder')} not read to the end")
    if scan.unreadable:
        gaps.append(f"{words.count(scan.unreadable, 'folder')} could not be read")
    if scan.private:
        gaps.append(f"{words.count(scan.private, 'private folder')} left alone")
    return f"The scan was partial: {', '.join(gaps)}." if gaps else ""


def what_it_is(volume: Volume) -> str:
    """Return a sentence for a filesystem that is no ordinary disk."""
    if volume.usage.is_windows_drive:
        return "It is Windows' drive C:. Deleting in Linux frees it only once WSL's virtual disk shrinks."
    return f"It is RAM ({volume.usage.fstype}): its files take memory or swap." if volume.in_memory else ""


def part_name(part: AccountPart, home: str = "/") -> str:
    return tilde(part.path, home) or part.category


def account_line(snapshot: Snapshot, volume: Volume, home: str = "/") -> str:
    """Return "30 GB used: 12 GB tasks, 3 GB ~/Videos, 15 GB not read"."""
    parts = (
        f"{words.size(part.size)} {part_name(part, home)}" for part in account(snapshot, volume, most_named=2)
    )
    return f"{words.size(volume.usage.used)} used: {', '.join(parts)}" if volume.usage.used else ""


def account_lines(snapshot: Snapshot, volume: Volume, home: str) -> list[str]:
    """Return the account as a table, which ends with the total."""
    notes = {Category.UNREAD: f" ({UNREAD})", Category.SHARED: f" ({_SHARED})"}
    rows = [
        (words.size(part.size), part_name(part, home) + notes.get(part.category, ""))
        for part in account(snapshot, volume)
    ]
    return words.table([*rows, (words.size(volume.usage.used), "used, as df gives it")], "><")


def cause_lines(snapshot: Snapshot, volume: Volume, most: int, home: str = "/") -> Iterator[str]:
    """Yield the cause, the likeliest places under their titles, and how far the scan went.

    Of a green disk, only what grew is listed.
    """
    if not (usage := snapshot.usage_of(volume)):
        return
    if said := str(cause(snapshot, volume, home)):
        yield f"Cause: {said}"
    if usage.change or not said:
        yield change_line(usage, snapshot.now)
    by_title: dict[str, list[Cause]] = {}
    for found in listed(usage, volume)[:most]:
        by_title.setdefault(_TITLES[found.measure], []).append(found)
    for title, causes in by_title.items():
        yield title
        for found in causes:
            yield f"  {amount(found):>9}  {described(found, snapshot.now, home)}"
    if gaps := coverage(usage.scan):
        yield gaps


def listed(usage: DiskUsage, volume: Volume) -> list[Cause]:
    """Return the causes worth listing: for a green disk, those that grew."""
    if volume.level is not Level.OK:
        return list(usage.findings)
    return [found for found in usage.findings if found.measure is Measure.GROWTH and found.bytes]
