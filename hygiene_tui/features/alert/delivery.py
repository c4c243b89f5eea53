"""Decide whether a low disk is due to be announced, and deliver the message."""

import html
import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from hygiene_tui.actions.programs import call
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.facts.space import Level, Volume
from hygiene_tui.core.snapshot import Snapshot
from hygiene_tui.core.units import HOUR, MINUTE
from hygiene_tui.engine import disks, surveys
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.inventory import Inventory
from hygiene_tui.engine.scan import scan
from hygiene_tui.store.history import history_file, times_file
from hygiene_tui.system import host
from hygiene_tui.system.volumes import read_mounts

QUIET = 6 * HOUR
_DRIFT = MINUTE  # timers are not exact, and the twelfth run after an alert must count

Channel = Callable[[str, Level], object]  # takes the message, and the level of its first disk


@dataclass(frozen=True, slots=True)
class AlertResult:
    level: Level
    problems: tuple[str, ...]
    failures: tuple[str, ...]


def alert(
    context: Context, compose: Callable[[Snapshot], str], stdout: Callable[[str], object]
) -> AlertResult:
    """Send a message on each channel where one is due. If none is, no folder is walked."""
    scope, now, mounts, inventory = context.scope, context.clock(), read_mounts(), Inventory(context)
    inventory.relist(mounts)
    volumes, problems = disks.read_volumes(scope, mounts, disks.gauged_folders(scope, inventory.roots))
    channels: dict[str, Channel] = {"stdout": lambda message, _: stdout(message), **_channels(context)}
    sent = times_file(scope.places.state, "alerts")
    # A disk that has recovered is forgotten, so that its next fall is announced at once.
    troubled = [volume for volume in volumes if volume.level is not Level.OK]
    keys = {f"{name} {volume.mount}" for name in channels for volume in troubled}
    recovered = {volume.mount for volume in volumes if volume.level is Level.OK}
    last = {key: when for key, when in sent.read_or_empty().items() if key in keys}
    due = {name: which for name in channels if (which := _due(name, troubled, last, now))}
    failures, delivered = [], dict[str, float]()
    if due:
        snapshot = surveys.surveyed(context, scan(context), scope.discovers, surveys.TIME_LIMIT)
        fresh = {volume.mount: volume for volume in snapshot.volumes if volume.level is not Level.OK}
        for name, which in due.items():
            announced = tuple(fresh.get(it.mount, it) for it in which)
            try:
                channels[name](compose(replace(snapshot, volumes=announced)), announced[0].level)
                delivered |= {f"{name} {volume.mount}": now for volume in which}
            except (HygieneError, OSError) as error:
                failures.append(f"the alert did not reach {name}: {error}; it is tried again next run")
    else:
        history_file(scope.places.state).try_update(
            lambda old: old.with_free(now, {it.mount: it.free for it in volumes})
        )
        context.journal.reserve()
    sent.try_update(
        lambda old: (
            {
                key: when
                for key, when in old.items()
                if key.partition(" ")[2] not in recovered and now - when < QUIET
            }
            | delivered
        )
    )
    context.note_ran("alert")
    worst = max((volume.level for volume in volumes), key=lambda level: level.severity, default=Level.OK)
    return AlertResult(worst, (*inventory.warnings, *problems), tuple(failures))


def _due(channel: str, volumes: Sequence[Volume], last: Mapping[str, float], now: float) -> list[Volume]:
    """Return the volumes to announce. Each channel has its own clock, so a failed one is retried alone."""
    return [
        volume
        for volume in volumes
        if volume.level is Level.CRITICAL
        or not 0 <= now - last.get(f"{channel} {volume.mount}", -QUIET) < QUIET - _DRIFT
    ]


def _channels(context: Context) -> dict[str, Channel]:
    config, channels = context.scope.config, {}
    if config.alert_desktop and (desktop := _desktop(context.scope.places.env)):
        channels["desktop"] = desktop
    if config.alert_command:
        channels["command"] = lambda message, _: call(config.alert_command, message + "\n")
    return channels


def _desktop(env: Mapping[str, str]) -> Channel | None:
    if host.MACOS:
        script = ("on run argv", 'display notification (item 1 of argv) with title "hygiene"', "end run")
        return lambda message, _: call(
            ["osascript", *(word for line in script for word in ("-e", line)), message]
        )
    # Cron does not say where the session's bus is.
    bus = f"{env.get('XDG_RUNTIME_DIR') or f'/run/user/{os.getuid()}'}/bus"
    address = env.get("DBUS_SESSION_BUS_ADDRESS") or (f"unix:path={bus}" if os.path.exists(bus) else "")
    if not shutil.which("notify-send") or not (address or env.get("DISPLAY") or env.get("WAYLAND_DISPLAY")):
        return None

    def notify(message: str, level: Level) -> None:
        title, _, body = message.partition("\n")
        urgency = "critical" if level is Level.CRITICAL else "normal"
        # The body is read as markup, after its backslash escapes.
        text = html.escape(body, quote=False).replace("\\", "\\\\")
        command = ["notify-send", "--app-name=hygiene", f"--urgency={urgency}", "--", title, text]
        call(command, env={"DBUS_SESSION_BUS_ADDRESS": address} if address else None)

    return notify
