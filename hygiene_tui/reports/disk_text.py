"""A disk's level, trend, thresholds and budgets in words, and the text of an alert."""

from collections.abc import Sequence
from heapq import nlargest

from hygiene_tui.core import words
from hygiene_tui.core.facts.space import HeldOpen, Level, Volume, Writer
from hygiene_tui.core.paths import name_of
from hygiene_tui.core.snapshot import Budget, Growth, Snapshot, Task
from hygiene_tui.core.units import DAY, MB
from hygiene_tui.reports import usage_text
from hygiene_tui.reports.lines import join_present


def headline(snapshot: Snapshot) -> list[str]:
    """Return the parts of the verdict on the worst disk. The first is its level."""
    if not snapshot.volumes:
        return ["READING", "the disks"]
    worst = snapshot.volumes[0]
    several = len(snapshot.volumes) > 1
    free = f"{words.size(worst.free)} free"
    if several or worst.name != worst.mount:
        free += f" on {worst.name}" if len(worst.name) <= 24 else f" on …/{name_of(worst.mount)}"
    if worst.in_memory:
        free += " (RAM)"
    parts = [worst.level.upper(), free]
    if worst.out_of_inodes:
        parts.append("out of inodes")
    if worst.rate is not None:
        parts.append(trend(worst))
    counted = [worst] if several and worst.level is not Level.OK else snapshot.volumes
    if any(volume.can_go for volume in counted) or snapshot.progress is None:
        parts.append(can_go(counted))
    return parts


def can_go(volumes: Sequence[Volume]) -> str:
    """Return the one figure for what a bulk selection frees."""
    frees = sum(volume.can_go for volume in volumes)
    if not frees:
        return "nothing can go"
    is_lossless = frees - sum(volume.lossless for volume in volumes) < min(frees, MB)
    return f"{words.size(frees)} can go" + (", nothing lost" if is_lossless else "")


def trend(volume: Volume) -> str:
    if volume.rate is None:
        return ""
    return f"{'falling' if volume.rate < 0 else 'rising'} {words.rate(abs(volume.rate))}"


def forecast(volume: Volume) -> str:
    under = volume.free <= volume.critical
    seconds = volume.seconds_until(0 if under else volume.critical)
    return "" if seconds is None else f"{'full' if under else 'critical'} in {words.span(seconds)}"


def outlook(volume: Volume) -> str:
    return join_present(", ", trend(volume), forecast(volume))


def thresholds(volume: Volume) -> str:
    text = f"low under {words.size(volume.low)}, critical under {words.size(volume.critical)}"
    return text + (" (scaled to a small disk)" if volume.scaled else "")


def outside(volume: Volume) -> str:
    if volume.outside_roots is None:
        return ""
    return (
        f"{words.size(volume.outside_roots)} of the {words.size(volume.usage.used)} used is outside the roots"
    )


def budget_text(budget: Budget) -> str:
    said = f"holds {words.size(budget.size)} of its budget of {words.size(budget.limit)}"
    if not budget.can_be_met:
        return (
            f"{said}, which cannot be met: {words.size(budget.after)} is evidence, work, unproven or in use"
        )
    return f"{said}; a purge would leave {words.size(budget.after)}" if budget.size > budget.limit else said


def guard_text(snapshot: Snapshot) -> str:
    """Return what the guard last did, if that was in the last day."""
    when, freed, count = snapshot.guarded
    did = f"deleted {words.count(count, 'item')} {words.span(snapshot.now - when)} ago"
    return f"{did}: {words.signed_size(freed)} free" if snapshot.now - when < DAY else ""


def growth(change: Growth | None) -> str:
    return f"{words.signed_size(change.change)} in {words.span(change.seconds)}" if change else ""


def writer(file: Writer) -> str:
    return f"{file.name}, pid {file.pid}" if file.pid else "a process that opens it only briefly"


def holder(file: HeldOpen) -> str:
    return f"{file.name}, pid {file.pid}"


def changed_lately(snapshot: Snapshot, most: int) -> list[Task]:
    """Return the biggest tasks that changed in the last two days."""
    recent = (task for task in snapshot.found.tasks if snapshot.now - task.newest <= 2 * DAY and task.size)
    return nlargest(most, recent, key=lambda task: task.size)


def alert_message(snapshot: Snapshot, host: str) -> str:
    lines = []
    for volume in snapshot.volumes:
        free = f"{words.size(volume.free)} free of {words.size(volume.usage.total)}"
        inodes = ", and is out of inodes" if volume.out_of_inodes else ""
        lines.append(f"{volume.level.upper()} on {host}: {volume.mount} has {free}{inodes}")
        lines += (f"  {line}" for line in usage_text.cause_lines(snapshot, volume, most=3))
        for line in (usage_text.what_it_is(volume), usage_text.account_line(snapshot, volume)):
            if line:
                lines.append(f"  {line}")
        lines.append(f"  Trend: {outlook(volume) or 'no steady change seen'}")
        lines.append(f"  Thresholds: {thresholds(volume)}")
        said = "unknown, as the scan did not end in time" if snapshot.progress else can_go([volume])
        lines.append(f"  Scratch: {said}")
    for growing in snapshot.writers[:3]:
        lines.append(f"Growing {words.rate(growing.rate)}: {growing.path} ({writer(growing)})")
    big = (file for file in snapshot.held_open[:3] if file.size > 100 * MB)
    lines += (f"Deleted but open, {words.size(file.size)}: {file.path} ({holder(file)})" for file in big)
    if lately := changed_lately(snapshot, 5):
        lines += [
            "Biggest folders changed in the last two days:",
            *(f"  {words.size(task.size):>9}  {task.path}" for task in lately),
        ]
    return "\n".join(map(words.printable, [*lines, "Run `hygiene` to see more, and to purge."]))
