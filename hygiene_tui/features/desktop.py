"""Put a message on the person's desktop."""

import html
import os
import shutil
from collections.abc import Callable

from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.facts.space import Level
from hygiene_tui.engine.scope import Scope
from hygiene_tui.system import children, host
from hygiene_tui.system.children import call

Channel = Callable[[str, Level], object]  # takes the message, and the level of its first disk

_WINDOW_SECONDS = 120  # it is gone before the guard's next run
IF_UNSEEN = (
    "If you saw no test notification just now, allow Script Editor in System Settings > Notifications."
)


def notifier(scope: Scope) -> Channel | None:
    env = scope.places.env
    if not scope.config.alert_desktop:
        return None
    if host.MACOS:
        return lambda message, _: _apple_script(
            'display notification (item 1 of argv) with title "hygiene"', message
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


def may_go_unseen(scope: Scope) -> bool:
    """macOS drops a notification that it has not allowed, and `osascript` exits 0 all the same."""
    return host.MACOS and scope.config.alert_desktop


def show_window(message: str) -> bool:
    """Open a window on macOS, which needs no permission. Return whether a person closed it.

    Raises HygieneError.
    """
    window = f'display alert "hygiene" message (item 1 of argv) as critical giving up after {_WINDOW_SECONDS}'
    return _apple_script(f"return gave up of ({window})", message, _WINDOW_SECONDS).strip() == "false"


def try_out(scope: Scope) -> list[str]:
    """Where only a person can tell whether notifications show, send one. Return what to tell them."""
    if not (may_go_unseen(scope) and (notify := notifier(scope))):
        return []
    try:
        notify("Disk alerts will look like this.", Level.OK)
    except HygieneError as error:
        return [f"A test notification failed: {error}. Set `[alert] command` to get alerts another way."]
    return [IF_UNSEEN]


def _apple_script(line: str, text: str, waits: float = 0) -> str:
    """The text is an argument, and never part of the script."""
    script = ("-e", "on run argv", "-e", line, "-e", "end run")
    return call(["osascript", *script, text], timeout=children.TIMEOUT + waits)
