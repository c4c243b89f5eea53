"""Run git so that it writes only if asked, runs nothing from the repository, and cannot hang us."""

import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from hygiene_tui.system import children
from hygiene_tui.system.git import runner
from hygiene_tui.system.git.runner import TOO_OLD, GitCancelled
from hygiene_tui.system.git.runner import GitError as GitError

TIMEOUT = 10.0  # seconds for which git may stand still
_TOTAL_TIMEOUTS = 12  # a git that keeps moving gets this many times as long
_OVERRIDES = {
    "core.fsmonitor": "false",
    "core.hooksPath": "/dev/null",
    "core.untrackedCache": "false",
    "protocol.allow": "never",
    "status.showUntrackedFiles": "normal",
    "status.renames": "false",
    "status.submoduleSummary": "false",
}
_NO_FILTER = {"clean": "", "smudge": "", "process": "", "required": "false"}

_GRACE_SECONDS = 0.5  # a git that answers within this long is never interrupted

_reading: set[children.Process] = set()
_users: "weakref.WeakSet[object]" = weakref.WeakSet()
_users_lock = threading.RLock()
_all_left = threading.Event()
_interrupts: list[threading.Event] = []


class Setting(NamedTuple):
    scope: str  # system, global, local, worktree or command
    key: str
    value: str


class Git:
    """Git in one folder. Making one reads the configuration, and raises GitError if that fails."""

    def __init__(self, folder: str, timeout: float = 0, for_a_hook: bool = False) -> None:
        self.folder, self._timeout, self._for_a_hook = folder, timeout, for_a_hook
        self._overrides = dict(_OVERRIDES)
        self.settings = settings = self._read_settings()
        if Setting("command", "protocol.allow", "never") not in settings:
            raise GitError(TOO_OLD)  # it takes no configuration from the environment
        self.config = {setting.key: setting.value for setting in settings}
        self.own_config = {
            setting.key: setting.value for setting in settings if setting.scope in ("local", "worktree")
        }
        for name in {key.rpartition(".")[0] for key in self.config if key.startswith("filter.")}:
            self._overrides |= {f"{name}.{key}": value for key, value in _NO_FILTER.items()}

    def _read_settings(self) -> tuple[Setting, ...]:
        words = self.run("config", "--null", "--list", "--show-scope").split("\0")
        entries = (
            (scope, entry.partition("\n")) for scope, entry in zip(words[::2], words[1::2], strict=False)
        )
        return tuple(Setting(scope, key, value) for scope, (key, _, value) in entries)

    def run(self, *arguments: str, timeout: float = 0, changes: bool = False) -> str:
        """Return git's output, or raise GitError.

        A `timeout` holds even while git moves. A command that `changes` anything is never interrupted.
        """
        if not changes and _is_unwanted():
            raise GitCancelled
        env = {
            "GIT_ALLOW_PROTOCOL": "none",
            "GIT_CONFIG_COUNT": str(len(self._overrides)),
            "GIT_NO_LAZY_FETCH": "1",
        }
        for number, (key, value) in enumerate(self._overrides.items()):
            env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        process = runner.start(self.folder, arguments, env, for_a_hook=self._for_a_hook)
        started = time.monotonic()
        if fixed_timeout := timeout or self._timeout:
            patience = at_most = fixed_timeout
        else:
            patience, at_most = TIMEOUT, _TOTAL_TIMEOUTS * TIMEOUT
        if changes:
            return runner.output(process, patience, at_most)
        _reading.add(process)
        try:
            return runner.output(
                process, patience, at_most, is_unwanted=lambda: _is_unwanted(time.monotonic() - started)
            )
        finally:
            _reading.discard(process)

    def answer(self, *arguments: str) -> str:
        """Return git's output without the space around it, or nothing if git fails."""
        try:
            return self.run(*arguments).strip()
        except GitError:
            return ""

    def count(self, *revisions: str) -> int:
        return int(self.run("rev-list", "--count", *revisions, "--"))


def enter(user: object) -> None:
    """Register a user of git. Git may be run until the last one calls `leave`."""
    with _users_lock:
        _users.add(user)
        _all_left.clear()


def leave(user: object) -> None:
    """Unregister a user. After the last, each read-only git is ended, and no background thread starts one."""
    with _users_lock:
        _users.discard(user)
        if not _users:
            _all_left.set()
            for process in list(_reading):
                children.abandon(process)


@contextmanager
def interrupted_by(stop: threading.Event) -> Iterator[None]:
    """Once `stop` is set, a slow git that only reads ends with a GitError."""
    _interrupts.append(stop)
    try:
        yield
    finally:
        _interrupts.remove(stop)


def _is_unwanted(waited: float = 0) -> bool:
    # A git that a background thread starts while we quit would outlive us.
    if _all_left.is_set() and threading.current_thread() is not threading.main_thread():
        return True
    return waited > _GRACE_SECONDS and any(stop.is_set() for stop in _interrupts)
