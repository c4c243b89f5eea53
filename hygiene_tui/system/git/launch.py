"""Start git, through GitPython. Every git of ours begins here, with no variable that could misdirect it."""

import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from importlib import import_module
from types import ModuleType
from typing import IO

from hygiene_tui.core.errors import HygieneError, cause
from hygiene_tui.system import host

NOT_INSTALLED = "git is not installed, so its state is unknown"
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
_IMPORT_PATIENCE = 20.0
_loaded: list[ModuleType] = []


class GitError(HygieneError):
    """Git could not answer. The message is a reason for keeping."""


def git_program() -> str:
    """Return the path of git, or raise GitError. A relative one could be a file of the scanned folder."""
    program = shutil.which("git")
    if not program or not os.path.isabs(program):
        raise GitError(NOT_INSTALLED)
    return program


def gitpython() -> ModuleType:
    """Return the library, or raise GitError. Importing it takes 0.1 s, and runs git with no time limit."""
    if not _loaded:
        git_program()
        try:
            _loaded.append(host.in_time(lambda: import_module("git"), "GitPython", _IMPORT_PATIENCE))
        except (ImportError, OSError) as error:
            raise GitError(f"git does not work: {cause(error)}") from None
    return _loaded[0]


def start(
    command: Sequence[str],
    variables: Mapping[str, str],
    *,
    kept: tuple[str, ...] = (),
    stdin: IO[bytes] | int = subprocess.DEVNULL,
    for_a_hook: bool = False,
) -> "subprocess.Popen[bytes]":
    """Start it in a session of its own, with pipes for its output. The caller ends it. Raises GitError.

    `kept` has the prefixes of further variables to pass on. Only `for_a_hook` is GitPython left out: its
    import would nearly double the time for which an agent waits.
    """
    env = {**_ALWAYS, **variables}
    inherited = (name for name in os.environ if name.startswith("GIT_") and name not in env)
    # GitPython always passes on our whole environment.
    unset = [word for name in inherited if not name.startswith(_HARMLESS + kept) for word in ("-u", name)]
    command = ["/usr/bin/env", *unset, *command] if unset else command
    try:
        if for_a_hook:
            pipe, env = subprocess.PIPE, os.environ | env
            return subprocess.Popen(
                command, stdin=stdin, stdout=pipe, stderr=pipe, cwd="/", env=env, start_new_session=True
            )
        library = gitpython()
        try:
            handle = library.Git("/").execute(
                command, istream=stdin, as_process=True, env=env, start_new_session=True
            )
        except library.GitCommandNotFound:
            raise GitError(NOT_INSTALLED) from None
    except OSError as error:
        raise GitError(f"git could not start: {cause(error)}") from None
    # Its handle would wait for the process when it is collected, which on a hung mount is for ever.
    process: subprocess.Popen[bytes] = handle.proc
    handle.proc = None
    return process
