"""A disk's account and its causes in words."""

import json
from collections.abc import Iterator

from hygiene_tui.core import words
from hygiene_tui.core.facts.space import Level, Runaway, Volume
from hygiene_tui.core.facts.usage import BranchKind, Category, DiskBranch, DiskFinding, Survey
from hygiene_tui.core.paths import parent, within
from hygiene_tui.core.snapshot import Snapshot
from hygiene_tui.core.units import MINUTE
from hygiene_tui.features.status.rows import tilde
from hygiene_tui.features.usage.account import AccountPart, account, causes_on, survey_of
from hygiene_tui.features.usage.culprit import culprit, has_looked

UNREAD = "the system, other users, and folders beyond home and temp"
NOT_FOUND = "not in the places that I can read"
_SHARED = "counted twice above: reflinks, compression or shared layers"


def count(branch: DiskBranch, by_entries: bool = False) -> str:
    """Return "154,000 alike files", "12 files", or nothing for one file."""
    entries = words.count(branch.entries, "entry", "entries")
    if branch.is_group:
        alike = f"{branch.members:,} {branch.kind}"
        return f"{alike}, {entries}" if by_entries and branch.entries > branch.members else alike
    if branch.kind is BranchKind.FILE:
        return ""
    return entries if by_entries else words.count(branch.files, "file")


def change(finding: DiskFinding) -> str:
    """Return the measured growth, or else how much was written lately, or else how long it has been idle."""
    branch = finding.branch
    if branch.grown and 10 * branch.grown >= branch.fresh and 1000 * branch.grown >= branch.size:
        return f"{words.signed_size(branch.grown)} in {words.span(finding.seen - branch.earlier[0][0])}"
    age = words.span(finding.seen - branch.newest)
    if branch.kind is BranchKind.FILE and branch.fresh:
        return f"written {age} ago" if finding.seen - branch.newest >= 10 else "written just now"
    if 1000 * branch.fresh > branch.size:
        return f"{words.size(branch.fresh)} written in 2 d"
    return f"last written {age} ago" if branch.newest else ""


def remarks(finding: DiskFinding, volume: Volume) -> str:
    """Return all that is known of a finding besides its size and path."""
    branch = finding.branch
    where = "" if branch.is_in_root else "outside the roots"
    partial = "" if branch.complete else "partly read"
    return ", ".join(filter(None, (count(branch, volume.out_of_inodes), change(finding), where, partial)))


def cause(snapshot: Snapshot, volume: Volume, home: str = "/") -> str:
    """Return the cause in one line. It is empty if the disk is well, or has not been looked at lately."""
    it = culprit(snapshot, volume)
    if it is None:
        is_known = has_looked(snapshot, volume) and (volume.level is not Level.OK or volume.fall[1])
        return NOT_FOUND if is_known else ""
    if it.finding is None:
        return f"{words.size(it.size)} {tilde(it.path, home)} (growing now)"
    many = "spread over many places; the most is " if it.is_one_of_many else ""
    return (
        f"{many}{words.size(it.finding.branch.size)} {tilde(it.path, home)} ({remarks(it.finding, volume)})"
    )


def advice(snapshot: Snapshot, branch: DiskBranch) -> str:
    """Return how to make a group purgeable, unless it is no group or a rule already covers it."""
    folder = parent(branch.path)
    if not branch.is_group or not branch.glob.replace("[0-9]*", "").strip("*"):
        return ""
    covered = (
        within(folder, item.path) or (branch.is_in_root and within(item.path, folder))
        for item in snapshot.found.items
    )
    if any(covered):
        return ""
    path, glob = (json.dumps(text, ensure_ascii=False) for text in (folder, branch.glob))
    return f'If they are leftovers, a root can take them: path = {path}, kind = "temp", match = [{glob}]'


def coverage(survey: Survey, now: float) -> str:
    """Return what a reader must know before trusting a survey; nothing if it is fresh and complete."""
    gaps = [
        "the time ran out" if survey.timed_out else "",
        f"{words.count(survey.unreadable, 'folder')} could not be read" if survey.unreadable else "",
        f"{words.count(survey.private, 'private folder')} left alone" if survey.private else "",
    ]
    partial = f"The look was partial: {', '.join(filter(None, gaps))}." if any(gaps) else ""
    old = f"Measured {words.span(now - survey.time)} ago." if now - survey.time >= MINUTE else ""
    return " ".join(filter(None, (partial, old)))


def what_it_is(volume: Volume) -> str:
    """Return a sentence for a filesystem that is no ordinary disk."""
    if volume.usage.is_windows_drive:
        return "It is Windows' drive C:. Deleting in Linux frees it only once WSL's virtual disk shrinks."
    return f"It is RAM ({volume.usage.fstype}): its files take memory or swap." if volume.in_memory else ""


def stopped(file: Runaway, now: float) -> str:
    return f"stopped {words.span(now - file.last_grew)} ago" + (f", was {file.writer}" if file.writer else "")


def part_name(part: AccountPart, home: str = "/") -> str:
    return tilde(part.path, home) or part.category


def account_line(snapshot: Snapshot, volume: Volume, home: str = "/") -> str:
    """Return "30 GB used: 12 GB tasks, 3 GB ~/Videos, 15 GB not read"."""
    parts = (f"{words.size(it.size)} {part_name(it, home)}" for it in account(snapshot, volume, most_named=2))
    return f"{words.size(volume.usage.used)} used: {', '.join(parts)}" if volume.usage.used else ""


def account_lines(snapshot: Snapshot, volume: Volume, home: str) -> list[str]:
    """Return the account as a table, which ends with the total."""
    notes = {Category.UNREAD: f" ({UNREAD})", Category.SHARED: f" ({_SHARED})"}
    rows = [
        (words.size(it.size), part_name(it, home) + notes.get(it.category, ""))
        for it in account(snapshot, volume)
    ]
    return words.table([*rows, (words.size(volume.usage.used), "used, as df gives it")], "><")


def cause_lines(snapshot: Snapshot, volume: Volume, most: int, home: str = "/") -> Iterator[str]:
    """Yield the likeliest causes under their titles, with any advice, and how far the look went."""
    survey, findings = survey_of(snapshot, volume), causes_on(snapshot, volume)[:most]
    is_filling = volume.free < volume.low or (volume.rate or 0) < 0
    if is_filling and not volume.out_of_inodes and (said := cause(snapshot, volume, home)):
        yield f"Cause: {said}"
    by_title: dict[str, list[DiskFinding]] = {}
    for finding in findings:
        grew = finding.branch.grown or finding.branch.fresh
        title = "Most entries:" if volume.out_of_inodes else "What grew most:" if grew else "Biggest:"
        by_title.setdefault(title, []).append(finding)
    for title, listed in by_title.items():
        yield title
        for finding in listed:
            branch = finding.branch
            yield f"  {words.size(branch.size):>9}  {tilde(branch.path, home)} ({remarks(finding, volume)})"
            yield from (f"{'':13}{line}" for line in filter(None, [advice(snapshot, branch)]))
    yield from filter(None, [coverage(survey, snapshot.now)] if survey else [])
