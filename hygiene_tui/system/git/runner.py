"""Start git through GitPython, with a timeout, and with no variable that could point it elsewhere.

Of GitPython only `Git.execute` and `GitConfigParser` are used. Its `is_dirty` runs filters and rewrites the
index, its ref and index readers fail on SHA-256 and reftable, and its `Repo` objects leak.
"""

import math
import os
import shutil
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import IO

from hygiene_tui.core.errors import HygieneError, cause
from hygiene_tui.core.paths import parent
from hygiene_tui.system import children, host

NOT_INSTALLED = "git is not installed, so its state is unknown"
TOO_OLD = "git is older than 2.31, so its state is unknown; upgrade git"
NO_REPOSITORY = "git cannot find its repository; if that moved, run `git worktree repair` in it"
# Any other GIT_ variable could point git at a different repository or index.
_HARMLESS = (
    "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_SYSTEM",
    "GIT_CONFIG_NOSYSTEM",
    "GIT_TEST_ASSUME_DIFFERENT_OWNER",
)
FOR_THE_NETWORK = ("GIT_SSH", "GIT_SSL", "GIT_ASKPASS")
_ALWAYS = {
    host.PROBE_MARKER: "1",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_TERMINAL_PROMPT": "0",
    "LANGUAGE": "C",
    "LC_ALL": "C",
}
_IMPORT_TIMEOUT = 10.0
_AFTER_A_HANG = 60  # seconds for which a git that stands still is given up sooner
_SHARE_AFTER_A_HANG = 0.05  # of the usual timeout
_last_hang = -math.inf


class GitError(HygieneError):
    """Git could not answer. The message is a reason for keeping."""


class GitHung(GitError):
    """Git ran out of time."""


class GitCancelled(GitError):
    """Git was not run, or was ended, because we are quitting or were asked to stop."""

    def __init__(self) -> None:
        super().__init__("git was stopped before it answered")


@cache
def gitpython() -> ModuleType:
    """Return the library, or raise GitError. Importing it takes 0.1 s, and runs git with no time limit."""
    _program()
    try:
        return host.call_with_timeout(
            lambda: import_module("git"), "GitPython", _IMPORT_TIMEOUT, children.TIMEOUT
        )
    except TimeoutError:
        raise GitHung(f"git gave no answer in {_IMPORT_TIMEOUT:g} s") from None
    except (ImportError, OSError) as error:
        raise GitError(f"git does not work: {cause(error)}") from None


def start(
    folder: str,
    arguments: Sequence[str],
    variables: Mapping[str, str],
    *,
    kept: tuple[str, ...] = (),
    stdin: IO[bytes] | None = None,
    for_a_hook: bool = False,
) -> children.Process:
    """Start git in the folder, and in no repository above it, as `children.start` would. Raises GitError.

    `kept` has the prefixes of further variables to pass on. Only `for_a_hook` is GitPython left out, since
    an agent would wait for its import at each turn.
    """
    env = {**_ALWAYS, "GIT_CEILING_DIRECTORIES": parent(folder), **variables}
    inherited = (name for name in os.environ if name.startswith("GIT_") and name not in env)
    # GitPython always passes on our whole environment.
    unset = [word for name in inherited if not name.startswith(_HARMLESS + kept) for word in ("-u", name)]
    command = [_program(), "-C", folder, *arguments]
    if unset:
        command = ["/usr/bin/env", *unset, *command]
    try:
        if for_a_hook:
            return children.start(command, env)
        library = gitpython()
        try:
            handle = library.Git("/").execute(
                command, istream=stdin or subprocess.PIPE, as_process=True, env=env, start_new_session=True
            )
        except library.GitCommandNotFound:
            raise GitError(NOT_INSTALLED) from None
    except OSError as error:
        raise GitError(f"git could not start: {cause(error)}") from None
    # Its handle would wait for the process when it is collected, which on a hung mount is for ever.
    process: children.Process = handle.proc
    handle.proc = None
    return process


def output(
    process: children.Process,
    patience: float,
    at_most: float,
    *,
    stdin: bytes = b"",
    stdout: IO[bytes] | None = None,
    is_unwanted: Callable[[], bool] | None = None,
) -> str:
    """Return the output of a git from `start`, as `children.finish` does. Raises GitError unless it exits 0.

    Only a git that changes nothing has `is_unwanted`. For a minute after one has hung, those that stand
    still are given up quickly, as they most often wait for the same mount.
    """
    global _last_hang
    follows_a_hang = is_unwanted and time.monotonic() - _last_hang < _AFTER_A_HANG
    if follows_a_hang:
        patience *= _SHARE_AFTER_A_HANG
    try:
        done = children.finish(
            process, patience, at_most, stdin=stdin, stdout=stdout, is_unwanted=is_unwanted or (lambda: False)
        )
    except InterruptedError:
        raise GitCancelled from None
    except TimeoutError as error:
        if not follows_a_hang and patience < at_most:
            _last_hang = time.monotonic()
        raise GitHung(f"git gave {error}") from None
    if done.status and is_unwanted and is_unwanted():
        raise GitCancelled
    if done.status:
        raise GitError(_explained(os.fsdecode(done.errors), done.status))
    return os.fsdecode(done.output)


def _program() -> str:
    """Return the path of git, or raise GitError. A relative one could be a file of the scanned folder."""
    program = shutil.which("git")
    if not program or not os.path.isabs(program):
        raise GitError(NOT_INSTALLED)
    return program


def _explained(errors: str, status: int) -> str:
    if "dubious ownership" in errors or "unsafe repository" in errors:
        return "git distrusts its owner; run as that user, or add it to `safe.directory`"
    if "not a git repository" in errors:
        return NO_REPOSITORY
    if "show-scope" in errors:
        return TOO_OLD
    lines = [line for line in errors.splitlines() if line.strip()] or [f"status {status}"]
    first = next((line for line in lines if line.startswith(("fatal: ", "error: "))), lines[0])
    return f"git says: {first.removeprefix('fatal: ').removeprefix('error: ').rstrip(';')}"
