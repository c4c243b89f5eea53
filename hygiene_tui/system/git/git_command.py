"""Run git so that it writes nothing, runs nothing from the repository, and cannot hang us."""

import os
import subprocess
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from hygiene_tui.core.paths import parent
from hygiene_tui.system.children import kill_helper_group
from hygiene_tui.system.git import launch
from hygiene_tui.system.git.launch import GitError as GitError

TIMEOUT = 20.0
TOO_OLD = "git is older than 2.31, so its state is unknown; upgrade git"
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

_POLL_SECONDS = 0.1  # how often a wait checks whether the answer is still wanted
_GRACE_SECONDS = 0.5  # a git that answers within this long is never interrupted

_reading_pids: set[int] = set()
_askers: "weakref.WeakSet[object]" = weakref.WeakSet()
_askers_changing = threading.RLock()
_all_left = threading.Event()
_interrupts: list[threading.Event] = []


class GitCancelled(GitError):
    """Git was not run, or was ended, because we are quitting or were asked to stop."""

    def __init__(self) -> None:
        super().__init__("git was stopped before it answered")


class Setting(NamedTuple):
    scope: str  # system, global, local, worktree or command
    key: str
    value: str


class Git:
    """Git in one folder. Making one reads the configuration, and raises GitError if that fails."""

    def __init__(self, folder: str, timeout: float = 0, for_a_hook: bool = False) -> None:
        self.folder, self._timeout, self._for_a_hook = folder, timeout, for_a_hook
        self._program = launch.git_program()
        self._overrides = dict(_OVERRIDES)
        settings = self._read_settings()
        if Setting("command", "protocol.allow", "never") not in settings:
            raise GitError(TOO_OLD)  # it takes no configuration from the environment
        self.config = {each.key: each.value for each in settings}
        self.own_config = {each.key: each.value for each in settings if each.scope in ("local", "worktree")}
        for name in {key.rpartition(".")[0] for key in self.config if key.startswith("filter.")}:
            self._overrides |= {f"{name}.{key}": value for key, value in _NO_FILTER.items()}

    def _read_settings(self) -> tuple[Setting, ...]:
        words = self.run("config", "--null", "--list", "--show-scope").split("\0")
        entries = (
            (scope, entry.partition("\n")) for scope, entry in zip(words[::2], words[1::2], strict=False)
        )
        return tuple(Setting(scope, key, value) for scope, (key, _, value) in entries)

    def run(self, *arguments: str, timeout: float = 0, changes: bool = False) -> str:
        """Return git's output, or raise GitError. A command that `changes` anything is never interrupted."""
        if not changes and _is_unwanted():
            raise GitCancelled
        env = {
            "GIT_ALLOW_PROTOCOL": "none",
            "GIT_CEILING_DIRECTORIES": parent(self.folder),
            "GIT_CONFIG_COUNT": str(len(self._overrides)),
            "GIT_NO_LAZY_FETCH": "1",
        }
        for number, (key, value) in enumerate(self._overrides.items()):
            env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        process = launch.start(
            [self._program, "-C", self.folder, *arguments], env, for_a_hook=self._for_a_hook
        )
        return _output(process, timeout or self._timeout or TIMEOUT, changes)

    def answer(self, *arguments: str) -> str:
        """Return git's output without the space around it, or nothing if git fails."""
        try:
            return self.run(*arguments).strip()
        except GitError:
            return ""

    def count(self, *revisions: str) -> int:
        return int(self.run("rev-list", "--count", *revisions, "--"))


def enter(asker: object) -> None:
    """Register a user of git. Git may be run until the last one calls `leave`."""
    with _askers_changing:
        _askers.add(asker)
        _all_left.clear()


def leave(asker: object) -> None:
    """Unregister a user. After the last, each read-only git is ended, and no background thread starts one."""
    with _askers_changing:
        _askers.discard(asker)
        if not _askers:
            _all_left.set()
            for pid in list(_reading_pids):
                kill_helper_group(pid)


@contextmanager
def interrupted_by(stop: threading.Event) -> Iterator[None]:
    """Once `stop` is set, a slow git that only reads ends with a GitError."""
    _interrupts.append(stop)
    try:
        yield
    finally:
        _interrupts.remove(stop)


def _is_unwanted(waited: float = 0) -> bool:
    # Python joins pool threads at exit, so each further question would delay quitting.
    if _all_left.is_set() and threading.current_thread() is not threading.main_thread():
        return True
    return waited > _GRACE_SECONDS and any(stop.is_set() for stop in _interrupts)


def _output(process: "subprocess.Popen[bytes]", timeout: float, changes: bool = False) -> str:
    if not changes:
        _reading_pids.add(process.pid)
    try:
        out, errors = _wait(process, timeout, changes)
    except GitError:
        kill_helper_group(process.pid)
        with suppress(subprocess.TimeoutExpired):  # in a hung mount, it cannot even die
            process.communicate(timeout=2 * _POLL_SECONDS)
        raise
    finally:
        _reading_pids.discard(process.pid)
    if process.returncode and not changes and _is_unwanted():
        raise GitCancelled
    if process.returncode:
        raise GitError(_remedy(os.fsdecode(errors), process.returncode))
    return os.fsdecode(out)


def _wait(process: "subprocess.Popen[bytes]", timeout: float, changes: bool) -> tuple[bytes, bytes]:
    started = time.monotonic()
    while (waited := time.monotonic() - started) < timeout:
        if not changes and _is_unwanted(waited):
            raise GitCancelled
        with suppress(subprocess.TimeoutExpired):
            return process.communicate(timeout=_POLL_SECONDS)
    raise GitError(f"git gave no answer in {timeout:g} s")


def _remedy(errors: str, status: int) -> str:
    if "dubious ownership" in errors or "unsafe repository" in errors:
        return "git distrusts its owner; run as that user, or add it to `safe.directory`"
    if "not a git repository" in errors:
        return "git cannot find its repository; if that moved, run `git worktree repair` in it"
    if "show-scope" in errors:
        return TOO_OLD
    first = next((line for line in errors.splitlines() if line.strip()), f"status {status}")
    return f"git says: {first.removeprefix('fatal: ').removeprefix('error: ').rstrip(';')}"
