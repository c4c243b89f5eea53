"""Git for shelving and restoring. Unlike `Git.run` it takes input, and may use filters and the network."""

import os
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import IO

from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.paths import parent
from hygiene_tui.system.git import launch

_TIMEOUT = 3600.0
_CHUNK = 2**20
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
    with _started(folder, arguments, stdin or subprocess.PIPE) as process, ThreadPoolExecutor(1) as copier:
        pipe, process.stdout = process.stdout, None if stdout else process.stdout
        copied = stdout and pipe and copier.submit(_copy, pipe, stdout)
        try:
            out, errors = process.communicate(text, _TIMEOUT)
        except subprocess.TimeoutExpired:
            process.kill()
            raise HygieneError(f"git gave no answer in {_TIMEOUT:g} s") from None
        if copied:
            copied.result()
    if process.returncode:
        said = os.fsdecode(errors).splitlines()
        first = next((line for line in said if line.startswith(("fatal: ", "error: "))), "")
        raise HygieneError(f"git says: {first.partition(': ')[2] or f'status {process.returncode}'}")
    return os.fsdecode(out or b"")


def _copy(pipe: IO[bytes], file: IO[bytes]) -> None:
    with pipe:  # if the disk is full, git must not wait for a reader
        shutil.copyfileobj(pipe, file)
        file.flush()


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
    with _started(folder, ("cat-file", "--batch"), subprocess.PIPE) as process:
        assert process.stdin and process.stdout
        yield Blobs(process.stdin, process.stdout)


@contextmanager
def _started(
    folder: str, arguments: Iterable[str], stdin: IO[bytes] | int
) -> Iterator["subprocess.Popen[bytes]"]:
    env = {"GIT_CEILING_DIRECTORIES": parent(folder), "GIT_LITERAL_PATHSPECS": "1"}
    settings = (word for each in _SETTINGS for word in ("-c", each))
    command = [launch.git_program(), "-C", folder, *settings, *arguments]
    process = launch.start(command, env, kept=launch.FOR_THE_NETWORK, stdin=stdin)
    with process:
        try:
            yield process
        except BaseException:
            process.kill()
            raise
