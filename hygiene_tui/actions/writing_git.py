"""Run git for shelving and restoring.

Unlike `Git.run` this takes input, and may use filters and the network.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO

from hygiene_tui.core.errors import HygieneError
from hygiene_tui.system import children
from hygiene_tui.system.git import runner

_PATIENCE, _LONGEST = 120.0, 3600.0  # a server may think for long before it sends a clone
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
    text = os.fsencode("".join(line + end for line in lines))
    found = runner.output(_start(folder, arguments, stdin), _PATIENCE, _LONGEST, stdin=text, stdout=stdout)
    if stdout:
        stdout.flush()
    return found


def existing_objects(folder: str, ids: Iterable[str]) -> set[str]:
    """Return those of the object ids that the repository has."""
    answers = git(folder, "cat-file", "--batch-check=%(objectname)", lines=ids)
    return {line for line in answers.splitlines() if " " not in line}


class Blobs:
    """Reads blobs exactly as they are stored, one after another."""

    def __init__(self, process: children.Process) -> None:
        assert process.stdin and process.stdout
        self._process, self._requests, self._answers = process, process.stdin, process.stdout

    def read(self, blob: str) -> tuple[int, Iterator[bytes]]:
        """Return its size and its pieces, which must all be taken. Raises HygieneError if it is missing."""
        self._requests.write(f"{blob}\n".encode())
        self._requests.flush()
        children.await_answer(self._process, children.deadline_for(self._process, _PATIENCE))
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
    process = _start(folder, ("cat-file", "--batch"))
    with children.killed_on_error(process):
        yield Blobs(process)


def _start(folder: str, arguments: Iterable[str], stdin: IO[bytes] | None = None) -> children.Process:
    settings = (word for setting in _SETTINGS for word in ("-c", setting))
    env = {"GIT_LITERAL_PATHSPECS": "1"}
    return runner.start(folder, [*settings, *arguments], env, kept=runner.FOR_THE_NETWORK, stdin=stdin)
