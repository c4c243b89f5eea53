"""Decide whether a low disk is due to be announced, and deliver the message."""

import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from hygiene_tui.core import words
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.facts.space import Level, Volume
from hygiene_tui.core.facts.walk import ScanUnit
from hygiene_tui.core.paths import PathSet
from hygiene_tui.core.report import Outcome
from hygiene_tui.core.roots import Root
from hygiene_tui.core.snapshot import Listing, Snapshot
from hygiene_tui.core.units import DAY, HOUR, MINUTE
from hygiene_tui.engine import disks
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.scan import list_roots, scan, with_usage
from hygiene_tui.engine.scope import Scope
from hygiene_tui.engine.usage import size_store
from hygiene_tui.features import desktop
from hygiene_tui.features.desktop import Channel
from hygiene_tui.reports.disk_text import budget_text
from hygiene_tui.store.sizes import SizeStore
from hygiene_tui.store.times import times_file
from hygiene_tui.system import children, host
from hygiene_tui.system.children import call
from hygiene_tui.system.host import BackgroundCall
from hygiene_tui.system.path_aliases import real_unless_hung
from hygiene_tui.system.processes.pressure import pressure_warnings

QUIET = 6 * HOUR
_DRIFT = MINUTE  # timers are not exact, and the twelfth run after an alert must count
# Seconds after the start, which leave room for Python's own start and for delivery within 10.
_GAUGES_BY, _SCAN_BY, _REST_BY, _EXPLAINED_BY = 3.5, 5.5, 6.5, 7.6
_DAILY_SCAN = 4 * MINUTE  # at most, so that it ends before the guard's next turn
_LEAST = 0.4  # seconds that a step gets even when it is late
_LONGEST_LISTING, _BUDGETS_EVERY = 60, 30 * MINUTE
_SHORT = "short "  # before a mount point: the subject of the notice that the guard left it low

T = TypeVar("T")
U = TypeVar("U")


@dataclass(frozen=True, slots=True)
class AlertResult:
    level: Level
    problems: tuple[str, ...]
    failures: tuple[str, ...]


def alert(
    context: Context,
    compose: Callable[[Snapshot], str],
    stdout: Callable[[str], object],
    started: float | None = None,
    scheduled: bool = False,
) -> AlertResult:
    """Send a message on each channel where one is due. Then let the guard work, if it is on.

    It goes out with what is known soon after the monotonic time `started`, whatever hangs.
    Only a `scheduled` one may then wait for a person, and take the day's scan.
    """
    scope, now, listed = context.scope, context.clock(), Listing()
    started = time.monotonic() if started is None else started
    sent = times_file(scope.places.state, "alerts")
    listing = BackgroundCall(partial(list_roots, context))
    reading, notifier = BackgroundCall(sent.read_or_empty), BackgroundCall(lambda: desktop.notifier(scope))
    volumes, problems = _gauges(scope, scope.config.roots, started + _GAUGES_BY)
    optional = {"desktop": _by(started + _GAUGES_BY, notifier, None), "command": _command(scope)}
    channels: dict[str, Channel] = {"stdout": lambda message, _: stdout(message)}
    channels |= {name: channel for name, channel in optional.items() if channel}
    last = _by(started + _GAUGES_BY, reading, {})

    def due_now() -> dict[str, list[Volume]]:
        return {name: it for name in channels if (it := _due(name, volumes, last, now))}

    # The roots that discovery finds may lie on further disks. With nothing to send yet, there is time.
    if listing.ends_in(started + _GAUGES_BY - time.monotonic() if due_now() else _LONGEST_LISTING):
        listed = listing.result()
        volumes, problems = _gauges(scope, listed.roots, started + _GAUGES_BY)
    due, sending, messages = due_now(), {}, {}
    if due:
        snapshot = _explained(
            context, Snapshot(now, listed.roots or scope.config.roots, tuple(volumes)), started
        )
        fresh = {volume.mount: volume for volume in snapshot.volumes if volume.level is not Level.OK}
        for name, which in due.items():
            announced = tuple(fresh.get(it.mount, it) for it in which)
            messages[name] = message = compose(replace(snapshot, volumes=announced))
            sending[name] = BackgroundCall(partial(channels[name], message, announced[0].level))
    failures = {name: failure for name, each in sending.items() if (failure := _failure(name, each))}
    delivered = {f"{name} {it.mount}": now for name in due if name not in failures for it in due[name]}
    _by(0, BackgroundCall(lambda: _record(context, volumes, delivered, now)), None, least=host.PATIENCE)
    # Only now, since none of this may hold up the alert itself.
    done, notices = _guard(context, volumes) if scope.config.guard else ("", {})
    volumes = _gauges(scope, listed.roots or scope.config.roots, 0)[0] or volumes if done else volumes
    warnings = pressure_warnings() | _unmet_budgets(context, now)
    notices |= {key: words.printable(text) for key, text in warnings.items()}
    for name, channel in channels.items():
        fresh_news = {
            f"{name} {key}": text
            for key, text in notices.items()
            if _is_due(last, f"{name} {key}", now) or (done and key.startswith(_SHORT))
        }
        if message := "\n".join(filter(None, (done, *fresh_news.values()))):
            if failure := _failure(name, BackgroundCall(partial(channel, message, Level.LOW))):
                failures[name] = failure
            elif fresh_news:
                sent.try_update(partial(_with_times, dict.fromkeys(fresh_news, now)))
    critical = [volume for volume in volumes if volume.level is Level.CRITICAL]
    unseen = [key for it in critical if _is_due(last, key := f"window {it.mount}", now)]
    if scheduled and unseen and "desktop" in messages and desktop.may_go_unseen(scope):
        try:
            if desktop.show_window(messages["desktop"]):
                sent.try_update(partial(_with_times, dict.fromkeys(unseen, now)))
        except HygieneError as error:
            failures["window"] = f"the alert's window did not open: {error}; it is tried again next run"
    if scheduled:
        _by(0, BackgroundCall(partial(_scan_daily, context, now)), None, least=_DAILY_SCAN + host.PATIENCE)
    worst = max((volume.level for volume in volumes), key=lambda level: level.severity, default=Level.OK)
    return AlertResult(worst, (*listed.warnings, *problems), tuple(failures.values()))


def trial_alerts(scope: Scope) -> dict[str, Callable[[], str]]:
    """Return a sender for each configured channel. It says that the test arrived, or raises HygieneError."""
    message = f"Test alert from hygiene on {os.uname().nodename}\nA low disk will be announced like this."

    def send(name: str, channel: Channel | None, doubt: str = "") -> str:
        if not channel:
            raise HygieneError("found no desktop session with notify-send; set `[alert] command` instead")
        try:
            channel(message, Level.OK)
        except HygieneError as error:
            raise HygieneError(f"{error}; mend that, or change [alert] in the configuration") from None
        return doubt or f"The test alert reached {name}."

    senders: dict[str, Callable[[], str]] = {}
    if scope.config.alert_desktop:
        doubt = desktop.IF_UNSEEN if desktop.may_go_unseen(scope) else ""
        senders["the desktop"] = partial(send, "the desktop", desktop.notifier(scope), doubt)
    if command := _command(scope):
        senders["your command"] = partial(send, "your command", command)
    return senders


def _with_times(new: dict[str, float], old: dict[str, float]) -> dict[str, float]:
    return old | new


def _guard(context: Context, volumes: Sequence[Volume]) -> tuple[str, dict[str, str]]:
    """Return what the guard deleted, and what it has to say besides, by subject."""
    if not (low := [volume for volume in volumes if volume.free < volume.low]):
        return "", {}
    from hygiene_tui.features.guard import reclaim

    try:
        done = reclaim.reclaim(context, low)
    except HygieneError as error:
        return "", {"guard": words.printable(f"The guard could not run: {error}")}
    node = os.uname().nodename
    notices = {_SHORT + mount: reclaim.shortfall(mount, short, node) for mount, short in done.short.items()}
    notices |= done.remarks
    if not done.report:
        return "", notices
    message = reclaim.message(done.report, node)
    if done.report.having(Outcome.DELETED):
        return message, notices
    # The recheck may refuse the same items again.
    return "", {"refused": message} | notices


def _unmet_budgets(context: Context, now: float) -> dict[str, str]:
    """Measuring the roots is the costly part of an alert, so it is done half-hourly at most."""
    has_budgets = any(root.max_size is not None for root in context.scope.config.roots)
    if not has_budgets or 0 <= now - context.last_ran().get("budgets", -HOUR) < _BUDGETS_EVERY - _DRIFT:
        return {}

    def in_budgeted_roots(listing: Listing) -> list[ScanUnit]:
        budgeted = PathSet(root.path for root in listing.roots if root.max_size is not None)
        return [unit for unit in listing.scan_units if budgeted.touching(unit.path)]

    budgets = scan(context, only=in_budgeted_roots).found.budgets
    unmet = [budget for budget in budgets if not budget.can_be_met]
    context.note_ran("budgets")
    return {f"budget {it.path}": f"On {os.uname().nodename}, {it.path} {budget_text(it)}." for it in unmet}


def _is_due(last: Mapping[str, float], key: str, now: float) -> bool:
    return not 0 <= now - last.get(key, -QUIET) < QUIET - _DRIFT


def _by(deadline: float, attempt: BackgroundCall[T], otherwise: U, least: float = _LEAST) -> T | U:
    """Return its result, or `otherwise` if it has none by the deadline."""
    return attempt.result() if attempt.ends_in(max(least, deadline - time.monotonic())) else otherwise


def _gauges(scope: Scope, roots: Iterable[Root], deadline: float) -> tuple[list[Volume], list[str]]:
    """As `disks.read_volumes`, but side by side, so that hung mounts do not add up."""
    mounts = scope.machine.read_mounts()

    def read(folder: str) -> tuple[list[Volume], list[str]]:
        return disks.read_volumes(scope, mounts, [real_unless_hung(mounts)(folder)])

    attempts = {
        folder: BackgroundCall(partial(read, folder)) for folder in disks.gauged_folders(scope, roots)
    }
    deadline = max(deadline, time.monotonic() + _LEAST)
    found = [_by(deadline, it, ([], [f"no gauge for {path}: no answer"]), 0) for path, it in attempts.items()]
    volumes = {volume.mount: volume for each, _ in found for volume in each}
    return list(volumes.values()), list(dict.fromkeys(line for _, lines in found for line in lines))


def _explained(context: Context, gauges: Snapshot, started: float) -> Snapshot:
    """Return a snapshot with as much of the scan as there is time for."""
    unjudged = replace(gauges, progress=(0, 0), mounts=context.scope.machine.read_mounts())
    snapshot = _by(started + _SCAN_BY, BackgroundCall(lambda: scan(context)), unjudged)
    seconds = started + _REST_BY - time.monotonic()
    usage = BackgroundCall(partial(with_usage, context, snapshot, context.scope.discovers, seconds))
    return _by(started + _EXPLAINED_BY, usage, snapshot)


def _scan_daily(context: Context, now: float) -> None:
    """Take a scan if there has been none for a day, so that there is always one to compare with."""
    scope = context.scope
    last = max(size_store(scope).last_scan_time(scope.discovers), context.last_ran().get("scan", 0))
    if not 0 <= now - last < DAY - HOUR:
        context.note_ran("scan")  # one that cannot end in time is not tried at each run
        with_usage(context, scan(context), scope.discovers, _DAILY_SCAN)


def _failure(channel: str, sending: BackgroundCall[object]) -> str:
    try:
        if not sending.ends_in(children.TIMEOUT + host.PATIENCE):
            raise HygieneError("no answer")
        sending.result()
    except (HygieneError, OSError) as error:
        return f"the alert did not reach {channel}: {error}; it is tried again next run"
    return ""


def _record(context: Context, volumes: Sequence[Volume], delivered: dict[str, float], now: float) -> None:
    state = context.scope.places.state
    # A disk that has recovered is forgotten, so that its next fall is announced at once.
    recovered = {volume.mount for volume in volumes if volume.level is Level.OK}

    def still_quiet(key: str, when: float) -> bool:
        return key.partition(" ")[2].removeprefix(_SHORT) not in recovered and now - when < QUIET

    times_file(state, "alerts").try_update(
        lambda old: {key: when for key, when in old.items() if still_quiet(key, when)} | delivered
    )
    SizeStore(state).add_free_space({volume.mount: [(now, volume.free)] for volume in volumes}, now)
    context.journal.reserve()


def _due(channel: str, volumes: Sequence[Volume], last: Mapping[str, float], now: float) -> list[Volume]:
    """Return the volumes to announce. Each channel has its own clock, so a failed one is retried alone."""
    return [
        volume
        for volume in volumes
        if volume.level is Level.CRITICAL
        or (volume.level is Level.LOW and _is_due(last, f"{channel} {volume.mount}", now))
    ]


def _command(scope: Scope) -> Channel | None:
    command = scope.config.alert_command
    os.environ.pop(host.PROBE_MARKER, None)  # a scheduled alert only looks, but its command may really work
    return (lambda message, _: call(command, message + "\n")) if command else None
