"""The top line, and a gauge and a trend for each disk."""

from bisect import bisect_right
from collections.abc import Iterator

from hygiene_tui.core import words
from hygiene_tui.core.facts.space import Level, Volume
from hygiene_tui.core.snapshot import Budget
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
from hygiene_tui.tui.view_model import ViewState
from hygiene_tui.tui.widgets import text

_BADGES = {"OK": OK_BADGE, "LOW": WARN_BADGE, "CRITICAL": BAD_BADGE}
_MOST_GAUGES = 3


def top_line(view: ViewState, width: int) -> list[Line]:
    level, *rest = view.model.headline
    snapshot = view.snapshot
    right = [(f"{view.upcoming.purge_text(view.due)} ", DIM)] if view.upcoming else []
    if view.model.paused:
        right = [(f"{len(view.model.paused):,} paused (5) ", WARN)]
    elif snapshot.progress is not None:
        done, due = snapshot.progress
        said = "last known; scanning" if snapshot.remembered else "scanning"
        right = [(f"{said} {done:,}/{due:,} " if due else f"{said} ", ACCENT)]
    elif view.upcoming and view.upcoming.failures:
        right = [(f"{view.upcoming.failure_text} (5) ", WARN)]
    elif snapshot.warnings:
        right = [(f"{words.count(len(snapshot.warnings), 'warning')} (5) ", WARN)]
    notice = sum(len(said) + 2 for said, tone in right if tone != DIM)
    if len(f" {level}  " + " · ".join(rest)) + notice > width:
        rest = [it.removesuffix(", nothing lost") for it in rest]
    left = [(f" {level} ", _BADGES.get(level, DIM)), (" ", PLAIN), *joined((it, STRONG) for it in rest)]
    return [text.spread(left, right, width)]


def one_gauge(view: ViewState, width: int) -> Iterator[Line]:
    """The worst disk; and, as there is no room for the activity pane, its most urgent row."""
    for volume in view.snapshot.volumes[:1]:
        bar, ticks = _gauge(volume, width)
        yield bar
        yield _beside_ticks(
            ticks,
            [(disk_text.forecast(volume), WARN)]
            if disk_text.forecast(volume)
            else _trend(volume, view.now, 12),
        )
    if any(view.model.cause):
        yield from _cause(view, width)
        return
    for writer in view.snapshot.writers[:1]:
        who = [("growing ", BAD), (f"{words.rate(writer.rate)} by {disk_text.writer(writer)}  ", PLAIN)]
        yield [
            *who,
            *text.fit(
                text.path_line(view.short(writer.path)), max(8, width - text.width_of(who)), middle=True
            ),
        ]


def _cause(view: ViewState, width: int) -> Iterator[Line]:
    """The path keeps half of the line at least, and the remarks lose their end."""
    if any(cause := view.model.cause):
        start = joined([("cause", WARN), (cause.amount, STRONG)], " ")
        room = width - text.width_of(start) - 1
        place = text.safe([(cause.place, PLAIN)])
        place = text.fit(
            place, min(text.width_of(place), max(room // 2, room - len(cause.remarks) - 1)), middle=True
        )
        yield text.fit(
            [*start, (" ", PLAIN), *place, (" " if cause.place else "", PLAIN), (cause.remarks, DIM)], width
        )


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
        name = text.fit(name, min(room, text.width_of(text.safe(name))), middle=True)
        yield text.spread([*name, ("  ", PLAIN), *joined([level, free])], outlook, width)
        bar, ticks = _gauge(volume, width, named=False)
        yield bar
        yield ticks if len(volumes) == 1 else _beside_ticks(ticks, _trend(volume, view.now, 16))
        if len(volumes) == 1:
            yield _trend(volume, view.now, width - 26) or [("The trend appears once there is history.", DIM)]
    yield from _cause(view, width)
    for budget in sorted(view.snapshot.found.budgets, key=lambda it: it.limit - it.size)[:_MOST_GAUGES]:
        yield budget_meter(budget, view, width)
    if rest := volumes[_MOST_GAUGES:]:
        yield text.fit(
            joined((f"{it.mount} {it.level.upper()} {words.size(it.free)}", DIM) for it in rest), width
        )


def budget_meter(it: Budget, view: ViewState, width: int) -> Line:
    state = (
        ("", PLAIN) if it.size <= it.limit else ("over", WARN) if it.can_be_met else ("cannot be met", BAD)
    )
    figures = joined([(f"{words.size(it.size)} of {words.size(it.limit)}", PLAIN), state])
    name = text.fit([(view.short(it.path), PLAIN)], max(8, width // 4), middle=True)
    return text.fit(
        [
            ("budget ", DIM),
            *name,
            (" ", PLAIN),
            *text.bar(it.size / max(1, it.limit, it.size), 10),
            (" ", PLAIN),
            *figures,
        ],
        width,
    )


def _gauge(volume: Volume, width: int, named: bool = True) -> tuple[Line, Line]:
    """The bar fills as the disk does. Each tick is where the fill stands at that threshold."""
    usage, tone = volume.usage, tone_of(volume.level)
    room = usage.used + usage.free or 1
    name = (
        [*text.fit([(volume.name, STRONG)], min(14, len(volume.name)), middle=True), (" ", PLAIN)]
        if named
        else []
    )
    after = f" critical {words.size(volume.critical)}"
    cells = max(10, width - text.width_of(name) - len(after))

    def cell(free: int) -> int:
        return max(0, min(cells - 1, int(cells * (1 - free / room))))

    critical = max(1, cell(volume.critical))
    low = min(cell(volume.low), critical - 1)
    # Rounding must not put the fill on the wrong side of a tick.
    least, most = {Level.OK: (0, low), Level.LOW: (low + 1, critical), Level.CRITICAL: (critical + 1, cells)}[
        volume.level
    ]
    filled = round(cells * (room - volume.free) / room)
    filled = filled if volume.out_of_inodes else max(least, min(most, filled))
    bar: Line = []
    for start, end in ((0, low), (low + 1, critical), (critical + 1, cells)):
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
    spans = (10, 30, 60, 120, 300, 900, 3600, *(() if volume.rate else (6 * 3600, 86400, 7 * 86400)))
    span = max((span for span in spans if span <= now - times[0]), default=0)
    if not span:
        return []
    free = [
        volume.samples[max(0, bisect_right(times, now - span * step / (cells - 1)) - 1)][1]
        for step in reversed(range(cells))
    ]
    # Noise must not look like a mountain.
    most, scale = max(free), max(max(free) - min(free), volume.usage.total // 500, 1)
    line = "".join(text.STEPS[(most - each) * (len(text.STEPS) - 1) // scale] for each in free)
    return [(line, ACCENT), (f" used, last {words.span(span)}", DIM)]
