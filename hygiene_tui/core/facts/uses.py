"""The paths that running processes use, and which words of a command line may name one."""

import posixpath
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from hygiene_tui.core.paths import PathSet

_MOST_ARGUMENTS, _LONGEST_PATH = 300, 1024
# What a script with hidden variables holds. No file can have this path.
ANY_ENVIRONMENT = "/dev/null/any environment"


@dataclass(frozen=True, slots=True)
class Use:
    """A process's hold on a path."""

    path: str
    pid: int
    name: str
    how: str  # "open in", "the working folder of", ...
    ours: bool = False  # this process, or one of its ancestors

    def __str__(self) -> str:
        return f"{self.how} {self.name}, pid {self.pid}"


class Uses:
    """All the uses of one reading, indexed by path. With an `error`, any path may be in use."""

    def __init__(self, uses: Iterable[Use] = (), error: str = "") -> None:
        self.error = error
        self.every = tuple(uses)
        self._by_path: dict[str, list[Use]] = {}
        for use in self.every:
            self._by_path.setdefault(use.path, []).append(use)
        self._paths = PathSet(self._by_path)

    def inside(self, folder: str) -> list[Use]:
        return [use for path in self._paths.below(folder) for use in self._by_path[path]]


def programs_in_arguments(command: Sequence[str], cwd: str) -> Iterator[str]:
    """Yield the program and script that a command line names. The process may hold neither open."""
    words = [word for word in command if not word.startswith("-")][:2]
    return _as_paths((word for word in words if "/" in word), cwd)


def paths_in_arguments(command: Sequence[str], cwd: str) -> Iterator[str]:
    """What the arguments would name if they were paths: a server may hold nothing of its folder open.

    Those of `hygiene` give none, as looking at a folder is not using it.
    """
    if len(command) == 1:  # Chromium, for one, rewrites its command line as one string
        command = [*command[0].split(), *(f"--{option}" for option in command[0].split(" --")[1:])]
    if any(word in ("hygiene", "hygiene_tui") or word.endswith("/bin/hygiene") for word in command[:3]):
        return
    for word in command[1:_MOST_ARGUMENTS]:
        candidates = [word.partition("=")[2]]  # --option=DIR
        if not word.startswith("-"):
            candidates.insert(0, word)
        elif word[2:3] == "/":  # -oDIR
            candidates.append(word[2:])
        yield from _as_paths(candidates, cwd)


def _as_paths(words: Iterable[str], cwd: str) -> Iterator[str]:
    for word in words:
        if 0 < len(word) < _LONGEST_PATH and (cwd or word.startswith("/")):
            yield "/" + posixpath.normpath(posixpath.join(cwd, word)).lstrip("/")
