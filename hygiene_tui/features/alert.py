"""Announce a low disk on each channel where that is due, then let the guard work.

The message must go out within ten seconds whatever hangs, so each slow step runs on a thread with a deadline.
"""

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
from hygiene_tui.store.state_files import times_file
from hygiene_tui.system import children, host
from hygiene_tui.system.children import call
from hygiene_tui.system.host import BackgroundCall
from hygiene_tui.system.path_aliases import real_unless_hung
from hygiene_tui.system.processes.resources import pressure_warnings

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
    scope, now = context.scope, context.clock()
    started = time.monotonic() if started is None else started
    gauges_by = started + _GAUGES_BY
    listing = BackgroundCall(partial(list_roots, context))
    last_sent = BackgroundCall(times_file(scope.places.state, "alerts").read_or_empty)
    notifier = BackgroundCall(partial(desktop.notifier, scope))
    volumes, problems = _gauges(scope, scope.config.roots, gauges_by)
    channels = _channels(scope, stdout, _result_by(gauges_by, notifier, None))
    sender = _AlertSender(context, channels, _result_by(gauges_by, last_sent, {}), now)

    # The roots that discovery finds may lie on further disks. With nothing to send yet, there is time.
    listed = Listing()
    if listing.ends_in(gauges_by - time.monotonic() if sender.due(volumes) else _LONGEST_LISTING):
        listed = listing.result()
        volumes, problems = _gauges(scope, listed.roots, gauges_by)
    roots = listed.roots or scope.config.roots
    delivered = {}
    if sender.due(volumes):
        snapshot = _explained(context, Snapshot(now, roots, tuple(volumes)), started)
        delivered = sender.announce(volumes, snapshot, compose)
    BackgroundCall(partial(_record, context, volumes, delivered, now)).result_within(host.PATIENCE)

    # Only now, since none of this may hold up the alert itself.
    deleted, notices = _guard(context, volumes) if scope.config.guard else ("", {})
    if deleted:
        volumes = _gauges(scope, roots, 0)[0] or volumes
    warnings = pressure_warnings() | _unmet_budgets(context, now)
    sender.send_notices(deleted, notices | {key: words.printable(text) for key, text in warnings.items()})
    if scheduled:
        sender.show_window(volumes)
        BackgroundCall(partial(_scan_daily, context, now)).result_within(_DAILY_SCAN + host.PATIENCE)
    worst = max((volume.level for volume in volumes), key=lambda level: level.severity, default=Level.OK)
    return AlertResult(worst, (*listed.warnings, *problems), tuple(sender.failures.values()))


class _AlertSender:
    """Sends what is due in one run. Each channel has its own clock, so a failed one is retried alone."""

    def __init__(
        self, context: Context, channels: Mapping[str, Channel], last_sent: Mapping[str, float], now: float
    ) -> None:
        """The keys of `last_sent` are a channel's name, a space, and a subject such as a mount point."""
        self._scope, self._channels, self._last_sent, self._now = context.scope, channels, last_sent, now
        self._messages: dict[str, str] = {}  # the announcement, by channel
        self.failures: dict[str, str] = {}  # by channel

    def due(self, volumes: Sequence[Volume]) -> dict[str, list[Volume]]:
        """Return the volumes to announce, for each channel that has any."""
        due: dict[str, list[Volume]] = {}
        for name in self._channels:
            for volume in volumes:
                is_low = volume.level is Level.LOW and self._is_due(f"{name} {volume.mount}")
                if is_low or volume.level is Level.CRITICAL:
                    due.setdefault(name, []).append(volume)
        return due

    def announce(
        self, volumes: Sequence[Volume], snapshot: Snapshot, compose: Callable[[Snapshot], str]
    ) -> dict[str, float]:
        """Announce the due volumes on all channels at once. Return the times to record for what arrived."""
        explained = {volume.mount: volume for volume in snapshot.volumes if volume.level is not Level.OK}
        due, sending = self.due(volumes), {}
        delivered: dict[str, float] = {}
        for name, low in due.items():
            announced = tuple(explained.get(volume.mount, volume) for volume in low)
            message = self._messages[name] = compose(replace(snapshot, volumes=announced))
            sending[name] = BackgroundCall(partial(self._channels[name], message, announced[0].level))
        for name, attempt in sending.items():
            if self._arrives(name, attempt):
                delivered |= {f"{name} {volume.mount}": self._now for volume in due[name]}
        return delivered

    def send_notices(self, deleted: str, notices: Mapping[str, str]) -> None:
        """Send what the guard `deleted`, with those of the `notices` that are due. They are by subject."""
        for name, channel in self._channels.items():
            due = {
                f"{name} {subject}": text
                for subject, text in notices.items()
                if self._is_due(f"{name} {subject}") or (deleted and subject.startswith(_SHORT))
            }
            message = "\n".join(text for text in (deleted, *due.values()) if text)
            if message and self._arrives(name, BackgroundCall(partial(channel, message, Level.LOW))) and due:
                self._note_sent(due)

    def show_window(self, volumes: Sequence[Volume]) -> None:
        """Where a notification may go unseen, also announce a critical disk in a window."""
        keys = (f"window {volume.mount}" for volume in volumes if volume.level is Level.CRITICAL)
        unseen = list(filter(self._is_due, keys))
        if not (unseen and "desktop" in self._messages and desktop.may_go_unseen(self._scope)):
            return
        try:
            if desktop.show_window(self._messages["desktop"]):
                self._note_sent(unseen)
        except HygieneError as error:
            self.failures["window"] = f"the alert's window did not open: {error}; it is tried again next run"

    def _is_due(self, key: str) -> bool:
        return not 0 <= self._now - self._last_sent.get(key, -QUIET) < QUIET - _DRIFT

    def _note_sent(self, keys: Iterable[str]) -> None:
        sent = dict.fromkeys(keys, self._now)
        times_file(self._scope.places.state, "alerts").try_update(lambda times: times | sent)

    def _arrives(self, name: str, sending: BackgroundCall[object]) -> bool:
        """Wait for the delivery, and note why it failed if it does."""
        try:
            if not sending.ends_in(children.TIMEOUT + host.PATIENCE):
                raise HygieneError("no answer")
            sending.result()
        except (HygieneError, OSError) as error:
            self.failures[name] = f"the alert did not reach {name}: {error}; it is tried again next run"
            return False
        return True


def _channels(scope: Scope, stdout: Callable[[str], object], notifier: Channel | None) -> dict[str, Channel]:
    channels: dict[str, Channel] = {"stdout": lambda message, _: stdout(message)}
    if notifier:
        channels["desktop"] = notifier
    if command := _command(scope):
        channels["command"] = command
    return channels


def trial_alerts(scope: Scope) -> dict[str, Callable[[], str]]:
    """Return a sender for each configured channel. It says that the test arrived, or raises HygieneError."""
    message = f"Test alert from hygiene on {os.uname().nodename}\nA low disk will be announced like this."

    def send(name: str, channel: Channel | None, caveat: str = "") -> str:
        if not channel:
            raise HygieneError("found no desktop session with notify-send; set `[alert] command` instead")
        try:
            channel(message, Level.OK)
        except HygieneError as error:
            raise HygieneError(f"{error}; fix that, or change [alert] in the configuration") from None
        return caveat or f"The test alert reached {name}."

    senders: dict[str, Callable[[], str]] = {}
    if scope.config.alert_desktop:
        caveat = desktop.IF_UNSEEN if desktop.may_go_unseen(scope) else ""
        senders["the desktop"] = partial(send, "the desktop", desktop.notifier(scope), caveat)
    if command := _command(scope):
        senders["your command"] = partial(send, "your command", command)
    return senders


def _guard(context: Context, volumes: Sequence[Volume]) -> tuple[str, dict[str, str]]:
    """Return what the guard deleted, and what it has to say besides, by subject."""
    if not (low := [volume for volume in volumes if volume.free < volume.low]):
        return "", {}
    from hygiene_tui.features import guard

    try:
        done = guard.reclaim(context, low)
    except HygieneError as error:
        return "", {"guard": words.printable(f"The guard could not run: {error}")}
    node = os.uname().nodename
    notices = {_SHORT + mount: guard.shortfall(mount, short, node) for mount, short in done.short.items()}
    notices |= done.remarks
    if not done.report:
        return "", notices
    message = guard.message(done.report, node)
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
    node = os.uname().nodename
    return {f"budget {budget.path}": f"On {node}, {budget.path} {budget_text(budget)}." for budget in unmet}


def _result_by(deadline: float, attempt: BackgroundCall[T], otherwise: U) -> T | U:
    """Return its result, or `otherwise` if it has none by the deadline. A late step still gets a moment."""
    return attempt.result() if attempt.ends_in(max(_LEAST, deadline - time.monotonic())) else otherwise


def _gauges(scope: Scope, roots: Iterable[Root], deadline: float) -> tuple[list[Volume], list[str]]:
    """As `disks.read_volumes`, but side by side, so that hung mounts do not add up."""
    mounts = scope.machine.read_mounts()

    def read(folder: str) -> tuple[list[Volume], list[str]]:
        return disks.read_volumes(scope, mounts, [real_unless_hung(mounts)(folder)])

    attempts = {
        folder: BackgroundCall(partial(read, folder)) for folder in disks.gauged_folders(scope, roots)
    }
    deadline = max(deadline, time.monotonic() + _LEAST)
    volumes: dict[str, Volume] = {}
    problems: list[str] = []
    for folder, attempt in attempts.items():
        answer = attempt.result_within(deadline - time.monotonic())
        found, warnings = answer or ([], [f"no gauge for {folder}: no answer"])
        volumes |= {volume.mount: volume for volume in found}
        problems += warnings
    return list(volumes.values()), list(dict.fromkeys(problems))


def _explained(context: Context, gauges: Snapshot, started: float) -> Snapshot:
    """Return a snapshot with as much of the scan as there is time for."""
    unjudged = replace(gauges, progress=(0, 0), mounts=context.scope.machine.read_mounts())
    snapshot = _result_by(started + _SCAN_BY, BackgroundCall(lambda: scan(context)), unjudged)
    seconds = started + _REST_BY - time.monotonic()
    usage = BackgroundCall(partial(with_usage, context, snapshot, context.scope.discovers, seconds))
    return _result_by(started + _EXPLAINED_BY, usage, snapshot)


def _scan_daily(context: Context, now: float) -> None:
    """Take a scan if there has been none for a day, so that there is always one to compare with."""
    scope = context.scope
    last = max(size_store(scope).last_scan_time(scope.discovers), context.last_ran().get("scan", 0))
    if not 0 <= now - last < DAY - HOUR:
        context.note_ran("scan")  # one that cannot end in time is not tried at each run
        with_usage(context, scan(context), scope.discovers, _DAILY_SCAN)


def _record(context: Context, volumes: Sequence[Volume], delivered: dict[str, float], now: float) -> None:
    """Store when each alert was delivered, and a sample of the free space."""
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


def _command(scope: Scope) -> Channel | None:
    command = scope.config.alert_command
    os.environ.pop(host.PROBE_MARKER, None)  # a scheduled alert only reads, but its command may really work
    return (lambda message, _: call(command, message + "\n")) if command else None
