"""The top line, and a gauge and a trend for each disk."""

from bisect import bisect_right
from collections.abc import Iterator

from hygiene_tui.core import words
from hygiene_tui.core.facts.space import Level, Volume
from hygiene_tui.core.snapshot import Budget
from hygiene_tui.core.units import DAY, HOUR, MINUTE
from hygiene_tui.reports import disk_text
from hygiene_tui.reports.lines import (
    ACCENT,
    BAD,
    BAD_BADGE,
    DIM,
    FAINT,
    OK_BADGE,
    PLAIN,
    STRONG,
    WARN,
    WARN_BADGE,
    Line,
    joined,
    tone_of,
)
from hygiene_tui.reports.usage_text import CauseLine
from hygiene_tui.tui.view_model import ViewState
from hygiene_tui.tui.widgets import text

_BADGES = {"OK": OK_BADGE, "LOW": WARN_BADGE, "CRITICAL": BAD_BADGE}
_MOST_GAUGES = 3
_SHORT_SPANS = (10, 30, MINUTE, 2 * MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR)
_LONG_SPANS = (6 * HOUR, DAY, 7 * DAY)


def top_line(view: ViewState, width: int) -> list[Line]:
    level, *rest = view.model.headline
    notice = _notice(view)
    notice_width = sum(len(said) + 2 for said, tone in notice if tone != DIM)
    if len(f" {level}  " + " · ".join(rest)) + notice_width > width:
        rest = [part.removesuffix(", nothing lost") for part in rest]
    badge = (f" {level} ", _BADGES.get(level, DIM))
    return [text.spread([badge, (" ", PLAIN), *joined((part, STRONG) for part in rest)], notice, width)]


def _notice(view: ViewState) -> Line:
    """Return the right end of the top line: the most urgent thing to know besides the disks."""
    snapshot = view.snapshot
    if view.model.paused:
        return [(f"{len(view.model.paused):,} paused (5) ", WARN)]
    if snapshot.progress is not None:
        done, due = snapshot.progress
        said = "last known; scanning" if snapshot.remembered else "scanning"
        return [(f"{said} {done:,}/{due:,} " if due else f"{said} ", ACCENT)]
    if view.upcoming and view.upcoming.failures:
        return [(f"{view.upcoming.failure_text} (5) ", WARN)]
    if snapshot.warnings:
        return [(f"{words.count(len(snapshot.warnings), 'warning')} (5) ", WARN)]
    return [(f"{view.upcoming.purge_text(view.due)} ", DIM)] if view.upcoming else []


def one_gauge(view: ViewState, width: int) -> Iterator[Line]:
    """The worst disk; and, as there is no room for the activity pane, its most urgent row."""
    if view.snapshot.volumes:
        volume = view.snapshot.volumes[0]
        bar, ticks = _gauge(volume, width)
        forecast = disk_text.forecast(volume)
        yield bar
        yield _beside_ticks(ticks, [(forecast, WARN)] if forecast else _trend(volume, view.now, 12))
    if any(view.model.cause):
        yield _cause(view.model.cause, width)
    elif view.snapshot.writers:
        writer = view.snapshot.writers[0]
        who = [("growing ", BAD), (f"{words.rate(writer.rate)} by {disk_text.writer(writer)}  ", PLAIN)]
        room = max(8, width - text.width_of(who))
        yield [*who, *text.fit(text.path_line(view.short(writer.path)), room, middle=True)]


def _cause(cause: CauseLine, width: int) -> Line:
    """The path keeps half of the line at least, and the remarks lose their end."""
    start = joined([("cause", WARN), (cause.amount, STRONG)], " ")
    room = width - text.width_of(start) - 1
    place = text.shortened([(cause.place, PLAIN)], max(room // 2, room - len(cause.remarks) - 1))
    gap = " " if cause.place else ""
    return text.fit([*start, (" ", PLAIN), *place, (gap, PLAIN), (cause.remarks, DIM)], width)


def all_gauges(view: ViewState, width: int) -> Iterator[Line]:
    volumes = view.snapshot.volumes
    for volume in volumes[:_MOST_GAUGES]:
        level = (
            volume.level.upper() + (", out of inodes" if volume.out_of_inodes else ""),
            tone_of(volume.level),
        )
        ram = " of RAM" if volume.in_memory else ""
        free = (f"{words.size(volume.free)} free of {words.size(volume.usage.total)}{ram}", PLAIN)
        outlook = [(disk_text.outlook(volume), WARN if disk_text.forecast(volume) else DIM)]
        room = max(8, width - text.width_of([level, free, *outlook]) - 8)
        name = [(volume.name if volume.name != volume.mount else view.short(volume.mount), STRONG)]
        name = text.shortened(name, room)
        yield text.spread([*name, ("  ", PLAIN), *joined([level, free])], outlook, width)
        bar, ticks = _gauge(volume, width, named=False)
        yield bar
        if len(volumes) > 1:
            yield _beside_ticks(ticks, _trend(volume, view.now, 16))
        else:
            yield ticks
            yield _trend(volume, view.now, width - 26) or [("The trend appears once there is history.", DIM)]
    if any(view.model.cause):
        yield _cause(view.model.cause, width)
    for budget in sorted(view.snapshot.found.budgets, key=lambda budget: budget.limit - budget.size)[
        :_MOST_GAUGES
    ]:
        yield _budget_meter(budget, view, width)
    if rest := volumes[_MOST_GAUGES:]:
        yield text.fit(
            joined(
                (f"{volume.mount} {volume.level.upper()} {words.size(volume.free)}", DIM) for volume in rest
            ),
            width,
        )


def _budget_meter(budget: Budget, view: ViewState, width: int) -> Line:
    figures = [(f"{words.size(budget.size)} of {words.size(budget.limit)}", PLAIN)]
    if budget.size > budget.limit:
        figures.append(("over", WARN) if budget.can_be_met else ("cannot be met", BAD))
    name = text.fit([(view.short(budget.path), PLAIN)], max(8, width // 4), middle=True)
    bar = text.bar(budget.size / max(1, budget.limit, budget.size), 10)
    return text.fit([("budget ", DIM), *name, (" ", PLAIN), *bar, (" ", PLAIN), *joined(figures)], width)


def _gauge(volume: Volume, width: int, named: bool = True) -> tuple[Line, Line]:
    """Return the bar, which fills as the disk does, and below it a tick for each threshold."""
    usage, tone = volume.usage, tone_of(volume.level)
    room = usage.used + usage.free or 1
    name: Line = []
    if named:
        name = [*text.fit([(volume.name, STRONG)], min(14, len(volume.name)), middle=True), (" ", PLAIN)]
    after = f" critical {words.size(volume.critical)}"
    cells = max(10, width - text.width_of(name) - len(after))

    def cell(free: int) -> int:
        return max(0, min(cells - 1, int(cells * (1 - free / room))))

    critical = max(1, cell(volume.critical))
    low = min(cell(volume.low), critical - 1)
    # Rounding must not put the fill on the wrong side of a tick.
    bounds = {Level.OK: (0, low), Level.LOW: (low + 1, critical), Level.CRITICAL: (critical + 1, cells)}
    filled = round(cells * (room - volume.free) / room)
    if not volume.out_of_inodes:
        least, most = bounds[volume.level]
        filled = max(least, min(most, filled))
    bar: Line = []
    for start, end in bounds.values():
        full = max(0, min(end, filled) - start)
        bar += [("█" * full, tone), ("░" * (end - start - full), FAINT), ("┃" if end < cells else "", STRONG)]
    offset = text.width_of(name)
    label = f"{'small disk: ' if volume.scaled else ''}low {words.size(volume.low)} "
    if len(label) <= offset + low:
        ticks = f"{label:>{offset + low}}╵{'':{critical - low - 1}}╵{after}"
    elif len(label) < critical - low - 1:
        ticks = f"{'':{offset + low}}╵ {label:{critical - low - 2}}╵{after}"
    else:
        ticks = f"{'':{offset}}{disk_text.thresholds(volume)}"
    return [*name, *bar, (f" {usage.used / room:.0%} used", DIM)], [(ticks, DIM)]


def _beside_ticks(ticks: Line, left: Line) -> Line:
    """Use the blank start of the ticks' line, if it is long enough."""
    said, tone = ticks[0]
    needed = text.width_of(left)
    return [*left, (said[needed:], tone)] if not said[: needed + 2].strip() else ticks


def _trend(volume: Volume, now: float, cells: int) -> Line:
    """Used space, over a round span that the history covers; at most an hour while it is moving."""
    if len(volume.samples) < 3 or cells < 4:
        return []
    times = [when for when, _ in volume.samples]
    spans = _SHORT_SPANS if volume.rate else _SHORT_SPANS + _LONG_SPANS
    span = max((span for span in spans if span <= now - times[0]), default=0)
    if not span:
        return []
    free = [
        volume.samples[max(0, bisect_right(times, now - span * step / (cells - 1)) - 1)][1]
        for step in reversed(range(cells))
    ]
    # The scale has a floor, so that tiny changes draw a flat line.
    most, scale = max(free), max(max(free) - min(free), volume.usage.total // 500, 1)
    line = "".join(text.STEPS[(most - sample) * (len(text.STEPS) - 1) // scale] for sample in free)
    return [(line, ACCENT), (f" used, last {words.span(span)}", DIM)]
