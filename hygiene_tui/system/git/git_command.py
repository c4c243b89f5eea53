"""Run git so that it writes nothing, runs nothing from the repository, and cannot hang us."""

import importlib
import os
import re
import shutil
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

from hygiene_tui.core.errors import cause
from hygiene_tui.core.paths import parent
from hygiene_tui.system.children import kill_helper_group
from hygiene_tui.system.host import PROBE_MARKER

TIMEOUT = 20.0
_IMPORT_TIMEOUT = 30.0
_OLDEST = (2, 31)  # the first to take configuration from the environment
# Any other GIT_ variable could point git at a different repository or index.
_HARMLESS = (
    "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_SYSTEM",
    "GIT_CONFIG_NOSYSTEM",
    "GIT_TEST_ASSUME_DIFFERENT_OWNER",
)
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

_GLANCE = 0.1  # how often a wait checks whether the answer is still wanted
_PROMPT = 0.5  # a git that answers within this long is never interrupted

_looking: set[int] = set()
_askers: "weakref.WeakSet[object]" = weakref.WeakSet()
_askers_changing = threading.RLock()
_all_left = threading.Event()
_interrupts: list[threading.Event] = []
_importing = threading.Lock()


class GitError(Exception):
    """Git could not answer. The message is a reason for keeping."""


class _Unwanted(GitError):
    def __init__(self) -> None:
        super().__init__("git was stopped before it answered")


class Git:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._overrides = dict(_OVERRIDES)
        listing = self.run("config", "--null", "--list")
        self.config = {
            key: value for key, _, value in (entry.partition("\n") for entry in listing.split("\0"))
        }
        for name in {key.rpartition(".")[0] for key in self.config if key.startswith("filter.")}:
            self._overrides |= {f"{name}.{key}": value for key, value in _NO_FILTER.items()}

    def run(self, *arguments: str, timeout: float = 0, changes: bool = False) -> str:
        if not changes and _is_unwanted():
            raise _Unwanted
        env: dict[str, str | None] = {name: None for name in os.environ if name.startswith("GIT_")}
        env |= {name: os.environ[name] for name in _HARMLESS if name in os.environ}
        env |= {
            PROBE_MARKER: "1",
            "GIT_ALLOW_PROTOCOL": "none",
            "GIT_CEILING_DIRECTORIES": parent(self.folder),
            "GIT_CONFIG_COUNT": str(len(self._overrides)),
            "GIT_OPTIONAL_LOCKS": "0",
            "GIT_TERMINAL_PROMPT": "0",
        }
        for number, (key, value) in enumerate(self._overrides.items()):
            env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        with _importing:
            program, library = _git(os.environ.get("PATH", os.defpath))
        if library is None:
            raise GitError(program)
        try:
            # GitPython passes on the whole environment, so `env -u` takes the rest away.
            unset = [word for name, value in env.items() if value is None for word in ("-u", name)]
            handle = library.Git("/").execute(
                [*(["/usr/bin/env", *unset] if unset else []), program, "-C", self.folder, *arguments],
                as_process=True,
                env={name: value for name, value in env.items() if value is not None},
                start_new_session=True,
            )
        except (OSError, library.GitCommandNotFound) as error:
            raise GitError(f"git could not start: {cause(error)}") from None
        return _output(handle.proc, timeout or TIMEOUT, changes)

    def count(self, *revisions: str) -> int:
        return int(self.run("rev-list", "--count", *revisions, "--"))


def enter(asker: object) -> None:
    """Git may be asked until the last asker leaves."""
    with _askers_changing:
        _askers.add(asker)
        _all_left.clear()


def leave(asker: object) -> None:
    """The last to leave ends every git that only reads, and background threads can start no other."""
    with _askers_changing:
        _askers.discard(asker)
        if not _askers:
            _all_left.set()
            for pid in list(_looking):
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
    return waited > _PROMPT and any(stop.is_set() for stop in _interrupts)


def _output(process: "subprocess.Popen[bytes]", timeout: float, changes: bool = False) -> str:
    if not changes:
        _looking.add(process.pid)
    try:
        out, errors = _wait(process, timeout, changes)
    except GitError:
        kill_helper_group(process.pid)
        with suppress(subprocess.TimeoutExpired):  # in a hung mount, it cannot even die
            process.communicate(timeout=2 * _GLANCE)
        raise
    finally:
        _looking.discard(process.pid)
    if process.returncode and not changes and _is_unwanted():
        raise _Unwanted
    if process.returncode:
        raise GitError(_remedy(os.fsdecode(errors), process.returncode))
    return os.fsdecode(out)


def _wait(process: "subprocess.Popen[bytes]", timeout: float, changes: bool) -> tuple[bytes, bytes]:
    started = time.monotonic()
    while (waited := time.monotonic() - started) < timeout:
        if not changes and _is_unwanted(waited):
            raise _Unwanted
        with suppress(subprocess.TimeoutExpired):
            return process.communicate(timeout=_GLANCE)
    raise GitError(f"git gave no answer in {timeout:g} s")


def _remedy(errors: str, status: int) -> str:
    if "dubious ownership" in errors or "unsafe repository" in errors:
        return "git distrusts its owner; run as that user, or add it to `safe.directory`"
    if "not a git repository" in errors:
        return "git cannot find its repository; if that moved, run `git worktree repair` in it"
    first = next((line for line in errors.splitlines() if line.strip()), f"status {status}")
    return f"git says: {first.removeprefix('fatal: ').removeprefix('error: ').rstrip(';')}"


@cache
def _git(search_path: str) -> tuple[str, Any]:
    """The program and GitPython, or a reason and None. Raises GitError, which is not cached, when stopped."""
    if _is_unwanted():
        raise _Unwanted
    program = shutil.which("git", path=search_path)
    if not program or not os.path.isabs(program):
        return "git is not installed, so its state is unknown", None
    try:
        pipe, nothing = subprocess.PIPE, subprocess.DEVNULL
        process = subprocess.Popen(
            [program, "version"],
            stdin=nothing,
            stdout=pipe,
            stderr=pipe,
            env=os.environ | {PROBE_MARKER: "1"},
            start_new_session=True,
        )
        version = tuple(map(int, re.findall(r"\d+", _output(process, TIMEOUT))[:2]))
        if version < _OLDEST:
            return "git is older than 2.31, so its state is unknown; upgrade git", None
        return program, _import_library()
    except _Unwanted:
        raise
    except (GitError, OSError, ImportError) as error:
        return f"git does not work: {cause(error)}", None


def _import_library() -> Any:
    """Importing GitPython runs git with no time limit, so it happens where it can be left behind."""
    errors: list[Exception] = []

    def attempt() -> None:
        try:
            importlib.import_module("git")
        except Exception as error:
            errors.append(error)

    thread, started = threading.Thread(target=attempt, daemon=True), time.monotonic()
    thread.start()
    while thread.is_alive():
        if _is_unwanted(waited := time.monotonic() - started):
            raise _Unwanted
        if waited > _IMPORT_TIMEOUT:
            raise GitError(f"git gave no answer in {_IMPORT_TIMEOUT:g} s")
        thread.join(_GLANCE)
    if errors:
        raise errors[0]
    return sys.modules["git"]
