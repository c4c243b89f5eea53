"""Git for shelving and restoring. Unlike `Git.run` it takes input, and may use filters and the network."""

import os
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO

from hygiene_tui.core.errors import HygieneError, cause
from hygiene_tui.core.paths import parent
from hygiene_tui.system.host import PROBE_MARKER

_TIMEOUT = 3600.0
_CHUNK = 2**20
# Any other GIT_ variable could point git at a different repository or index.
_KEPT = ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_SSH", "GIT_SSL", "GIT_ASKPASS")
_SETTINGS = ("core.hooksPath=/dev/null", "core.fsmonitor=false", "core.useReplaceRefs=false", "gc.auto=0")


def git(
    folder: str,
    *arguments: str,
    lines: Iterable[str] = (),
    end: str = "\n",
    stdin: IO[bytes] | None = None,
    stdout: IO[bytes] | None = None,
) -> str:
    """Return git's output. `lines` are its input, unless a file is. Raises HygieneError unless it exits 0."""
    text = None if stdin else os.fsencode("".join(line + end for line in lines))
    with _started(folder, arguments, subprocess.PIPE, stdin, stdout) as process:
        try:
            out, errors = process.communicate(text, _TIMEOUT)
        except subprocess.TimeoutExpired:
            raise HygieneError(f"git gave no answer in {_TIMEOUT:g} s") from None
    if process.returncode:
        said = os.fsdecode(errors).splitlines()
        first = next((line for line in said if line.startswith(("fatal: ", "error: "))), "")
        raise HygieneError(f"git says: {first.partition(': ')[2] or f'status {process.returncode}'}")
    return os.fsdecode(out or b"")


def existing_objects(folder: str, ids: Iterable[str]) -> set[str]:
    """Return those of the object ids that the repository has."""
    answers = git(folder, "cat-file", "--batch-check=%(objectname)", lines=ids)
    return {line for line in answers.splitlines() if " " not in line}


class Blobs:
    """Reads blobs exactly as they are stored, one after another."""

    def __init__(self, requests: IO[bytes], answers: IO[bytes]) -> None:
        self._requests, self._answers = requests, answers

    def read(self, blob: str) -> tuple[int, Iterator[bytes]]:
        """Return its size and its pieces, which must all be taken. Raises HygieneError if it is missing."""
        self._requests.write(f"{blob}\n".encode())
        self._requests.flush()
        head = self._answers.readline().split()
        if head[1:2] != [b"blob"]:
            raise HygieneError(f"git no longer has the object {blob}")
        return int(head[2]), self._pieces(int(head[2]))

    def _pieces(self, left: int) -> Iterator[bytes]:
        while left:
            if not (piece := self._answers.read(min(left, _CHUNK))):
                raise HygieneError("git stopped in the middle of an object")
            left -= len(piece)
            yield piece
        self._answers.readline()


@contextmanager
def blobs(folder: str) -> Iterator[Blobs]:
    with _started(folder, ("cat-file", "--batch"), subprocess.DEVNULL) as process:
        assert process.stdin and process.stdout
        yield Blobs(process.stdin, process.stdout)


@contextmanager
def _started(
    folder: str,
    arguments: Iterable[str],
    stderr: int,
    stdin: IO[bytes] | None = None,
    stdout: IO[bytes] | None = None,
) -> Iterator["subprocess.Popen[bytes]"]:
    env = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or name.startswith(_KEPT)
    } | {
        PROBE_MARKER: "1",
        "GIT_CEILING_DIRECTORIES": parent(folder),
        "GIT_LITERAL_PATHSPECS": "1",
        "GIT_OPTIONAL_LOCKS": "0",
        "GIT_TERMINAL_PROMPT": "0",
    }
    command = ["git", "-C", folder, *(word for each in _SETTINGS for word in ("-c", each)), *arguments]
    pipe = subprocess.PIPE
    try:
        # In a session of its own, so that no prompt of ssh's can write over the screen.
        process = subprocess.Popen(
            command,
            stdin=stdin or pipe,
            stdout=stdout or pipe,
            stderr=stderr,
            env=env,
            cwd="/",
            start_new_session=True,
        )
    except OSError as error:
        raise HygieneError(f"cannot run git: {cause(error)}") from None
    with process:
        try:
            yield process
        except BaseException:
            process.kill()
            raise
